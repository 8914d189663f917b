"""The request body. Each message and each list of tools is encoded once, then only joined."""

from __future__ import annotations

import json
import re
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from qitos.core.data import as_text, dumps, to_data
from qitos.core.errors import ConfigError
from qitos.core.message import Message, content_text
from qitos.core.model import Messages
from qitos.models.aliases import Aliases
from qitos.models.dialect import REASONING_KEYS, Dialect, Json

_LEADING_THOUGHT = re.compile(  # Gemma 4 and gpt-oss, where the server leaves their markup in
    r"\A\s*(?:<\|channel>thought.*?<channel\|>|<\|channel\|>analysis<\|message\|>.*?<\|end\|>)",
    re.DOTALL,
)


@dataclass(frozen=True)
class Toolbox:
    """A list of tools, ready to send."""

    tools: list[Json]
    aliases: Aliases
    encoded: bytes

    @classmethod
    def of(cls, tools: Sequence[Json], dialect: Dialect, reserved: Sequence[str]) -> Toolbox:
        copy: list[Json] = to_data(tools)
        aliases = Aliases((t["function"]["name"] for t in copy if "function" in t), reserved)
        sent = [dialect.tool(with_alias(tool, aliases)) for tool in copy]
        return cls(copy, aliases, b',"tools":' + dumps(sent).encode() if sent else b"")


def with_alias(holder: Any, aliases: Aliases) -> Any:
    """A tool or a ``tool_choice``, under the name used on the wire."""
    if not (isinstance(holder, Mapping) and "function" in holder):
        return holder
    function = holder["function"]
    return {**holder, "function": {**function, "name": aliases.outgoing(function["name"])}}


class MessageWriter:
    """Encodes messages for one server. The stored messages are never changed.

    ``reasoning`` is a family's rule, or ``forced`` once a server has demanded
    ``reasoning_content``. ``refused`` are message fields that the server does not take.
    """

    def __init__(
        self, dialect: Dialect, aliases: Aliases, reasoning: str, refused: tuple[str, ...]
    ) -> None:
        self.dialect = dialect
        self.aliases = aliases
        self.reasoning = reasoning
        self.refused = refused
        self.key = sys.intern(f"{dialect.path} {aliases.on_wire} {reasoning} {refused}")

    def write(self, messages: Messages, system_prompt: str | None) -> list[bytes]:
        if system_prompt:
            messages = _with_system_prompt(messages, system_prompt)
        if not (start := self._start_of_turn(messages)):
            return self._write_all(messages, self.key, False)
        past = self._write_all(messages[:start], sys.intern(f"{self.key} past"), True)
        return past + self._write_all(messages[start:], self.key, False)

    def _start_of_turn(self, messages: Messages) -> int:
        """Reasoning before this position is not sent back."""
        if self.reasoning in ("until_user", "until_answer"):
            role = "user" if self.reasoning == "until_user" else "assistant"
            for index in range(len(messages) - 1, -1, -1):
                if messages[index].get("role") == role and not messages[index].get("tool_calls"):
                    return index + 1
        return 0

    def _write_all(self, messages: Messages, key: str, is_past: bool) -> list[bytes]:
        """A conversation's first message remembers the last request, which the next extends."""
        if not messages:
            return []
        first = Message.of(messages[0])
        opening = first.memo.get(key) or self._write(first, key, is_past)
        known, joined = first.memo.get((key, "followed by"), ([], opening))
        if messages[1 : len(known) + 1] != known:
            known, joined = [], opening
        new = [Message.of(message) for message in messages[len(known) + 1 :]]
        joined = b",".join(
            [joined, *(m.memo.get(key) or self._write(m, key, is_past) for m in new)]
        )
        first.memo[key, "followed by"] = (known + new, joined)
        return [joined]

    def _write(self, message: Message, key: str, is_past: bool) -> bytes:
        sent: Json = message
        if message.get("role") == "assistant":
            sent = self._assistant(message, is_past)
        elif message.get("role") == "tool" and isinstance(message.get("name"), str):
            sent = {**message, "name": self.aliases.outgoing(message["name"])}
        items = self.dialect.items(sent)
        encoded = message.encoded if items == [message] else dumps(items)[1:-1].encode()
        message.memo[key] = encoded
        return encoded

    def _assistant(self, message: Message, is_past: bool) -> Json:
        dropped = (*self.refused, *REASONING_KEYS) if is_past else self.refused
        sent = {key: value for key, value in message.items() if key not in dropped}
        if is_past and isinstance(sent.get("content"), str):
            sent["content"] = _LEADING_THOUGHT.sub("", sent["content"])
        if sent.get("tool_calls"):
            sent["tool_calls"] = [self._call(call) for call in sent["tool_calls"]]
        else:
            sent.pop("tool_calls", None)
            sent["content"] = sent.get("content") or ""
        if self._lacks_reasoning(sent):  # a space, since some servers refuse an empty string too
            sent["reasoning_content"] = sent.get("reasoning") or " "
        return sent

    def _lacks_reasoning(self, sent: Json) -> bool:
        if self.reasoning not in ("required", "forced") or "reasoning_content" in self.refused:
            return False
        keys = REASONING_KEYS if self.reasoning == "required" else ("reasoning_content",)
        return not any(map(sent.get, keys))

    def _call(self, call: Json) -> Json:
        function = call.get("function") or {}
        name = self.aliases.outgoing(str(function.get("name") or ""))
        arguments = _valid_arguments(function.get("arguments"))
        return {**call, "function": {**function, "name": name, "arguments": arguments}}


def _valid_arguments(arguments: Any) -> str:
    """Servers parse past calls again, and one that is not a JSON object fails the whole request."""
    text = as_text(arguments)
    try:
        value = json.loads(text, parse_constant=int)  # int refuses NaN, as JSON does
        return text if isinstance(value, dict) else "{}"
    except (ValueError, RecursionError):
        return "{}"


def _with_system_prompt(messages: Messages, prompt: str) -> Messages:
    """One system message, since some chat templates refuse or ignore a second."""
    if messages and messages[0].get("role") == "system":
        content = f"{prompt}\n\n{content_text(messages[0].get('content'))}"
        return [{**messages[0], "content": content}, *messages[1:]]
    return [{"role": "system", "content": prompt}, *messages]


def join_body(fields: Json, toolbox: Toolbox, messages_key: str, messages: list[bytes]) -> bytes:
    try:
        opening = dumps(fields)[:-1].encode()
    except (TypeError, ValueError) as error:
        raise ConfigError(f"A request field is not JSON data: {error}.") from error
    head = opening + toolbox.encoded + f',"{messages_key}":['.encode()
    return b"".join((head, b",".join(messages), b"]}"))
