"""The loop, and how a run begins and ends."""
