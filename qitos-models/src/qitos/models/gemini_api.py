"""Google's generateContent API."""

from __future__ import annotations

import json
import mimetypes
from collections.abc import Iterable, Mapping
from typing import Any, ClassVar
from urllib.parse import quote

from qitos.models import schemas
from qitos.models.dialect import OUTPUT_LIMITS, Json, as_call
from qitos.models.endings import strict_ending
from qitos.models.layout import CALL, CHARS, as_extra, pieces
from qitos.models.style import GEMINI_PARTS, UNSIGNED
from qitos.models.turns import Called, TurnDialect, inline_image, parts_of, reports_error
from qitos.models.usage import read_usage
from qitos.sdk import ModelResponse, as_text, content_text, is_image_part, stream_text

_SIGNATURE = "thoughtSignature"
_CONFIG = {
    **dict.fromkeys(OUTPUT_LIMITS, "maxOutputTokens"),
    "temperature": "temperature",
    "top_p": "topP",
    "top_k": "topK",
    "seed": "seed",
    "n": "candidateCount",
    "stop": "stopSequences",
    "frequency_penalty": "frequencyPenalty",
    "presence_penalty": "presencePenalty",
    "logprobs": "responseLogprobs",
    "top_logprobs": "logprobs",
    "thinking": "thinkingConfig",
}
_MODES = {"auto": "AUTO", "none": "NONE", "required": "ANY"}
_TEXT_ONLY = {"text", "thought"}


class GenerateContent(TurnDialect):
    messages_key = "contents"
    listing_path = "/models?pageSize=1000"
    lacks = ("parallel_tool_calls", "logit_bias")
    names_start_with_letter = True
    spellings: ClassVar[Mapping[str, tuple[str, ...]]] = {
        **dict.fromkeys(OUTPUT_LIMITS, ("max_output_tokens",)),
        "stop": ("stop_sequences",),
        "logprobs": ("response_logprobs",),
        "top_logprobs": ("logprobs",),
        "thinking": ("thinking_budget", "include_thoughts", "thinking_config"),
        "reasoning_effort": ("thinking_level", "thinking level"),
        "response_format": (
            "response_mime_type",
            "response_json_schema",
            "response mime type",
            "JSON mode",
        ),
    }
    # Results get a turn to themselves, which must have as many parts as there were calls.
    turn_of: ClassVar[Mapping[str, str]] = {"assistant": "model", "tool": "results"}
    openings: ClassVar[Mapping[str, bytes]] = {
        "user": b'{"role":"user","parts":[',
        "results": b'{"role":"user","parts":[',
        "model": b'{"role":"model","parts":[',
    }

    def path(self, fields: Json) -> str:
        name = fields["model"] if "/" in fields["model"] else f"models/{fields['model']}"
        method = "streamGenerateContent?alt=sse" if fields.get("stream") else "generateContent"
        return f"/{quote(name)}:{method}"

    def fields(self, fields: Json) -> Json:
        # Token ids come with the log probabilities, unasked.
        sent = {k: v for k, v in fields.items() if k not in ("model", "stream", "return_token_ids")}
        config = {theirs: sent.pop(ours) for ours, theirs in _CONFIG.items() if ours in sent}
        if isinstance(config.get("stopSequences"), str):
            config["stopSequences"] = [config["stopSequences"]]
        if effort := sent.pop("reasoning_effort", None):
            level = {"thinkingBudget": 0} if effort == "none" else {"thinkingLevel": effort.upper()}
            config["thinkingConfig"] = config.get("thinkingConfig", {}) | level
        if "response_format" in sent and (schema := schemas.schema_of(sent.pop("response_format"))):
            config["responseMimeType"] = "application/json"
            config["responseJsonSchema"] = schemas.GEMINI.fit(schema)
        if choice := sent.pop("tool_choice", None):
            sent["toolConfig"] = {"functionCallingConfig": _calling_config(choice)}
        return sent | {"generationConfig": config | sent.get("generationConfig", {})}

    def tools(self, tools: list[Json]) -> list[Json]:
        declared = [_declaration(tool["function"]) for tool in tools if "function" in tool]
        others = [tool for tool in tools if "function" not in tool]
        return [{"functionDeclarations": declared}, *others] if declared else others

    def system(self, text: str, fields: Json) -> Json:
        return {"systemInstruction": {"parts": [{"text": text}]}}

    def user(self, content: Any) -> list[Json]:
        return [_part(part) for part in parts_of(content)]

    def assistant(self, message: Json) -> tuple[list[Json], list[Called]]:
        parts: list[Json] = []
        calls: list[Called] = []
        for own, filling in pieces(message, GEMINI_PARTS):
            if filling is None:
                parts.append(own)
            elif isinstance(filling, dict):
                name, given = filling["function"]["name"], own.get("functionCall", {})
                call = {**given, "name": name, "args": json.loads(filling["function"]["arguments"])}
                signed = {} if calls else {_SIGNATURE: _borrowed_signature(filling)}
                parts.append({**signed, **own, "functionCall": call})
                calls.append(Called(given.get("id"), name))
            elif filling or own:
                parts.append({"text": filling, **own})
        return parts, calls

    def result(self, content: Any, call: Called) -> Json:
        response = {"error" if reports_error(content) else "output": content_text(content)}
        result: Json = {"name": call.name, "response": response}
        if images := [_part(part) for part in parts_of(content) if is_image_part(part)]:
            result["parts"] = images
        return {"functionResponse": result | ({"id": call.id} if call.id else {})}

    def read(self, body: Json) -> ModelResponse:
        if blocked := (body.get("promptFeedback") or {}).get("blockReason"):
            return ModelResponse(raw=body, finish_reason=f"content_filter: {blocked}")
        if body.keys().isdisjoint(("candidates", "usageMetadata")):
            raise LookupError("candidates")
        candidate = (body.get("candidates") or [{}])[0]
        texts, calls, layout = [], [], []
        for part in (candidate.get("content") or {}).get("parts") or ():
            own = dict(part)
            if call := own.pop("functionCall", None):
                calls.append(as_call(call.get("id"), call["name"], as_text(call.get("args") or {})))
                own |= {CALL: True} | ({"functionCall": {"id": call["id"]}} if "id" in call else {})
            elif "text" in own and not own.get("thought"):
                texts.append(own.pop("text"))
                own[CHARS] = len(texts[-1])
            layout.append(own)
        reason, detail = candidate.get("finishReason"), candidate.get("finishMessage")
        whole = "tool_calls" if calls else "stop"
        return ModelResponse(
            "".join(texts),
            raw=body,
            usage=_usage(body.get("usageMetadata")),
            finish_reason=whole if reason == "STOP" else strict_ending(reason, detail),
            tool_calls=calls or None,
            model_name=body.get("modelVersion"),
            extra=as_extra(GEMINI_PARTS, layout),
            logprobs=_logprobs(candidate.get("logprobsResult") or {}) or None,
        )

    def collect(self, events: Iterable[Json | None]) -> Json | None:
        body: Json = {}
        candidate: Json = {}
        parts: list[Json] = []
        logprobs: Json = {"chosenCandidates": [], "topCandidates": []}
        for event in filter(None, events):
            body |= event
            for piece in event.get("candidates") or ():
                if piece.get("index"):  # only the first of several candidates is used
                    continue
                candidate |= piece
                for part in (piece.get("content") or {}).get("parts") or ():
                    _add_part(parts, part)
                for key, tokens in logprobs.items():
                    tokens.extend((piece.get("logprobsResult") or {}).get(key, ()))
        if not (candidate.get("finishReason") or body.get("promptFeedback", {}).get("blockReason")):
            return None
        candidate |= {"content": {"role": "model", "parts": parts}, "logprobsResult": logprobs}
        return body | {"candidates": [candidate]}

    def listed(self, body: Json) -> list[Json]:
        return [
            {**row, "id": row["name"].removeprefix("models/")} for row in body.get("models") or ()
        ]


def _add_part(parts: list[Json], part: Json) -> None:
    """Join the pieces of one text. A part with a signature stays as it came."""
    if part.get("text"):
        stream_text(part["text"], "reasoning" if part.get("thought") else "content")
    is_plain = "text" in part and part.keys() <= _TEXT_ONLY
    if is_plain and parts and {**parts[-1], "text": ""} == {**part, "text": ""}:
        parts[-1]["text"] += part["text"]
    elif part.get("text") or not is_plain:
        parts.append(part)


def _borrowed_signature(call: Json) -> str:
    """What the first call of a turn is signed with, if this API did not sign it."""
    from_compatible_api = (call.get("extra_content") or {}).get("google") or {}
    return str(from_compatible_api.get("thought_signature") or UNSIGNED)


def _calling_config(choice: Any) -> Json:
    if isinstance(choice, str):
        return {"mode": _MODES.get(choice, choice)}
    return {"mode": "ANY", "allowedFunctionNames": [choice["function"]["name"]]}


def _declaration(function: Json) -> Json:
    declared = {key: function[key] for key in ("name", "description") if function.get(key)}
    schema = {"type": "object", **(function.get("parameters") or {})}
    return declared | {"parametersJsonSchema": schemas.GEMINI.fit(schema)}


def _part(part: Json) -> Json:
    if not is_image_part(part):
        return {"text": part["text"]} if part.get("type") == "text" else part
    url = part["image_url"]["url"]
    if inline := inline_image(url):
        return {"inlineData": {"mimeType": inline[0], "data": inline[1]}}
    media_type = mimetypes.guess_type(url)[0]
    return {"fileData": {"fileUri": url} | ({"mimeType": media_type} if media_type else {})}


def _usage(reported: Any) -> Json:
    """The reply's count leaves out its thinking, and the prompt's what built-in tools found."""
    if not (usage := read_usage(reported)):
        return usage
    prompt = usage.get("prompt_tokens", 0) + reported.get("toolUsePromptTokenCount", 0)
    completion = usage.get("completion_tokens", 0) + usage.get("reasoning_tokens", 0)
    return usage | {"prompt_tokens": prompt, "completion_tokens": completion}


def _logprobs(result: Json) -> list[Json]:
    def token(found: Json) -> Json:  # the server leaves out a field that is zero
        named = {"token": found.get("token", ""), "logprob": found.get("logProbability", 0.0)}
        return named | ({"id": found["tokenId"]} if "tokenId" in found else {})

    rivals = [top.get("candidates", ()) for top in result.get("topCandidates", ())]
    return [
        token(chosen) | {"top_logprobs": list(map(token, rivals[at])) if rivals else []}
        for at, chosen in enumerate(result.get("chosenCandidates", ()))
    ]
