"""Conversations for the APIs that want whole turns: all of a turn's results in one message."""

from __future__ import annotations

import hashlib
import json
import re
from abc import abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar, NamedTuple

from qitos.models.dialect import Dialect, Json, extended
from qitos.models.style import Style
from qitos.sdk import ConfigError, Message, Messages, content_text, dumps, is_error

_INSTRUCTIONS = ("system", "developer")
_LEGAL_ID = re.compile(r"[A-Za-z0-9_-]{1,64}")
_DATA_URL = re.compile(r"data:([^;,]+)[^,]*;base64,")


class Called(NamedTuple):
    """A call as it was sent, which its result must repeat."""

    id: str | None
    name: str


@dataclass
class _Written:
    """The turns for the first messages of a conversation. The last turn is still open."""

    messages: list[Message] = field(default_factory=list)
    encoded: list[bytes] = field(default_factory=list)
    turn: str | None = None
    calls: Mapping[Any, Called] = field(default_factory=dict)  # the latest, by their stored ids
    ids: set[str] = field(default_factory=set)


class TurnDialect(Dialect):
    turn_of: ClassVar[Mapping[str, str]]
    """For each role, the kind of turn that it belongs in. Neighbours of one kind share a turn."""
    openings: ClassVar[Mapping[str, bytes]]
    """For each kind of turn, its JSON up to the first block."""

    @abstractmethod
    def system(self, text: str, fields: Json) -> Json:
        """The request's field for the system prompt."""

    @abstractmethod
    def user(self, content: Any) -> list[Json]: ...

    @abstractmethod
    def assistant(self, message: Json) -> tuple[list[Json], list[Called]]:
        """The message's blocks, and its calls as they are sent."""

    @abstractmethod
    def result(self, content: Any, call: Called) -> Json: ...

    def write(
        self, messages: Messages, system_prompt: str | None, style: Style, fields: Json
    ) -> list[bytes]:
        roles = enumerate(message.get("role") for message in messages)
        start = next((at for at, role in roles if role not in _INSTRUCTIONS), len(messages))
        texts = [system_prompt, *(content_text(m.get("content")) for m in messages[:start])]
        system = "\n\n".join(text for text in texts if text and text.strip())
        written = self._turns(messages[start:], style) if messages[start:] else _Written()
        if not written.turn:
            raise ConfigError("This API needs a user message that is not empty.")
        members = self.system(system, fields) if system else {}
        head = dumps({**members, self.messages_key: []})[1:].removesuffix("]}")
        return [head.encode(), *written.encoded, b"]}]"]

    def _turns(self, messages: Messages, style: Style) -> _Written:
        """A conversation's first message remembers the last request, which the next extends."""
        memo, key = Message.of(messages[0]).memo, (type(self), style.key)
        known: _Written = memo.get(key) or _Written()
        if messages[: len(known.messages)] != known.messages:
            known = _Written()
        new = [Message.of(message) for message in messages[len(known.messages) :]]
        # A copy, since another thread may extend the same beginning.
        written = replace(known, messages=known.messages + new, ids=set(known.ids))
        chunks: list[bytes] = []
        for message in new:
            if blocks := self._blocks(message, style, written):
                turn = self.turn_of.get(message["role"], "user")
                opening = (b"]}," if written.turn else b"") + self.openings[turn]
                chunks += (b"," if turn == written.turn else opening, blocks)
                written.turn = turn
        written.encoded = extended(known.encoded, chunks)
        memo[key] = written
        return written

    def _blocks(self, message: Message, style: Style, written: _Written) -> bytes:
        """The message's blocks as JSON, which is kept for as long as its ids stay the same."""
        stored = [call.get("id") for call in message.get("tool_calls") or ()]
        ids = tuple(_unused(str(call_id or ""), written.ids) for call_id in stored)
        answered = _call_of(message, written.calls) if message.get("role") == "tool" else None
        if (key := (type(self), style.key, ids, answered)) not in message.memo:
            blocks, calls = self._translate(style.prepare(message), ids, answered)
            message.memo[key] = dumps(blocks)[1:-1].encode(), calls
        encoded, calls = message.memo[key]
        if calls:
            written.calls = dict(zip(stored, calls, strict=True))
        return bytes(encoded)

    def _translate(
        self, message: Json, ids: tuple[str, ...], answered: Called | None
    ) -> tuple[list[Json], list[Called]]:
        if answered:
            return [self.result(message.get("content"), answered)], []
        if message.get("role") != "assistant":
            return self.user(message.get("content")), []
        calls = zip(message.get("tool_calls", ()), ids, strict=True)
        return self.assistant({**message, "tool_calls": [c | {"id": i} for c, i in calls]})


def _unused(call_id: str, taken: set[str]) -> str:
    """Another provider's ids may hold any character, and may come again in a later turn."""
    while call_id in taken or not _LEGAL_ID.fullmatch(call_id):
        call_id = "call_" + hashlib.sha256(f"{call_id} {len(taken)}".encode()).hexdigest()[:24]
    taken.add(call_id)
    return call_id


def _call_of(result: Message, calls: Mapping[Any, Called]) -> Called:
    if (call_id := result.get("tool_call_id")) not in calls:
        raise ConfigError(f'The tool message "{call_id}" must follow the message with its call.')
    return calls[call_id]


def parts_of(content: Any) -> list[Json]:
    """Content as a list of parts, less any blank text, which these APIs refuse."""
    parts = content if isinstance(content, list) else [{"type": "text", "text": content or ""}]
    return [part for part in parts if part.get("type") != "text" or part["text"].strip()]


def inline_image(url: str) -> tuple[str, str] | None:
    """The media type and the base64 data of a ``data:`` URL."""
    found = _DATA_URL.match(url)
    return (found[1], url[found.end() :]) if found else None


def reports_error(content: Any) -> bool:
    """Whether a ``tool`` message holds the result of a call that failed."""
    if not (isinstance(content, str) and content.startswith("{") and '"error"' in content):
        return False
    try:
        return is_error(json.loads(content))
    except (ValueError, RecursionError):
        return False
