"""The model for the examples in this folder."""

import os

from qitos.sdk import create


def configured_or(stand_in):
    """The model that the environment names, or else ``stand_in``. A key alone names none."""
    if os.environ.get("QITOS_MODEL") or os.environ.get("OPENAI_BASE_URL"):
        return create("model", "auto")
    print("No model is configured, so a scripted one plays its part. Set QITOS_MODEL to use one.")
    return stand_in
