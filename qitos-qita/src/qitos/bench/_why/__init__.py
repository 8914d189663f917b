"""Scored forks, and the search among them for the step that lost a run."""
