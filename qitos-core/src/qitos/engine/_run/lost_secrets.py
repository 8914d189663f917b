"""A record holds no secrets, so a run that goes on from one may lack some."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from qitos.core.secrets import REDACTED
from qitos.core.state import attributes_of

if TYPE_CHECKING:
    from qitos.engine._run.run import Run

_MAX_DEPTH = 8
_MAX_NAMED = 5


def warn_of_lost_secrets(run: Run) -> None:
    """Name the fields of a resumed or forked state that have a marker for a value."""
    if run.start.trace is None and run.start.checkpoint is None:
        return
    if places := list(_marked("state", attributes_of(run.state), _MAX_DEPTH)):
        message = (
            f"{', '.join(places[:_MAX_NAMED])} came back from the record with {REDACTED}. If your "
            "code needs a secret that stood there, read it from the environment, in init_state or "
            "in the tool."
        )
        run.emit("warning", {"message": message})


def _marked(place: str, value: Any, depth: int) -> Iterator[str]:
    """Lists are passed over: they hold what the agent read, which had its markers all along."""
    if isinstance(value, str) and REDACTED in value:
        yield place
    elif isinstance(value, dict) and depth:
        for key, item in value.items():
            yield from _marked(f"{place}.{key}", item, depth - 1)
