"""The ``qitos`` command."""
