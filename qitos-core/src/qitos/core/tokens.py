"""Token counting that never downloads anything unless asked to."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any

from qitos.core.data import dumps
from qitos.core.message import Message, content_text, is_image_part

ESTIMATE = "estimate"
IMAGE_TOKENS = 800
_MESSAGE_OVERHEAD = 4


class TokenCounter:
    """Counts with the named tiktoken encoding, or estimates. A run keeps one counter throughout."""

    def __init__(self, name: str = ESTIMATE) -> None:
        self.name = name

    def count(self, text: str) -> int:
        if self.name == ESTIMATE:
            return (len(text.encode("utf-8", "replace")) + 3) // 4
        import tiktoken

        return len(tiktoken.get_encoding(self.name).encode_ordinary(text))

    def count_message(self, message: Mapping[str, Any]) -> int:
        memo = Message.of(message).memo
        if self.name not in memo:
            memo[self.name] = self._measure(message)
        return int(memo[self.name])

    def count_messages(self, messages: Iterable[Mapping[str, Any]]) -> int:
        return sum(map(self.count_message, messages))

    def _measure(self, message: Mapping[str, Any]) -> int:
        content = message.get("content")
        images = sum(map(is_image_part, content)) if isinstance(content, list) else 0
        rest = [v for k, v in message.items() if k not in ("role", "content", "tool_call_id")]
        text = content_text(content) + (dumps(rest) if rest else "")
        return _MESSAGE_OVERHEAD + self.count(text) + images * IMAGE_TOKENS


def choose_counter(name: str | None = None) -> TokenCounter:
    """The counter for a new run: the one named, else the estimate."""
    return TokenCounter(name or ESTIMATE)
