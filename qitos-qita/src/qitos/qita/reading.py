"""What every reader of trace files needs: a trace may be damaged, or written to mislead."""

from __future__ import annotations

import json
import math
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from qitos.sdk import PathLike, TraceError

Json = dict[str, Any]

# What code raises when it is given valid JSON of the wrong shape.
MISSHAPEN = (LookupError, TypeError, AttributeError, ValueError, RecursionError)

IMAGE_ASSET = re.compile(r"[0-9a-f]{64}\.(png|jpeg|gif|webp)")

_ESCAPE = re.compile(r"\x1b(?:\[[0-?]*[ -/]*[@-~]|\][^\x07\x1b\n]*(?:\x07|\x1b\\)|[()][0-9A-B])")

_decode = json.JSONDecoder(parse_constant=str).decode


class NotFound(TraceError):
    """The log directory has nothing of that name."""


def parse_object(text: bytes) -> Json:
    """QitOS 0.6 wrote bare NaN, which browsers refuse, so it is read as text."""
    value = _decode(text.decode("utf-8").removeprefix("\ufeff"))
    if not isinstance(value, dict):
        raise ValueError("it is not a JSON object")
    return value


def number(value: Any) -> float | None:
    return value if type(value) in (int, float) and -math.inf < value < math.inf else None


@contextmanager
def damage_named(where: PathLike) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise TraceError(f"{error.filename or where}: {error.strerror}.") from error
    except MISSHAPEN as error:
        raise TraceError(f"{where}: damaged: {type(error).__name__}: {error}") from error


def is_inside(path: PathLike, root: str) -> bool:
    """Whether ``path``, with its links followed, is ``root`` or below it."""
    return os.path.commonpath([os.path.realpath(path), root]) == root


def id_below(folder: str, root: str) -> str | None:
    """The path from ``root`` to ``folder``, or None if that is not ``root`` or below it."""
    inside = f"{folder}/".startswith(f"{root.rstrip('/')}/")
    return (folder[len(root) :].lstrip("/") or ".") if inside else None


def without_escapes(text: str) -> str:
    """The text without a terminal's codes for colours, the cursor and titles."""
    return _ESCAPE.sub("", text) if "\x1b" in text else text
