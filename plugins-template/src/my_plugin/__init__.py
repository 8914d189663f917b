"""Components for QitOS. Keep this file free of imports: it loads whenever QitOS starts."""
