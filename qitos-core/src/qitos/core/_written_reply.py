"""A reply that a person has written: text, or a mapping with ``text`` and ``tool_calls``."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from qitos.core.data import as_text, to_data
from qitos.core.errors import ConfigError
from qitos.core.model import ModelResponse

_REPLY_KEYS = {"text", "content", "tool_calls", "usage", "finish_reason", "role"}


def as_response(reply: Any) -> ModelResponse:
    if isinstance(reply, ModelResponse):
        return reply
    if not isinstance(reply, Mapping):
        return ModelResponse(as_text(to_data(reply)))
    if unknown := set(reply) - _REPLY_KEYS:
        raise ConfigError(
            f"A scripted reply has the unknown key {min(map(str, unknown))!r}. Put a reply that "
            'is text in quotes, or give a mapping with "text" and "tool_calls".'
        )
    return ModelResponse(
        reply.get("text") or reply.get("content") or "",
        usage=reply.get("usage"),
        finish_reason=reply.get("finish_reason"),
        tool_calls=[_as_call(call) for call in reply.get("tool_calls") or ()] or None,
    )


def _as_call(call: Mapping[str, Any]) -> dict[str, Any]:
    function = call.get("function", call)
    arguments = as_text(to_data(function.get("arguments", function.get("args", {}))))
    return {
        "id": call.get("id"),
        "type": "function",
        "function": {"name": function.get("name"), "arguments": arguments},
    }
