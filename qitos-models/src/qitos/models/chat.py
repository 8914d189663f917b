"""The Chat Completions API, as servers really speak it."""

from __future__ import annotations

import json
from collections.abc import Iterable, Mapping
from typing import Any

from qitos.models import schemas
from qitos.models.dialect import Json
from qitos.models.endings import ending
from qitos.models.items import ItemDialect
from qitos.models.style import NATIVE_KEYS
from qitos.models.usage import read_usage
from qitos.sdk import ModelResponse, as_text, breakage_of, content_text, stream_text

_NOT_EXTRA = ("role", "content", "tool_calls", "function_call")
_OF_OTHER_APIS = (*NATIVE_KEYS, "phase")
_TEXT_KEYS = ("content", "reasoning_content", "reasoning", "refusal")
_TOP_KEYS = ("id", "model", "usage", "prompt_token_ids")


class ChatCompletions(ItemDialect):
    messages_key = "messages"
    essential = ("model", "store")

    def path(self, fields: Json) -> str:
        return "/chat/completions"

    def defaults(self, fields: Json) -> Json:
        return {"stream_options": {"include_usage": True}} if fields.get("stream") else {}

    def fields(self, fields: Json) -> Json:
        if "response_format" in fields:
            return {**fields, "response_format": schemas.for_openai(fields["response_format"])}
        return fields

    def items(self, message: Mapping[str, Any]) -> list[Mapping[str, Any]]:
        if message.keys().isdisjoint(_OF_OTHER_APIS):
            return [message]
        return [{key: value for key, value in message.items() if key not in _OF_OTHER_APIS}]

    def read(self, body: Json) -> ModelResponse:
        choice = (body["choices"] or [{}])[0]
        message = choice.get("message") or {}
        calls = message.get("tool_calls") or []
        if not calls and message.get("function_call"):
            calls = [{"function": message["function_call"]}]
        return ModelResponse(
            content_text(message.get("content") or message.get("refusal")),
            raw=body,
            usage=read_usage(body.get("usage")),
            finish_reason=ending(choice.get("finish_reason")),
            tool_calls=[_read_call(call) for call in calls] or None,
            model_name=body.get("model"),
            extra={
                key: value
                for key, value in message.items()
                if key not in _NOT_EXTRA and value not in (None, [], {})
            },
            logprobs=[dict(token) for token in _logprobs(choice)] or None,
            token_ids=choice.get("token_ids") or None,
            prompt_token_ids=body.get("prompt_token_ids") or choice.get("prompt_token_ids") or None,
        )

    def collect(self, events: Iterable[Json | None]) -> Json | None:
        stream = _Stream()
        for event in events:
            stream.add(event)
        return stream.body() if stream.has_ended else None


def _logprobs(choice: Json) -> list[Json]:
    return (choice.get("logprobs") or {}).get("content") or []


def _read_call(call: Json) -> Json:
    name, arguments = _name_and_arguments(call)
    return {
        **{key: value for key, value in call.items() if key != "index" and value is not None},
        "id": str(call["id"]) if call.get("id") not in (None, "") else None,
        "type": "function",
        "function": {"name": name, "arguments": arguments or "{}"},
    }


class _StreamedCall:
    def __init__(self, is_guess: bool) -> None:
        self.is_guess = is_guess  # neither an id nor an index announced it
        self.name = ""
        self.pieces: list[str] = []
        self.rest: Json = {}  # the id, and such as Gemini's thought signature

    def add(self, delta: Json) -> None:
        name, arguments = _name_and_arguments(delta)
        if name != self.name:  # some servers repeat it on every chunk
            self.name += name
        if arguments:
            self.pieces.append(arguments)
        self.rest = {key: value for key, value in delta.items() if value} | self.rest

    def is_whole(self) -> bool:
        if not (self.pieces and self.pieces[-1].rstrip().endswith("}")):
            return False
        try:
            return json.loads("".join(self.pieces)) is not None
        except (ValueError, RecursionError):
            return False

    def echoes(self, before: _StreamedCall) -> bool:
        """Whether this is only a last chunk that names the call ``before`` or repeats it whole."""
        is_repeat = "id" in self.rest and self.to_dict() == before.to_dict()
        return self.is_guess and (not self.pieces or is_repeat)

    def to_dict(self) -> Json:
        return {**self.rest, "function": {"name": self.name, "arguments": "".join(self.pieces)}}


def _name_and_arguments(call: Json) -> tuple[str, str]:
    function = call.get("function") or {}
    arguments = function.get("arguments")
    return str(function.get("name") or ""), "" if arguments is None else as_text(arguments)


class _Stream:
    """Adds chunks up to the body that the same request would have had without streaming."""

    def __init__(self) -> None:
        self.has_ended = False
        self.top: Json = {}
        self.finish_reason: str | None = None
        self.texts: dict[str, list[str]] = {}
        self.other: Json = {}
        self.logprobs: list[Json] = []
        self.token_ids: list[int] = []
        self.calls: list[_StreamedCall] = []
        self.by_id: dict[str, _StreamedCall] = {}
        self.by_index: dict[Any, _StreamedCall] = {}

    def add(self, chunk: Json | None) -> None:
        if chunk is None:
            self.has_ended = True
            return
        self.top.update((key, chunk[key]) for key in _TOP_KEYS if chunk.get(key))
        for choice in chunk.get("choices") or ():
            if choice.get("index"):  # only the first of several choices is used
                continue
            self._add_delta(choice.get("delta") or {})
            self.logprobs += _logprobs(choice)
            self.token_ids += choice.get("token_ids") or ()
            for key in filter(choice.get, ("usage", "prompt_token_ids")):  # Moonshot, SGLang
                self.top[key] = choice[key]
            if choice.get("finish_reason"):
                if not breakage_of(self.finish_reason):
                    self.finish_reason = choice["finish_reason"]
                self.has_ended = True

    def body(self) -> Json:
        message = {**self.other, **{key: "".join(text) for key, text in self.texts.items()}}
        message["tool_calls"] = [
            call.to_dict()
            for before, call in zip([None, *self.calls], self.calls, strict=False)
            if not (before and call.echoes(before))
        ]
        choice = {"message": message, "finish_reason": self.finish_reason}
        tokens = {"logprobs": {"content": self.logprobs}, "token_ids": self.token_ids}
        return {**self.top, "choices": [choice | tokens]}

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
        name, _ = _name_and_arguments(delta)
        call = self._announced(delta)
        if call is None:
            self.calls.append(call := _StreamedCall(is_guess=False))
        elif name and call.name and call.pieces and (name != call.name or call.is_whole()):
            self.calls.append(call := _StreamedCall(is_guess=name == call.name))
        self.by_index[delta.get("index")] = call
        if delta.get("id"):
            self.by_id[delta["id"]] = call
        return call

    def _announced(self, delta: Json) -> _StreamedCall | None:
        """The call that ``delta`` goes on with. An index may be absent, stuck or one too high."""
        name, arguments = _name_and_arguments(delta)
        call_id, at_index = delta.get("id"), self.by_index.get(delta.get("index"))
        if at_index is None and name:
            return None
        if not call_id:
            return at_index or (self.calls[-1] if self.calls else None)
        if at_index and at_index.rest.get("id") == call_id:
            return at_index
        # A new id is a new call, except from a server that puts a fresh one on every piece.
        if call_id not in self.by_id and at_index and arguments and not name:
            return None if at_index.is_whole() else at_index
        return self.by_id.get(call_id)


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
