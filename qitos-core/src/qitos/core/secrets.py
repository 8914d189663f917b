"""Secrets are known by value, and removed from all that is written or shown."""

from __future__ import annotations

import functools
import json
import os
import re
import threading
from collections.abc import Iterable

REDACTED = "[redacted]"
MIN_SECRET_LENGTH = 8  # replacing a shorter value would corrupt ordinary text

_PLACEHOLDERS = frozenset({"dummy-key", "not-needed", "lm-studio", "password", "required"})
_SECRET_NAME = re.compile(
    r"(?:^|[_-])(?:API_?KEY|KEY|TOKEN|SECRET|PASSWORD|PASSWD|PASSPHRASE|CREDENTIALS?"
    r"|AUTHORIZATION|COOKIE)$|SECRET|PASSWORD$",
    re.IGNORECASE,
)

_WORD = re.compile(r"[a-z_]{1,15}")

_lock = threading.Lock()
_spellings: tuple[str, ...] = ()


@functools.lru_cache(maxsize=4096)
def is_secret_name(name: str) -> bool:
    """Whether a variable, option or header of this name is taken to hold a secret."""
    return _SECRET_NAME.search(name) is not None


def register_secret(value: str | None) -> None:
    """Redact ``value`` from now on, everywhere in this process."""
    global _spellings
    value = (value or "").strip()
    if len(value) < MIN_SECRET_LENGTH or value in _PLACEHOLDERS or value in _spellings:
        return
    if value.isdigit() or "${" in value:  # digits would match inside JSON numbers
        return
    with _lock:
        known = {*_spellings, value, json.dumps(value, ensure_ascii=False)[1:-1]}
        _spellings = tuple(sorted(known, key=len, reverse=True))


def register_environment_secrets() -> None:
    """Register the value of each environment variable that is named like a secret."""
    for name in filter(is_secret_name, list(os.environ)):
        value = os.environ.get(name, "")
        is_path = value.startswith("/") and os.path.exists(value)
        # Redacting POSTGRES_PASSWORD=postgres or SORT_KEY=created_at would corrupt ordinary text.
        is_word = _WORD.fullmatch(value) and not re.search("API|TOKEN|SECRET", name.upper())
        if not (is_path or is_word):
            register_secret(value)


def redact(text: str) -> str:
    for secret in _spellings:
        if secret in text:
            text = text.replace(secret, REDACTED)
    return text


def redact_stream(text: str) -> tuple[str, str]:
    """What is safe to show now, and an end that must wait because a secret may begin there."""
    text = redact(text)
    for start in range(max(len(text) - len(_spellings[0]), 0), len(text)) if _spellings else ():
        if any(secret.startswith(text[start:]) for secret in _spellings):
            return text[:start], text[start:]
    return text, ""


def child_environment(pass_env: Iterable[str] = ()) -> dict[str, str]:
    """The environment for a child process: ours, less every secret not named in ``pass_env``."""
    allowed = set(pass_env)
    return {
        name: value
        for name, value in os.environ.items()
        if name in allowed or not (is_secret_name(name) or redact(value) != value)
    }
