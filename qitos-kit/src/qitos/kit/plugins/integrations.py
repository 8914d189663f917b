"""Registers this area's components by name."""
