"""Anthropic's Messages API."""

from __future__ import annotations

import json
from collections.abc import Iterable, Mapping
from typing import Any, ClassVar

from qitos.models import schemas
from qitos.models.dialect import OUTPUT_LIMITS, Json, as_call, limit_name
from qitos.models.endings import LENGTH, PAUSED, strict_ending
from qitos.models.layout import CALL, CHARS, as_extra, pieces
from qitos.models.style import ANTHROPIC_BLOCKS
from qitos.models.turns import Called, TurnDialect, inline_image, parts_of, reports_error
from qitos.models.usage import read_usage
from qitos.sdk import ModelResponse, as_text, is_image_part, stream_text

VERSION = "2026-10-21"
_BINDING_BETA = "thinking-binding-controls-2026-08-01"
_LIMIT_IN_PLACE_OF_NONE = 16_384
_WHOLE = {"end_turn": "stop", "stop_sequence": "stop", "tool_use": "tool_calls", PAUSED: PAUSED}
_CHOICES = {"auto": "auto", "none": "none", "required": "any"}
_DELTAS = {
    "text_delta": ("text", "content"),
    "thinking_delta": ("thinking", "reasoning"),
    "signature_delta": ("signature", None),
    "input_json_delta": ("partial_json", None),
}


class AnthropicMessages(TurnDialect):
    messages_key = "messages"
    listing_path = "/models?limit=1000"
    essential = ("model", *OUTPUT_LIMITS)
    lacks = (
        *("seed", "frequency_penalty", "presence_penalty", "logit_bias"),
        *("logprobs", "top_logprobs", "return_token_ids"),
    )
    spellings: ClassVar[Mapping[str, tuple[str, ...]]] = {
        "max_completion_tokens": ("max_tokens",),
        "stop": ("stop_sequences",),
        "reasoning_effort": ("output_config.effort", "effort"),
        "response_format": ("output_config.format", "output_format", "structured_outputs"),
        "prefix_mismatch_behavior": (
            *(f"thinking{kind}.block_binding" for kind in ("", ".adaptive", ".enabled")),
            "anthropic-beta",
        ),
    }
    turn_of: ClassVar[Mapping[str, str]] = {"assistant": "assistant"}
    openings: ClassVar[Mapping[str, bytes]] = {
        "user": b'{"role":"user","content":[',
        "assistant": b'{"role":"assistant","content":[',
    }

    def path(self, fields: Json) -> str:
        return "/messages"

    def headers(self, fields: Json) -> Mapping[str, str]:
        return {"anthropic-beta": _BINDING_BETA} if "prefix_mismatch_behavior" in fields else {}

    def defaults(self, fields: Json) -> Json:
        return {} if limit_name(fields) else {"max_tokens": _LIMIT_IN_PLACE_OF_NONE}

    def fields(self, fields: Json) -> Json:
        sent = dict(fields)
        sent["max_tokens"] = sent.pop(limit_name(sent) or "max_tokens")
        if stop := sent.pop("stop", None):
            sent["stop_sequences"] = [stop] if isinstance(stop, str) else stop
        if output := _output_config(sent):
            sent["output_config"] = output
        if choice := _tool_choice(sent):
            sent["tool_choice"] = choice
        behavior = sent.pop("prefix_mismatch_behavior", None)
        thinking = sent.get("thinking", {"type": "adaptive"})
        if behavior and thinking.get("type") in ("adaptive", "enabled"):
            sent["thinking"] = {**thinking, "block_binding": {"prefix_mismatch_behavior": behavior}}
        return sent

    def tools(self, tools: list[Json]) -> list[Json]:
        return [_tool(tool["function"]) if "function" in tool else tool for tool in tools]

    def system(self, text: str, fields: Json) -> Json:
        # The request's own mark moves with the conversation. This one outlives a compaction.
        mark = {"cache_control": fields["cache_control"]} if "cache_control" in fields else {}
        return {"system": [{"type": "text", "text": text, **mark}]}

    def user(self, content: Any) -> list[Json]:
        return [_image(part) if is_image_part(part) else part for part in parts_of(content)]

    def assistant(self, message: Json) -> tuple[list[Json], list[Called]]:
        blocks, calls = [], []
        for own, filling in pieces(message, ANTHROPIC_BLOCKS):
            if filling is None:
                blocks.append(own)
            elif isinstance(filling, dict):
                calls.append(call := Called(filling["id"], filling["function"]["name"]))
                use = {**call._asdict(), "input": json.loads(filling["function"]["arguments"])}
                blocks.append({"type": "tool_use", **use, **own})
            elif filling.strip():
                blocks.append({"type": "text", "text": filling, **own})
        return blocks, calls

    def result(self, content: Any, call: Called) -> Json:
        result: Json = {"type": "tool_result", "tool_use_id": call.id}
        if blocks := self.user(content):
            result["content"] = content if isinstance(content, str) else blocks
        return result | ({"is_error": True} if reports_error(content) else {})

    def read(self, body: Json) -> ModelResponse:
        stopped, details = body.get("stop_reason"), body.get("stop_details") or {}
        detail = details.get("explanation") or details.get("category")
        reason = _WHOLE.get(stopped or "") or strict_ending(stopped, detail)
        texts, calls, layout = [], [], []
        for block in body["content"]:
            own = {key: value for key, value in block.items() if value is not None}
            if own["type"] == "text":
                texts.append(own.pop("text"))
                layout.append({CHARS: len(texts[-1]), **_untyped(own)})
            elif own["type"] == "tool_use":
                arguments = as_text(own.pop("input", {}))
                calls.append(as_call(own.pop("id", None), own.pop("name"), arguments))
                layout.append({CALL: True, **_untyped(own)})
            elif reason != LENGTH or own.get("signature") or own["type"] == "redacted_thinking":
                layout.append(own)  # any other piece of a cut-off reply would be refused
        return ModelResponse(
            "".join(texts),
            raw=body,
            usage=_usage(body.get("usage")),
            finish_reason=reason,
            tool_calls=calls or None,
            model_name=body.get("model"),
            extra=as_extra(ANTHROPIC_BLOCKS, layout),
        )

    def collect(self, events: Iterable[Json | None]) -> Json | None:
        body: Json = {"usage": {}}
        blocks: dict[int, _StreamedBlock] = {}
        has_ended = False
        for event in filter(None, events):
            match event.get("type"):
                case "message_start":
                    body |= event["message"]
                case "content_block_start":
                    blocks[event["index"]] = _StreamedBlock(event["content_block"])
                case "content_block_delta":
                    blocks[event["index"]].add(event["delta"])
                case "message_delta":
                    counts = {k: v for k, v in (event.get("usage") or {}).items() if v is not None}
                    body |= {**event["delta"], "usage": body["usage"] | counts}
                case "message_stop":
                    has_ended = True
        return body | {"content": [b.whole() for b in blocks.values()]} if has_ended else None


class _StreamedBlock:
    def __init__(self, start: Json) -> None:
        self.block = start
        self.texts: dict[str, list[str]] = {}

    def add(self, delta: Json) -> None:
        if delta["type"] == "citations_delta":
            self.block["citations"] = [*(self.block.get("citations") or ()), delta["citation"]]
        elif delta["type"] in _DELTAS:
            key, channel = _DELTAS[delta["type"]]
            self.texts.setdefault(key, [self.block.get(key) or ""]).append(delta[key])
            if channel:
                stream_text(delta[key], channel)

    def whole(self) -> Json:
        block = self.block | {key: "".join(texts) for key, texts in self.texts.items()}
        if arguments := block.pop("partial_json", "").strip():
            try:
                block["input"] = json.loads(arguments)
            except (ValueError, RecursionError):
                block["input"] = arguments  # as it is, so that the run refuses the call
        return block


def _untyped(block: Json) -> Json:
    return {key: value for key, value in block.items() if key != "type"}


def _output_config(fields: Json) -> Json:
    config = dict(fields.pop("output_config", {}))
    if "reasoning_effort" in fields:
        config["effort"] = fields.pop("reasoning_effort")
    if "response_format" in fields and (schema := schemas.schema_of(fields.pop("response_format"))):
        # One that cannot be closed goes as it is, for the server to take or refuse.
        schema = schemas.ANTHROPIC.fit(schema) or schema
        config["format"] = {"type": "json_schema", "schema": schema}
    return config


def _tool_choice(fields: Json) -> Json:
    choice, is_serial = fields.pop("tool_choice", {}), not fields.pop("parallel_tool_calls", True)
    if isinstance(choice, str):
        choice = {"type": _CHOICES.get(choice, choice)}
    elif "function" in choice:
        choice = {"type": "tool", "name": choice["function"]["name"]}
    if is_serial and choice.get("type") != "none":
        return {"type": "auto", **choice, "disable_parallel_tool_use": True}
    return dict(choice)


def _tool(function: Json) -> Json:
    schema = {"type": "object", **(function.get("parameters") or {})}
    tool = {key: function[key] for key in ("name", "description") if function.get(key)}
    if function.get("strict") and (closed := schemas.ANTHROPIC.fit(schema)):
        return {**tool, "input_schema": closed, "strict": True}
    return {**tool, "input_schema": schema}


def _image(part: Json) -> Json:
    url = part["image_url"]["url"]
    if inline := inline_image(url):
        source = {"type": "base64", "media_type": inline[0], "data": inline[1]}
        return {"type": "image", "source": source}
    return {"type": "image", "source": {"type": "url", "url": url}}


def _usage(reported: Any) -> Json:
    """``input_tokens`` leaves out what was read from the cache or written to it."""
    usage = read_usage(reported)
    parts = ("prompt_tokens", "cached_tokens", "cache_write_tokens")
    return usage | {"prompt_tokens": sum(usage.get(part, 0) for part in parts)}
