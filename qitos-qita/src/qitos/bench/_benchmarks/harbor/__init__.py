"""Tasks in Harbor's format, such as those of Terminal-Bench 2."""
