"""OpenAI's Responses API. Nothing is stored on the server, so a run can be resumed or forked."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any

from qitos.core.effects import stream_text
from qitos.core.message import content_text
from qitos.core.model import ModelResponse
from qitos.models.dialect import REASONING_ITEMS, Json
from qitos.models.failures import raise_reported_error

_CHANNELS = {
    "response.output_text.delta": "content",
    "response.reasoning_text.delta": "reasoning",
    "response.reasoning_summary_text.delta": "reasoning",
}
_ENDINGS = ("response.completed", "response.incomplete", "response.failed")


class Responses:
    path = "/responses"
    messages_key = "input"

    def fields(self, fields: Json) -> Json:
        fields = {"store": False, "include": ["reasoning.encrypted_content"], **fields}
        for name in ("max_tokens", "max_completion_tokens"):
            if name in fields:
                fields["max_output_tokens"] = fields.pop(name)
        if "reasoning_effort" in fields:
            effort = fields.pop("reasoning_effort")
            fields["reasoning"] = {**fields.get("reasoning", {}), "effort": effort}
        if "response_format" in fields:
            shape = _flatten(fields.pop("response_format"))
            fields["text"] = {**fields.get("text", {}), "format": shape}
        if isinstance(fields.get("tool_choice"), dict):
            fields["tool_choice"] = _flatten(fields["tool_choice"])
        return fields

    def tool(self, tool: Json) -> Json:
        # Strict is the default here, and would make every optional argument required.
        return {"strict": False, **_flatten(tool)} if "function" in tool else tool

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
        if not (text := content_text(content)) and not items:
            return [_said("")]  # reasoning that nothing follows is refused
        phase = {"phase": message["phase"]} if "phase" in message else {}
        said = [_said(text) | phase] if text else []
        return [*message.get(REASONING_ITEMS, ()), *said, *items]

    def read(self, body: Json) -> ModelResponse:
        output: dict[str, list[Json]] = {"message": [], "function_call": [], "reasoning": []}
        for item in body["output"] or ():
            output.setdefault(item["type"], []).append(item)
        parts = [part for item in output["message"] for part in item.get("content") or ()]
        calls = [_read_call(item) for item in output["function_call"]]
        phase = output["message"][-1].get("phase") if output["message"] else None
        extra: Json = {"phase": phase} if phase else {}
        # An item with neither content is a reference to storage, which is off.
        if kept := [
            i for i in output["reasoning"] if i.get("encrypted_content") or i.get("content")
        ]:
            extra[REASONING_ITEMS] = [
                {key: value for key, value in item.items() if key != "status"} for item in kept
            ]
        return ModelResponse(
            "".join(part.get("text") or part.get("refusal") or "" for part in parts),
            raw=body,
            usage=body.get("usage"),
            finish_reason=_cut_off_reason(body) or ("tool_calls" if calls else "stop"),
            tool_calls=calls or None,
            model_name=body.get("model"),
            extra=extra,
        )

    def collect(self, events: Iterable[Json | None]) -> Json | None:
        body, items = None, []
        for event in filter(None, events):
            if event.get("type") in _CHANNELS:
                stream_text(event["delta"], _CHANNELS[event["type"]])
            elif event.get("type") == "response.output_item.done":
                items.append(event["item"])
            elif event.get("type") in _ENDINGS:
                raise_reported_error("The server", event["response"])
                body = {**event["response"], "output": items or event["response"].get("output")}
        return body


def _said(text: str) -> Json:
    return {"type": "message", "role": "assistant", "content": text}  # llama.cpp needs the type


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
    function = {"name": str(item.get("name") or ""), "arguments": item.get("arguments") or "{}"}
    return {"id": item.get("call_id") or None, "type": "function", "function": function}


def _cut_off_reason(body: Json) -> str | None:
    if body.get("status") != "incomplete":
        return None
    reason = (body.get("incomplete_details") or {}).get("reason")
    return "content_filter" if reason == "content_filter" else "length"
