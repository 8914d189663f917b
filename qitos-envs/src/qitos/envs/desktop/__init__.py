"""A desktop with mouse and keyboard: ``env`` here, and ``driver`` beside the X server."""
