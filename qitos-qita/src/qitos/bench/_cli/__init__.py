"""The ``qitos bench`` command, and how it shows results."""
