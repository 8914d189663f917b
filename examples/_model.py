"""The model for the examples in this folder."""

from qitos import ConfigError
from qitos.sdk import create


def configured_or(stand_in):
    """The model that the environment describes, or else ``stand_in``."""
    try:
        return create("model", "auto")
    except ConfigError:
        print("No model is configured, so a scripted one plays its part.")
        return stand_in
