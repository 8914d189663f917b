"""Puts an experiment into one file, without its author's paths and secrets."""
