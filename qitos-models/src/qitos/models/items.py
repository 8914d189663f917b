"""Conversations for OpenAI's APIs, in which no message depends on its neighbours."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Mapping
from typing import Any

from qitos.models.dialect import Dialect, Json, extended
from qitos.models.style import Style
from qitos.sdk import Message, Messages, content_text, dumps


class ItemDialect(Dialect):
    """Each message is encoded once, then only joined."""

    @abstractmethod
    def items(self, message: Mapping[str, Any]) -> list[Mapping[str, Any]]:
        """One message as it is sent."""

    def write(
        self, messages: Messages, system_prompt: str | None, style: Style, fields: Json
    ) -> list[bytes]:
        if system_prompt:
            messages = _with_system_prompt(messages, system_prompt)
        start = style.start_of_turn(messages)
        past = self._join(messages[:start], style, True) if start else []
        recent = self._join(messages[start:], style, False) if start < len(messages) else []
        comma = b"," if past and recent else b""
        return [f'"{self.messages_key}":['.encode(), *past, comma, *recent, b"]"]

    def _join(self, messages: Messages, style: Style, is_past: bool) -> list[bytes]:
        """A conversation's first message remembers the last request, which the next extends."""
        key = (self.messages_key, style.key, is_past)

        def encoded(message: Message) -> bytes:
            if key not in message.memo:
                items = self.items(style.prepare(message, is_past))
                is_same = items == [message]
                message.memo[key] = message.encoded if is_same else dumps(items)[1:-1].encode()
            return bytes(message.memo[key])

        first = Message.of(messages[0])
        known, blocks = first.memo.get((key, "followed by"), (None, []))
        if known is None or messages[1 : len(known) + 1] != known:
            known, blocks = [], [encoded(first)]
        new = [*map(Message.of, messages[len(known) + 1 :])]
        blocks = extended(blocks, [b",".join([b"", *map(encoded, new)])])
        first.memo[key, "followed by"] = (known + new, blocks)
        return blocks


def _with_system_prompt(messages: Messages, prompt: str) -> Messages:
    """One system message, since some chat templates refuse or ignore a second."""
    if messages and messages[0].get("role") == "system":
        content = f"{prompt}\n\n{content_text(messages[0].get('content'))}"
        return [{**messages[0], "content": content}, *messages[1:]]
    return [{"role": "system", "content": prompt}, *messages]
