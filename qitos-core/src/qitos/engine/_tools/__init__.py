"""Carrying out actions in an environment."""
