"""Runs trials, and scores them."""
