"""Secrets are known by value, and removed from all that is written or shown."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable

from qitos.core._known_secrets import (
    MIN_SECRET_LENGTH,
    REDACTED,
    redact,
    register_named_secret,
    register_secret,
    spans_in,
    start_of_unfinished_secret,
)
from qitos.core._secret_shapes import is_secret_name

__all__ = [
    "MIN_SECRET_LENGTH",
    "REDACTED",
    "child_environment",
    "is_secret_name",
    "redact",
    "redact_stream",
    "register_environment_secrets",
    "register_secret",
]

# Without these a command reaches nothing, or installs from another index than the user's.
_ROUTES = re.compile(r"(?:PROXY|INDEX_URL)$", re.IGNORECASE)
_registered: dict[object, object] = {}


def register_environment_secrets() -> None:
    """Register the secrets among the environment's variables, and those inside their values."""
    global _registered
    # Every run asks, and decoding all the variables costs as much as one of its steps.
    undecoded = dict(getattr(os.environ, "_data", os.environ))
    if undecoded != _registered:
        for name, value in list(os.environ.items()):
            register_named_secret(name, value)
        _registered = undecoded


def redact_stream(text: str) -> tuple[str, str]:
    """What is safe to show now, and an end that must wait because a secret may begin there."""
    start = start_of_unfinished_secret(text)
    return redact(text[:start]), text[start:]


def child_environment(pass_env: Iterable[str] = ()) -> dict[str, str]:
    """The environment for a child process: ours, less every secret not named in ``pass_env``.

    The addresses of proxies and package indexes stay, with any password.
    """
    register_environment_secrets()
    allowed = set(pass_env)
    return {
        name: value
        for name, value in os.environ.items()
        if name in allowed or _ROUTES.search(name) or not (is_secret_name(name) or spans_in(value))
    }
