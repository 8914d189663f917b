"""A desktop with mouse and keyboard. ``env`` is our side, and ``driver`` runs beside the X server."""
