"""How one server wants past messages to look. The stored messages are never changed."""

from __future__ import annotations

import json
import re
from collections.abc import Hashable
from typing import Any, NamedTuple

from qitos.models.aliases import Aliases
from qitos.sdk import Messages, as_text, is_image_part

Json = dict[str, Any]

# The keys under which a message keeps what only its own API can read back.
REASONING_ITEMS = "reasoning_items"
ANTHROPIC_BLOCKS = "anthropic_blocks"
GEMINI_PARTS = "gemini_parts"
NATIVE_KEYS = (REASONING_ITEMS, ANTHROPIC_BLOCKS, GEMINI_PARTS)
REASONING_KEYS = ("reasoning_content", "reasoning", "reasoning_details", *NATIVE_KEYS)

UNSIGNED = "skip_thought_signature_validator"
"""What Gemini takes in place of a signature, on a call that it did not write."""

_strict_json = json.JSONDecoder(parse_constant=int)  # int refuses NaN, as JSON does
_NO_IMAGE = {"type": "text", "text": "[An image is left out here, since you cannot see images.]"}
_LEADING_THOUGHT = re.compile(  # Gemma 4 and gpt-oss, where the server leaves their markup in
    r"\A\s*(?:<\|channel>thought.*?<channel\|>|<\|channel\|>analysis<\|message\|>.*?<\|end\|>)",
    re.DOTALL,
)


class Style(NamedTuple):
    """``rule`` is the family's rule on reasoning.

    ``refused`` are message fields that the server does not take, and ``demanded`` those that it
    does not do without.
    """

    aliases: Aliases
    rule: str
    refused: tuple[str, ...] = ()
    demanded: tuple[str, ...] = ()

    @property
    def key(self) -> Hashable:
        """Equal for two styles that write every message alike."""
        return self.aliases.key, self.rule, self.refused, self.demanded

    def start_of_turn(self, messages: Messages) -> int:
        """Reasoning before this position is not sent back."""
        if self.rule in ("until_user", "until_answer"):
            role = "user" if self.rule == "until_user" else "assistant"
            for index in range(len(messages) - 1, -1, -1):
                if messages[index].get("role") == role and not messages[index].get("tool_calls"):
                    return index + 1
        return 0

    def prepare(self, message: Json, is_past: bool = False) -> Json:
        """The message for this server, still in the Chat Completions format."""
        if "image_url" in self.refused and isinstance(content := message.get("content"), list):
            parts = [_NO_IMAGE if is_image_part(part) else part for part in content]
            message = {**message, "content": parts}
        if message.get("role") == "assistant":
            return self._assistant(message, is_past)
        if message.get("role") == "tool" and isinstance(message.get("name"), str):
            return {**message, "name": self.aliases.outgoing(message["name"])}
        return message

    def _assistant(self, message: Json, is_past: bool) -> Json:
        dropped = (*self.refused, *REASONING_KEYS) if is_past else self.refused
        sent = {key: value for key, value in message.items() if key not in dropped}
        if is_past and isinstance(sent.get("content"), str):
            sent["content"] = _LEADING_THOUGHT.sub("", sent["content"])
        if sent.get("tool_calls"):
            sent["tool_calls"] = calls = [self._call(call) for call in sent["tool_calls"]]
            if "thought_signature" in self.demanded:
                calls[0].setdefault("extra_content", {"google": {"thought_signature": UNSIGNED}})
        else:
            sent.pop("tool_calls", None)
            sent["content"] = sent.get("content") or ""
        if self._lacks_reasoning(sent):  # a space, since some servers refuse an empty string too
            sent["reasoning_content"] = sent.get("reasoning") or " "
        return sent

    def _lacks_reasoning(self, sent: Json) -> bool:
        if "reasoning_content" in self.refused:
            return False
        if "reasoning_content" in self.demanded:
            return not sent.get("reasoning_content")
        readable = (key for key in REASONING_KEYS if key not in NATIVE_KEYS)
        return self.rule == "required" and not any(map(sent.get, readable))

    def _call(self, call: Json) -> Json:
        function = call.get("function") or {}
        name = self.aliases.outgoing(str(function.get("name") or ""))
        arguments = _valid_arguments(function.get("arguments"))
        return {**call, "function": {**function, "name": name, "arguments": arguments}}


def _valid_arguments(arguments: Any) -> str:
    """Servers parse past calls again, and one that is not a JSON object fails the whole request."""
    text = as_text(arguments)
    try:
        return text if isinstance(_strict_json.decode(text), dict) else "{}"
    except (ValueError, RecursionError):
        return "{}"
