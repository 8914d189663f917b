"""Makes whatever a history returns into a request that is valid and fits the window."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from qitos.core.errors import ContextOverflowError
from qitos.core.history import History, HistoryMessage, HistoryPolicy
from qitos.core.message import Message
from qitos.core.model import ModelProfile
from qitos.core.tokens import TokenCounter

_MAX_OVERFLOWS = 4


class ContextWindow:
    """One run's view of the model's window. ``learned`` is JSON data, kept in its snapshots."""

    def __init__(self, policy: HistoryPolicy, profile: ModelProfile, counter: TokenCounter) -> None:
        self.learned: dict[str, Any] = {}
        self._policy, self._profile, self._counter = policy, profile, counter
        self._sent: list[Message] = []

    def build(
        self,
        preamble: list[Message],
        options: Mapping[str, Any],
        history: History,
        state: Any,
        observation: Any,
    ) -> list[Message]:
        """The request's messages: ``preamble`` (system prompt and examples), then the history."""
        room = self.learned.get("room") or self._policy.max_tokens
        messages = history.retrieve({"max_tokens": room}, state, observation)
        self._sent = preamble + [message.wire for message in self._fit(messages, room)]
        return self._sent

    def note_usage(self, usage: Mapping[str, Any]) -> None:
        """Learn from what the server counted in the request just built."""

    def shrink(self, error: ContextOverflowError, attempt: int) -> bool:
        """Learn from an overflow. False if a smaller request cannot be made."""
        self.learned["room"] = self._counter.count_messages(self._sent) // 2
        return attempt < _MAX_OVERFLOWS

    def _fit(self, messages: list[HistoryMessage], room: int | None) -> Sequence[HistoryMessage]:
        limit = self._policy.max_messages
        if room is None and limit is None:
            return messages
        pinned = [message for message in messages if message.metadata.get("pinned")][-1:]
        for start, message in enumerate(messages):
            kept = messages[start:]
            kept = kept if not pinned or pinned[0] in kept else pinned + kept
            tokens = self._counter.count_messages(m.wire for m in kept)
            if (
                message.role != "tool"
                and len(kept) <= (limit or len(kept))
                and tokens <= (room or tokens)
            ):
                return kept
        return pinned
