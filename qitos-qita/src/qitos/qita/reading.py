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

_decode = json.JSONDecoder(parse_constant=str).decode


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
