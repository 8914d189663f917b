"""Recording effects, and answering them from a record."""
