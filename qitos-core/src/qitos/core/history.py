"""History decides what goes back into the next model call."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from qitos.core._cached import cached
from qitos.core._snapshot import Item, Snapshotting
from qitos.core.data import shorten
from qitos.core.errors import ConfigError
from qitos.core.message import Message, content_text


@dataclass(frozen=True)
class HistoryMessage(Item):
    """One message in a history.

    ``extra`` holds further wire fields, such as reasoning, sent back under their own keys.

    ``metadata["pinned"]`` marks a task. The last message so marked is always sent.
    ``metadata["summary"]`` marks a summary of earlier messages, which outlasts any trim.
    """

    role: str
    step_id: int = 0
    content: Any = None
    tool_calls: list[dict[str, Any]] = field(default_factory=list)
    tool_call_id: str | None = None
    metadata: dict[str, Any] = field(default_factory=dict)
    extra: dict[str, Any] = field(default_factory=dict)

    @cached
    def wire(self) -> Message:
        message = {"role": self.role, "content": self.content, **self.extra}
        if self.tool_calls:
            message["tool_calls"] = self.tool_calls
        if self.tool_call_id is not None:
            message["tool_call_id"] = self.tool_call_id
        return Message.of(message)

    @classmethod
    def from_wire(
        cls, message: Mapping[str, Any], step_id: int = 0, metadata: Mapping[str, Any] | None = None
    ) -> HistoryMessage:
        extra = dict(message)
        return cls(
            extra.pop("role"),
            step_id,
            extra.pop("content", None),
            extra.pop("tool_calls", None) or [],
            extra.pop("tool_call_id", None),
            dict(metadata or {}),
            extra,
        )


@dataclass
class HistoryPolicy:
    """Limits on the history in each request. By default only the model's window limits it.

    The system prompt, examples and tool schemas count against the window, not against these. The
    task and the latest round are sent whatever they say. ``step_window`` counts earlier steps.
    """

    roles: Sequence[str] | None = None
    max_messages: int | None = None
    step_window: int | None = None
    max_tokens: int | None = None
    max_images: int | None = 3

    def __post_init__(self) -> None:
        if isinstance(self.roles, str):
            raise ConfigError(f'roles is a list, such as ["{self.roles}"].')
        check_counts(1, max_messages=self.max_messages, max_tokens=self.max_tokens)
        check_counts(0, step_window=self.step_window, max_images=self.max_images)


def check_counts(least: int, **counts: int | None) -> None:
    """Refuse a setting that is neither None nor a whole number of ``least`` or more."""
    for name, count in counts.items():
        if count is not None and (not isinstance(count, int) or count < least):
            raise ConfigError(f"{name} must be a whole number of {least} or more, not {count!r}.")


class History(Snapshotting):
    """The messages of a run's conversation. This one keeps them all, and subclasses may not.

    The engine calls ``retrieve`` before each model call with ``query={"max_tokens": n}``, the room
    left for history as ``token_counter()`` counts it, or None for no limit. ``token_scale`` in the
    query is how many tokens the server has been counting for each of those. Whatever comes back,
    the engine makes it fit. ``evict`` is called after each step.
    """

    @cached
    def messages(self) -> list[HistoryMessage]:
        return []

    def append(self, item: HistoryMessage) -> None:
        self.messages.append(item)

    def retrieve(
        self, query: Mapping[str, Any] | None = None, state: Any = None, observation: Any = None
    ) -> list[HistoryMessage]:
        return list(self.messages)

    def summarize(self, max_items: int = 5) -> str:
        recent = self.messages[-max_items:] if max_items > 0 else []
        return "\n".join(f"{m.role}: {shorten(content_text(m.content), 200)}" for m in recent)

    def evict(self) -> int:
        """Forget what is no longer needed, and return how many messages went."""
        return 0

    def reset(self, run_id: str | None = None) -> None:
        self.messages = []

    def snapshot(self) -> dict[str, Any]:
        return {**super().snapshot(), "messages": list(self.messages)}
