"""Reads results, and sums them up. Nothing here runs an agent."""
