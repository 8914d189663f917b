"""The Chat Completions API, as servers really speak it."""

from __future__ import annotations

import json
from collections.abc import Iterable, Mapping
from typing import Any

from qitos.core.data import as_text
from qitos.core.effects import stream_text
from qitos.core.message import content_text
from qitos.core.model import ModelResponse
from qitos.models.dialect import REASONING_ITEMS, Json

_NOT_EXTRA = ("role", "content", "tool_calls", "function_call")
_TEXT_KEYS = ("content", "reasoning_content", "reasoning", "refusal")
_CUT_OFF = ("length", "max_tokens", "model_length", "max_output_tokens")


class ChatCompletions:
    path = "/chat/completions"
    messages_key = "messages"

    def fields(self, fields: Json) -> Json:
        if fields.get("stream"):
            return {"stream_options": {"include_usage": True}, **fields}
        return fields

    def tool(self, tool: Json) -> Json:
        return tool

    def items(self, message: Mapping[str, Any]) -> list[Mapping[str, Any]]:
        if REASONING_ITEMS in message:  # the conversation began on the Responses API
            return [{key: value for key, value in message.items() if key != REASONING_ITEMS}]
        return [message]

    def read(self, body: Json) -> ModelResponse:
        choice = (body["choices"] or [{}])[0]
        message = choice.get("message") or {}
        calls = message.get("tool_calls") or []
        if not calls and message.get("function_call"):
            calls = [{"function": message["function_call"]}]
        reason = choice.get("finish_reason") or None
        return ModelResponse(
            content_text(message.get("content") or message.get("refusal")),
            raw=body,
            usage=body.get("usage"),
            finish_reason="length" if reason and reason.lower() in _CUT_OFF else reason,
            tool_calls=[_read_call(call) for call in calls] or None,
            model_name=body.get("model"),
            extra={
                key: value
                for key, value in message.items()
                if key not in _NOT_EXTRA and value not in (None, [], {})
            },
        )

    def collect(self, events: Iterable[Json | None]) -> Json | None:
        stream = _Stream()
        for event in events:
            stream.add(event)
        return stream.body() if stream.has_ended else None


def _read_call(call: Json) -> Json:
    function = call.get("function") or {}
    arguments = function.get("arguments")
    return {
        **{key: value for key, value in call.items() if key != "index" and value is not None},
        "id": str(call["id"]) if call.get("id") not in (None, "") else None,
        "type": "function",
        "function": {
            "name": str(function.get("name") or ""),
            "arguments": "{}" if arguments in (None, "") else as_text(arguments),
        },
    }


class _StreamedCall:
    def __init__(self) -> None:
        self.name = ""
        self.pieces: list[str] = []
        self.rest: Json = {}  # the id, and such as Gemini's thought signature

    def add(self, delta: Json) -> None:
        function = delta.get("function") or {}
        if (name := function.get("name")) and name != self.name:  # some repeat it on every chunk
            self.name += name
        if function.get("arguments") not in (None, ""):
            self.pieces.append(as_text(function["arguments"]))
        self.rest.update((key, value) for key, value in delta.items() if value)

    def is_followed_by(self, delta: Json) -> bool:
        """Whether ``delta`` starts another call, although its index and id do not say so."""
        function = delta.get("function") or {}
        if not (function.get("name") and self.name and self.pieces):
            return False
        if function["name"] != self.name:
            return True
        opens = as_text(function.get("arguments") or "").startswith("{")
        return (opens or not delta.get("id")) and _is_whole("".join(self.pieces))

    def whole(self) -> Json:
        return {**self.rest, "function": {"name": self.name, "arguments": "".join(self.pieces)}}


def _is_whole(arguments: str) -> bool:
    try:
        return arguments.rstrip().endswith("}") and json.loads(arguments) is not None
    except (ValueError, RecursionError):
        return False


class _Stream:
    """Adds chunks up to the body that the same request would have had without streaming."""

    def __init__(self) -> None:
        self.has_ended = False
        self.top: Json = {}
        self.finish_reason: str | None = None
        self.texts: dict[str, list[str]] = {}
        self.other: Json = {}
        self.calls: list[_StreamedCall] = []
        self.by_id: dict[str, _StreamedCall] = {}
        self.by_index: dict[Any, _StreamedCall] = {}

    def add(self, chunk: Json | None) -> None:
        if chunk is None:
            self.has_ended = True
            return
        self.top.update((key, chunk[key]) for key in ("id", "model", "usage") if chunk.get(key))
        for choice in chunk.get("choices") or ():
            if choice.get("index"):  # only the first of several choices is used
                continue
            self._add_delta(choice.get("delta") or {})
            if choice.get("usage"):  # Moonshot
                self.top["usage"] = choice["usage"]
            if choice.get("finish_reason"):
                if self.finish_reason not in _CUT_OFF:
                    self.finish_reason = choice["finish_reason"]
                self.has_ended = True

    def body(self) -> Json:
        message = {**self.other, **{key: "".join(text) for key, text in self.texts.items()}}
        message["tool_calls"] = [call.whole() for call in self.calls]
        return {**self.top, "choices": [{"message": message, "finish_reason": self.finish_reason}]}

    def _add_delta(self, delta: Json) -> None:
        # Some servers send the same reasoning under both keys.
        if thought := delta.get("reasoning_content") or delta.get("reasoning"):
            stream_text(as_text(thought), "reasoning")
        if text := content_text(delta.get("content")):
            stream_text(text)
        for key, value in delta.items():
            if value is None:
                continue
            if key in _TEXT_KEYS:
                self.texts.setdefault(key, []).append(content_text(value))
            elif key in ("tool_calls", "function_call"):
                for piece in value if key == "tool_calls" else [{"function": value}]:
                    self._call_for(piece).add(piece)
            elif isinstance(value, list):
                _extend_details(self.other.setdefault(key, []), value)
            else:
                self.other[key] = value

    def _call_for(self, delta: Json) -> _StreamedCall:
        """A new id is a new call whatever its index, which may be absent, stuck or one too high."""
        call_id, index = delta.get("id"), delta.get("index")
        is_named = bool((delta.get("function") or {}).get("name"))
        call = self.by_index.get(index)
        if call_id and not (call and call.rest.get("id", call_id) == call_id):
            is_clash = call is None and is_named  # the same id again, at another index
            call = None if is_clash else self.by_id.get(call_id)
        elif call is None and not is_named and self.calls:
            call = self.calls[-1]
        if call is None or call.is_followed_by(delta):
            self.calls.append(call := _StreamedCall())
        self.by_index[index] = call
        if call_id:
            self.by_id[call_id] = call
        return call


def _extend_details(details: list[Any], pieces: list[Any]) -> None:
    """Join the pieces of one ``reasoning_details`` entry, which goes back as a whole."""
    for piece in pieces:
        last = details[-1] if details else None
        if (
            isinstance(last, dict)
            and isinstance(piece, dict)
            and (key := "text" if "text" in last else "summary") in last
            and all(last.get(name) == piece.get(name) for name in ("type", "index"))
        ):
            text = (last[key] or "") + (piece.get(key) or "")
            last.update({name: value for name, value in piece.items() if value}, **{key: text})
        else:
            details.append(piece)
