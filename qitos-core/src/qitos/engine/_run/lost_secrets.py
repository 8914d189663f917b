"""A record holds no secrets, so a run that goes on from one may lack some."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any

from qitos.core.secrets import REDACTED
from qitos.core.state import attributes_of

_MAX_DEPTH = 8
_MAX_NAMED = 5


def warn_of_lost_secrets(state: Any, warn: Callable[[str], None]) -> None:
    """Name the fields of a resumed or forked state that have a marker for a value."""
    if places := list(_marked("state", attributes_of(state), _MAX_DEPTH)):
        warn(
            f"{', '.join(places[:_MAX_NAMED])} came back from the record with {REDACTED}. If your "
            "code needs a secret that stood there, read it from the environment, in init_state or "
            "in the tool."
        )


def _marked(place: str, value: Any, depth: int) -> Iterator[str]:
    """Lists are passed over: they hold what the agent read, which had its markers all along."""
    if isinstance(value, str) and REDACTED in value:
        yield place
    elif isinstance(value, dict) and depth:
        for key, item in value.items():
            yield from _marked(f"{place}.{key}", item, depth - 1)
