"""The parts of the solver for Inspect."""
