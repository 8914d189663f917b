"""Memory keeps records outside the chat window, and outlives a run."""

from __future__ import annotations

import functools
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from qitos.core._snapshot import Item, Snapshotting
from qitos.core.data import as_text, shorten, to_data
from qitos.core.effects import Effect, _stop_if_abandoned, current_scope


@dataclass(frozen=True)
class MemoryRecord(Item):
    """One entry in a memory."""

    role: str
    content: Any
    step_id: int = 0
    metadata: dict[str, Any] = field(default_factory=dict)


class Memory(Snapshotting, ABC):
    """What an agent remembers from one run to the next.

    Runs share a memory, so it must be safe on threads, and using it is an effect.

    A subclass's five methods pass through the run's gate without its help: a replay gets the
    recorded answers and writes nothing. Set ``durable`` if records are kept outside the process;
    such a memory is never rewound by a resume or a fork.
    """

    durable = False

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        for name in ("append", "retrieve", "summarize", "evict", "reset"):
            if name in vars(cls):
                setattr(cls, name, _gated(name, vars(cls)[name]))

    @abstractmethod
    def append(self, item: MemoryRecord) -> None: ...

    @abstractmethod
    def retrieve(
        self, query: Any = None, state: Any = None, observation: Any = None
    ) -> list[MemoryRecord]:
        """Records for ``query``: text, or a mapping with ``text``, ``roles`` and ``max_items``."""

    def summarize(self, max_items: int = 5) -> str:
        recent = self.retrieve()[-max_items:] if max_items > 0 else []
        return "\n".join(f"{r.role}: {shorten(as_text(to_data(r.content)), 200)}" for r in recent)

    def evict(self) -> int:
        """Forget what is no longer needed, and return how many records went."""
        return 0

    def reset(self, run_id: str | None = None) -> None:
        """Forget everything. The engine never calls this."""
        raise NotImplementedError(f"{type(self).__name__} cannot be reset.")


def _gated(name: str, method: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(method)
    def call(memory: Memory, /, *args: Any, **kwargs: Any) -> Any:
        scope = current_scope()
        if scope is None or scope.leaf is not None:
            _stop_if_abandoned()
            return method(memory, *args, **kwargs)
        perform = functools.partial(method, memory, *args, **kwargs)
        if name not in ("retrieve", "summarize"):
            return scope.run.write_memory(Effect("memory", name, perform), memory.durable)
        query = args[0] if args else kwargs.get("query")
        found = scope.run.perform(Effect("memory", name, perform, query, repeatable=True))
        return list(map(_as_record, found)) if isinstance(found, list) else found

    return call


def _as_record(data: Any) -> Any:
    is_record = isinstance(data, dict) and data.keys() == {"role", "content", "step_id", "metadata"}
    return MemoryRecord(**data) if is_record else data
