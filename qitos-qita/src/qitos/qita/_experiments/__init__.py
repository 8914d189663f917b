"""Experiments as the pages show them: their progress, their figures and each trial's verdict."""
