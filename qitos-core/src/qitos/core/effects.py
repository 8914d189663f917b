"""The door to the run in progress, found by context variable.

Whatever a run learns from outside is an *effect* and passes through its gate, which records it
or answers it from the record. Outside a run, these functions simply do the work.
"""

from __future__ import annotations

import contextvars
import functools
import logging
import threading
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Protocol, TypeVar

from qitos.core._codec import Decoder, Encoder
from qitos.core._tokens import TokenCounter
from qitos.core.errors import Cancelled

if TYPE_CHECKING:
    from qitos.core.model import Model, ModelResponse

T = TypeVar("T")
R = TypeVar("R")

GRACE_SECONDS = 2.0  # for work on another thread to notice a cancellation and clean up
_POLL_SECONDS = 0.05


@dataclass(slots=True)
class Effect:
    """One call to the outside. ``request`` is the JSON data that a replay must find unchanged."""

    kind: str
    name: str
    perform: Callable[[], Any]
    request: Any = None
    repeatable: bool = False  # whether it may run again after a crash left its outcome unknown
    refusal: str | None = None  # why a tool call will not reach a tool; a replay compares it too


class ActiveRun(Protocol):
    """What the contracts need from the engine."""

    counter: TokenCounter

    @property
    def run_id(self) -> str: ...
    def perform(self, effect: Effect) -> Any: ...
    def call_model(
        self,
        model: Model,
        generate: Callable[..., ModelResponse],
        messages: Sequence[Mapping[str, Any]],
        options: dict[str, Any],
    ) -> ModelResponse: ...
    def call_tool(self, registry: Any, name: str, args: dict[str, Any]) -> Any: ...
    def write_memory(self, effect: Effect, durable: bool) -> Any: ...
    def take_turn(self, model: Model) -> int: ...
    def emit(self, event_type: str, data: Mapping[str, Any]) -> None: ...
    def stream(self, text: str, channel: str) -> None: ...
    def wants_stream(self) -> bool: ...
    def seconds_left(self) -> float | None: ...
    def is_cancelled(self) -> bool: ...


class _Limit:
    """A time limit on a call, and so on all that the call does."""

    def __init__(self) -> None:
        self.has_passed = False
        self._outer = _limit.get()

    @property
    def is_over(self) -> bool:
        return self.has_passed or (self._outer is not None and self._outer.is_over)


_limit: contextvars.ContextVar[_Limit | None] = contextvars.ContextVar("qitos.limit", default=None)


def _is_abandoned() -> bool:
    limit = _limit.get()
    return limit is not None and limit.is_over


def _stop_if_abandoned() -> None:
    """The run has gone on without a call that timed out, so that call may change nothing more."""
    if _is_abandoned():
        raise Cancelled


@dataclass(slots=True)
class Leaf:
    """A live effect in progress. It is replayed whole, so nothing inside it is recorded apart."""

    kind: str
    usage: list[dict[str, Any]] = field(default_factory=list)
    env_steps: list[tuple[Any, Any]] = field(default_factory=list)  # each env, and its outcome
    unstreamed: dict[str, str] = field(default_factory=dict)  # text that may begin a secret
    limit: _Limit | None = field(default_factory=_limit.get)

    @property
    def abandoned(self) -> bool:
        return self.limit is not None and self.limit.is_over


@dataclass(slots=True)
class Scope:
    """A place in a run. Its effects are numbered in program order, never by arrival."""

    run: ActiveRun
    path: str
    leaf: Leaf | None = None
    counts: dict[str, int] = field(default_factory=dict)

    def next_path(self, kind: str) -> str:
        index = self.counts[kind] = self.counts.get(kind, -1) + 1
        return f"{self.path}/{kind}.{index}"


_scope: contextvars.ContextVar[Scope | None] = contextvars.ContextVar("qitos.scope", default=None)
current_scope = _scope.get
# Unlike a scope's path, this goes on into sub-agents: the item's index in each ``parallel``.
_branch: contextvars.ContextVar[tuple[int, ...]] = contextvars.ContextVar(
    "qitos.branch", default=()
)


class entered:
    """Work in ``scope``, or outside any run. A class, since a step enters many."""

    def __init__(self, scope: Scope | None) -> None:
        self._scope = scope

    def __enter__(self) -> None:
        self._token = _scope.set(self._scope)

    def __exit__(self, *exception: object) -> None:
        _scope.reset(self._token)


def effect(
    name: str,
    fn: Callable[[], Any],
    *,
    request: Any = None,
    idempotent: bool = False,
    exact: bool = False,
) -> Any:
    """Record ``fn()`` in a live run, and return the record in a replay.

    In a run the result comes back as JSON data, or with ``exact`` as an equal value of the same
    types. A replay diverges if ``request`` has changed. If a crash cuts ``fn`` off, a resumed run
    calls it again only when it is ``idempotent``, and otherwise raises ``UnknownOutcomeError``.
    """
    scope = current_scope()
    if scope is None:
        return fn()

    def perform() -> Any:
        encoder = Encoder()
        encoded = encoder.encode(value := fn())
        if not exact and encoder.kinds - {"tuple"}:
            _warn_of_lost_types(name)
        return encoded if exact else value

    data = scope.run.perform(Effect("effect", name, perform, request, idempotent))
    return Decoder(f'The effect "{name}"').decode(data) if exact else data


@functools.lru_cache(maxsize=256)
def _warn_of_lost_types(name: str) -> None:
    logging.getLogger("qitos").warning(
        'The effect "%s" gives its value as JSON data. Pass exact=True to keep its types.', name
    )


def emit(event_type: str, /, **data: Any) -> None:
    """Add an event to the run's trace. Hooks and viewers see it; a replay does not compare it."""
    if (scope := current_scope()) and not _is_abandoned():
        scope.run.emit(event_type, data)


def parallel(fn: Callable[[T], R], items: Iterable[T], max_workers: int = 8) -> list[R]:
    """Map ``fn`` over ``items`` on threads, in order, each item with its own place in the journal.

    The first item's exception, if any, is raised once all have ended.
    """
    work = list(enumerate(items))
    scope = current_scope()
    base = scope.next_path("parallel") if scope else ""
    results: list[Any] = [None] * len(work)
    errors: dict[int, BaseException] = {}
    context = contextvars.copy_context()

    def run_item(index: int, item: T) -> None:
        _scope.set(scope and Scope(scope.run, f"{base}.{index}", scope.leaf))
        _branch.set((*_branch.get(), index))
        try:
            results[index] = fn(item)
        except BaseException as error:  # raised again below, on the calling thread
            errors[index] = error

    def drain() -> None:
        while True:
            with lock:
                if not work:
                    return
                index, item = work.pop(0)
            context.copy().run(run_item, index, item)

    lock = threading.Lock()
    # Daemons, unlike a pool's threads, do not hold up an interrupted process.
    threads = [threading.Thread(target=drain, daemon=True) for _ in work[: max(max_workers, 1)]]
    for thread in threads:
        thread.start()
    try:
        for thread in threads:
            thread.join()
    except KeyboardInterrupt:
        with lock:
            work.clear()
        deadline = time.monotonic() + GRACE_SECONDS
        for thread in threads:
            thread.join(max(deadline - time.monotonic(), 0))
        raise
    if errors:
        raise next(errors[i] for i in sorted(errors, key=lambda i: (_is_plain(errors[i]), i)))
    return results


def _is_plain(error: BaseException) -> bool:
    return isinstance(error, Exception)  # a halt of the run outranks an ordinary failure


def check_cancelled() -> None:
    """Raise ``Cancelled`` if the run was cancelled or this call timed out. Poll it in long work."""
    scope = current_scope()
    if _is_abandoned() or (scope and scope.run.is_cancelled()):
        raise Cancelled


def cancellation_check() -> Callable[[], bool]:
    """A function that says, on any thread, whether the call in progress here should give up.

    That is once the run is cancelled or out of time, or the call has timed out.
    """
    scope, limit = current_scope(), _limit.get()

    def is_over() -> bool:
        if scope is None:
            return False
        left = scope.run.seconds_left()
        is_late = (limit is not None and limit.is_over) or (left is not None and left <= 0)
        return is_late or scope.run.is_cancelled()

    return is_over


def sleep(seconds: float) -> None:
    """``time.sleep`` that a cancellation cuts short."""
    deadline = time.monotonic() + seconds
    while (left := deadline - time.monotonic()) > 0:
        check_cancelled()
        time.sleep(min(left, _POLL_SECONDS))


def seconds_left() -> float | None:
    """What remains of the run's time budget. For use inside an effect: it is not recorded."""
    scope = current_scope()
    return scope.run.seconds_left() if scope else None


def token_counter() -> TokenCounter:
    """The run's token counter, or the estimate outside a run."""
    scope = current_scope()
    return scope.run.counter if scope else TokenCounter()


def wants_stream() -> bool:
    """Whether a hook of this run would show a reply as it arrives."""
    scope = current_scope()
    return scope is not None and scope.run.wants_stream()


def stream_text(text: str, channel: str = "content") -> None:
    """Hand a piece of a reply to the hooks. ``channel`` is ``content`` or ``reasoning``."""
    if (scope := current_scope()) and not _is_abandoned():
        scope.run.stream(text, channel)
