"""Runs that other runs start."""
