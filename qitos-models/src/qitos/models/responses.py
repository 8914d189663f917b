"""OpenAI's Responses API. Nothing is stored on the server, so a run can be resumed or forked."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any, ClassVar

from qitos.models import schemas
from qitos.models.dialect import OUTPUT_LIMITS, Json, as_call
from qitos.models.endings import LENGTH, PAUSED
from qitos.models.failures import raise_reported_error
from qitos.models.items import ItemDialect
from qitos.models.style import REASONING_ITEMS
from qitos.models.usage import read_usage
from qitos.sdk import ModelResponse, content_text, stream_text

_CHANNELS = {
    "response.output_text.delta": "content",
    "response.reasoning_text.delta": "reasoning",
    "response.reasoning_summary_text.delta": "reasoning",
}
_ENDINGS = ("response.completed", "response.incomplete", "response.failed")
_COMMENTARY = "commentary"


class Responses(ItemDialect):
    messages_key = "input"
    essential = ("model", "store")  # without `store`, OpenAI would keep the conversation
    spellings: ClassVar[Mapping[str, tuple[str, ...]]] = {
        **dict.fromkeys(OUTPUT_LIMITS, ("max_output_tokens",)),
        "reasoning_effort": ("reasoning.effort", "reasoning"),
        "response_format": ("text.format", "text.format.schema", "text.format.type"),
        "logprobs": ("include[1]", "message.output_text.logprobs"),
    }

    def path(self, fields: Json) -> str:
        return "/responses"

    def defaults(self, fields: Json) -> Json:
        return {"store": False, "include": ["reasoning.encrypted_content"]}

    def fields(self, fields: Json) -> Json:
        fields = dict(fields)
        for name in ("max_tokens", "max_completion_tokens"):
            if name in fields:
                fields["max_output_tokens"] = fields.pop(name)
        if "reasoning_effort" in fields:
            effort = fields.pop("reasoning_effort")
            fields["reasoning"] = {**fields.get("reasoning", {}), "effort": effort}
        if "response_format" in fields:
            shape = _flatten(schemas.for_openai(fields.pop("response_format")))
            fields["text"] = {**fields.get("text", {}), "format": shape}
        if fields.pop("logprobs", False):
            fields["include"] = [*fields.get("include", ()), "message.output_text.logprobs"]
        if isinstance(fields.get("tool_choice"), dict):
            fields["tool_choice"] = _flatten(fields["tool_choice"])
        return fields

    def tools(self, tools: list[Json]) -> list[Json]:
        # Strict is the default here, and would make every optional argument required.
        return [{"strict": False, **_flatten(t)} if "function" in t else t for t in tools]

    def items(self, message: Mapping[str, Any]) -> list[Mapping[str, Any]]:
        role, content = message.get("role"), message.get("content")
        if role == "tool":
            call_id = message.get("tool_call_id")
            return [{"type": "function_call_output", "call_id": call_id, "output": _input(content)}]
        if role != "assistant":
            return [{"role": role, "content": _input(content)}]
        items: list[Mapping[str, Any]] = [
            {"type": "function_call", "call_id": call.get("id"), **call["function"]}
            for call in message.get("tool_calls") or ()
        ]
        before = list(message.get(REASONING_ITEMS, ()))
        if not (text := content_text(content)) and not items:
            while before and before[-1]["type"] == "reasoning":  # refused if nothing follows it
                before.pop()
            return before or [_said("")]
        return [*before, *([_said(text, message.get("phase"))] if text else []), *items]

    def read(self, body: Json) -> ModelResponse:
        output = body["output"] or []
        calls = [_read_call(item) for item in output if item["type"] == "function_call"]
        said = [item for item in output if item["type"] == "message"]
        answer = [item for item in said if item.get("phase") != _COMMENTARY]
        whole = "tool_calls" if calls else PAUSED if said and not answer else "stop"
        if calls and not answer:
            answer = said[-1:]  # a note on the calls, which nobody takes for an answer
        extra: Json = {"phase": answer[-1]["phase"]} if answer and answer[-1].get("phase") else {}
        if before := [kept for item in output if item not in answer and (kept := _kept(item))]:
            extra[REASONING_ITEMS] = before
        tokens = [t for item in answer for p in _parts(item) for t in p.get("logprobs") or ()]
        return ModelResponse(
            "".join(map(_text, answer)),
            raw=body,
            usage=read_usage(body.get("usage")),
            finish_reason=_why_unfinished(body) or whole,
            tool_calls=calls or None,
            model_name=body.get("model"),
            extra=extra,
            logprobs=[dict(token) for token in tokens] or None,
        )

    def collect(self, events: Iterable[Json | None]) -> Json | None:
        body, items, is_commentary = None, [], False
        for event in filter(None, events):
            if event.get("type") in _CHANNELS:
                channel = "reasoning" if is_commentary else _CHANNELS[event["type"]]
                stream_text(event["delta"], channel)
            elif event.get("type") == "response.output_item.added":
                is_commentary = event["item"].get("phase") == _COMMENTARY
            elif event.get("type") == "response.output_item.done":
                items.append(event["item"])
            elif event.get("type") in _ENDINGS:
                raise_reported_error("The server", event["response"])
                body = {**event["response"], "output": items or event["response"].get("output")}
        return body


def _parts(item: Json) -> list[Json]:
    return item.get("content") or []


def _text(item: Json) -> str:
    return "".join(part.get("text") or part.get("refusal") or "" for part in _parts(item))


def _kept(item: Json) -> Json | None:
    """An item that is no part of the answer, as it goes back."""
    if item["type"] == "message":
        return _said(_text(item), item.get("phase"))
    # Reasoning with neither content is a reference to storage, which is off.
    if item["type"] == "reasoning" and (item.get("encrypted_content") or item.get("content")):
        return {key: value for key, value in item.items() if key != "status"}
    return None


def _said(text: str, phase: str | None = None) -> Json:
    message = {"type": "message", "role": "assistant", "content": text}  # llama.cpp needs the type
    return message | ({"phase": phase} if phase else {})


def _flatten(typed: Json) -> Json:
    """``{"type": "x", "x": {...}}`` as ``{"type": "x", ...}``."""
    kind = typed.get("type", "function")
    return {"type": kind, **typed[kind]} if kind in typed else typed


def _input(content: Any) -> Any:
    return [_input_part(part) for part in content] if isinstance(content, list) else content or ""


def _input_part(part: Json) -> Json:
    if part.get("type") == "image_url":
        image = part["image_url"]
        detail = image.get("detail", "auto")
        return {"type": "input_image", "image_url": image["url"], "detail": detail}
    return {"type": "input_text", "text": part["text"]} if part.get("type") == "text" else part


def _read_call(item: Json) -> Json:
    return as_call(item.get("call_id"), item.get("name"), item.get("arguments") or "{}")


def _why_unfinished(body: Json) -> str | None:
    if (status := body.get("status")) != "incomplete":
        return None if status in (None, "completed") else f"error: {status}"
    reason = (body.get("incomplete_details") or {}).get("reason")
    return "content_filter" if reason == "content_filter" else LENGTH
