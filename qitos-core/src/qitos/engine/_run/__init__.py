"""One run: its parts, put together."""
