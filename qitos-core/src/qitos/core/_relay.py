"""Lets whoever starts a run answer its live model calls, as an experiment that shares replies does.

A relay sits behind the gate, so a run records its answers like any model's, and reruns without it.
"""

from __future__ import annotations

import contextvars
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from qitos.core.effects import _branch, _limit, current_scope


@dataclass(frozen=True)
class ModelCall:
    """A call that is about to go to ``model``. ``send`` makes it, and gives the ``ModelResponse``.

    ``path`` is its place in its run, or that of the tool that makes it. ``branch`` has the item's
    index in each ``parallel`` that it is inside, across sub-agents. ``is_timed`` says whether a
    time budget or a timeout is running.
    """

    model: Any
    messages: Sequence[Mapping[str, Any]]
    options: Mapping[str, Any]
    send: Callable[[], Any]
    path: str
    branch: tuple[int, ...]
    is_timed: bool


Relay = Callable[[ModelCall], Any]

_relay: contextvars.ContextVar[Relay | None] = contextvars.ContextVar("qitos.relay", default=None)


@contextmanager
def relaying_model_calls(relay: Relay | None) -> Iterator[None]:
    """Have ``relay`` answer the live model calls of the runs in this block, children too."""
    token = _relay.set(relay)
    try:
        yield
    finally:
        _relay.reset(token)


def relayed(
    respond: Callable[..., Any], model: Any, messages: Sequence[Any], /, **options: Any
) -> Any:
    """``respond(model, messages, **options)``, by way of the relay if there is one."""
    relay, scope = _relay.get(), current_scope()
    if relay is None or scope is None:
        return respond(model, messages, **options)

    def send() -> Any:
        return respond(model, messages, **options)

    is_timed = _limit.get() is not None or scope.run.seconds_left() is not None
    return relay(ModelCall(model, messages, options, send, scope.path, _branch.get(), is_timed))
