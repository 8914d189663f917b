"""Loopback servers that enforce what Anthropic and Google document, checked by their SDKs' types.

A ``brain`` is a function from the results so far to ``(text, calls)``. Both servers think before
they speak, and sign their thinking.
"""

import base64
import functools
import hashlib
import itertools
import json
import re
from collections.abc import Iterator
from contextlib import contextmanager

from models.wire import events
from pydantic import TypeAdapter

from qitos.models import AnthropicModel, GeminiModel
from support.http import Reply, serve

BINDING_BETA = "thinking-binding-controls-2026-08-01"
UNSIGNED = "skip_thought_signature_validator"


class Refused(Exception):
    pass


def demand(condition, complaint):
    if not condition:
        raise Refused(complaint)


def sign(*data):
    return base64.b64encode(hashlib.sha384(json.dumps(data).encode()).digest()).decode()


def halves(text):
    return text[: len(text) // 2], text[len(text) // 2 :]


adapter = functools.cache(TypeAdapter)


def conforms(kind, data):
    def exhaust(value):  # pydantic checks an Iterable only as it is read
        if isinstance(value, dict | list | Iterator):
            for item in value.values() if isinstance(value, dict) else value:
                exhaust(item)

    exhaust(adapter(kind).validate_python(data, extra="forbid"))


class Maker:
    def __init__(self, brain):
        self.brain, self.sent, self.refusals, self.serials = brain, [], [], itertools.count()

    @classmethod
    @contextmanager
    def serving(cls, brain, **options):
        maker = cls(brain)
        with serve(maker.answer) as server:
            maker.url, maker.requests = server.url, server.requests
            maker.model = functools.partial(
                cls.backend, base_url=server.url, **{"model": cls.name, "max_retries": 0} | options
            )
            yield maker.model(), maker

    def answer(self, request):
        if request.method == "GET":
            return self.listing()
        self.sent.append(request.json)
        try:
            return self.reply(request, request.json)
        except (Refused, ValueError) as complaint:
            self.refusals.append(str(complaint))
            return Reply(self.error(str(complaint)), 400)


class Anthropic(Maker):
    backend, name = AnthropicModel, "claude-sonnet-5-5"
    dropped = 0

    def listing(self):
        return {"data": [{"id": self.name, "max_input_tokens": 1_000_000}]}

    def error(self, message):
        return {"type": "error", "error": {"type": "invalid_request_error", "message": message}}

    def reply(self, request, body):
        from anthropic import types

        demand(request.path == "/v1/messages", "no such route")
        demand(request.headers["anthropic-version"] == "2026-10-21", "anthropic-version: unknown")
        self.check_types(request, body)
        self.check_turns(body["messages"])
        self.check_signatures(body)
        message = self.message(body)
        conforms(types.Message, message)
        if not body.get("stream"):
            return message
        for event in (stream := list(self.stream(message))):
            conforms(types.RawMessageStreamEvent, event)
        return events(stream[0], {"type": "ping"}, *stream[1:], done=False)

    def check_types(self, request, body):
        from anthropic.types import MessageCreateParams
        from anthropic.types.beta import BetaThinkingConfigParam

        for name in ("temperature", "top_p", "top_k"):
            demand(name not in body, f"{name}: Extra inputs are not permitted")
        if "block_binding" in body.get("thinking", {}):
            betas = request.headers.get("anthropic-beta", "").split(",")
            demand(BINDING_BETA in betas, "thinking.block_binding: Extra inputs are not permitted")
            conforms(BetaThinkingConfigParam, body["thinking"])
            body = {**body, "thinking": {"type": "adaptive"}}
        conforms(MessageCreateParams, body)
        demand(json.dumps(body).count('"cache_control"') <= 4, "too many cache marks")
        for tool in body.get("tools", ()):
            demand(re.fullmatch(r"[\w-]{1,64}", tool["name"]), "tools.0.name: does not match")

    def check_turns(self, messages):
        waiting, seen = [], set()
        demand(messages[-1]["role"] == "user", "This model does not support a prefill.")
        for message in messages:
            blocks = message["content"]
            demand(blocks, "messages: content must not be empty")
            demand(all(b.get("text", "x").strip() for b in blocks), "messages: blank text")
            results = [b["tool_use_id"] for b in blocks if b["type"] == "tool_result"]
            first = [b.get("tool_use_id") for b in blocks[: len(waiting)]]
            demand(first == results == waiting, "`tool_result` blocks must come immediately after")
            waiting = [b["id"] for b in blocks if b["type"] == "tool_use"]
            for call_id in waiting:
                demand(re.fullmatch(r"[\w-]+", call_id), "messages: an id does not match")
                demand(call_id not in seen, "messages: `tool_use` ids must be unique")
                seen.add(call_id)

    def prefix(self, body, length):
        return [body.get("system"), body.get("tools"), body["messages"][:length]]

    def check_signatures(self, body):
        binding = body.get("thinking", {}).get("block_binding", {})
        for index, message in enumerate(body["messages"]):
            for place, block in enumerate(message["content"]):
                if block["type"] == "thinking":
                    where = f"messages.{index}.content.0: Invalid `signature` in `thinking` block."
                    own, _, bound = block["signature"].partition(" ")
                    demand(place == 0 and own == sign(block["thinking"]), where)
                    if bound != sign(self.prefix(body, index)):
                        advice = "The block is bound to a different conversation."
                        behavior = binding.get("prefix_mismatch_behavior")
                        demand(behavior == "drop_block", f"{where} {advice}")
                        self.dropped += 1

    def message(self, body):
        blocks = [block for message in body["messages"] for block in message["content"]]
        text, calls = self.brain([b.get("content") for b in blocks if b["type"] == "tool_result"])
        thought = f"Thought {next(self.serials)}. " * 8
        signature = f"{sign(thought)} {sign(self.prefix(body, None))}"
        content = [{"type": "thinking", "thinking": thought, "signature": signature}]
        content += [{"type": "text", "text": text}] if text else []
        for name, args in calls:
            call_id = f"toolu_{id(self)}_{next(self.serials)}"
            content.append({"type": "tool_use", "id": call_id, "name": name, "input": args})
        usage = {"input_tokens": 10, "cache_read_input_tokens": len(json.dumps(body)) // 4}
        return {
            **{"id": "msg_1", "type": "message", "role": "assistant", "model": body["model"]},
            "content": content,
            "stop_reason": "tool_use" if calls else "end_turn",
            "usage": usage | {"cache_creation_input_tokens": 20, "output_tokens": 50},
        }

    def stream(self, message):
        opening = {"content": [], "stop_reason": None}
        opening["usage"] = message["usage"] | {"output_tokens": 1}
        yield {"type": "message_start", "message": message | opening}
        for index, block in enumerate(message["content"]):
            if block["type"] == "tool_use":
                start, text = block | {"input": {}}, json.dumps(block["input"])
                deltas = [("input_json", "partial_json", piece) for piece in halves(text)]
            else:
                keys = [key for key in block if key != "type"]
                start = block | dict.fromkeys(keys, "")
                deltas = [(block["type"], keys[0], piece) for piece in halves(block[keys[0]])]
                deltas += [(key, key, block[key]) for key in keys[1:]]
            yield {"type": "content_block_start", "index": index, "content_block": start}
            for kind, key, piece in deltas:
                delta = {"type": f"{kind}_delta", key: piece}
                yield {"type": "content_block_delta", "index": index, "delta": delta}
            yield {"type": "content_block_stop", "index": index}
        ending = {"stop_reason": message["stop_reason"]}
        usage = {"output_tokens": 50, "input_tokens": None}
        yield {"type": "message_delta", "delta": ending, "usage": usage}
        yield {"type": "message_stop"}

    def thoughts_in(self, body):
        return sum(b["type"] == "thinking" for m in body["messages"] for b in m["content"])


class Gemini(Maker):
    backend, name = GeminiModel, "gemini-3.8-flash"

    def listing(self):
        return {"models": [{"name": f"models/{self.name}", "inputTokenLimit": 1_000_000}]}

    def error(self, message):
        return {"error": {"code": 400, "message": message, "status": "INVALID_ARGUMENT"}}

    def reply(self, request, body):
        from google.genai import types

        route = r"/v1beta/models/[\w.-]+:(generateContent|streamGenerateContent\?alt=sse)"
        demand(re.fullmatch(route, request.path), "no such route")
        kinds = {
            "contents": list[types.Content],
            "systemInstruction": types.Content,
            "tools": list[types.Tool],
            "toolConfig": types.ToolConfig,
            "generationConfig": types.GenerationConfig,
        }
        for name, value in body.items():
            demand(name in kinds, f'Invalid JSON payload received. Unknown name "{name}"')
            adapter(kinds[name]).validate_json(json.dumps(value), by_name=False)
        for declared in (body.get("tools") or [{}])[0].get("functionDeclarations", ()):
            demand(re.fullmatch(r"[A-Za-z_][\w.:-]*", declared["name"]), "Invalid function name.")
        self.check_turns(body["contents"])
        chunks = self.chunks(body, "stream" in request.path)
        for chunk in chunks:
            types.GenerateContentResponse.model_validate_json(json.dumps(chunk))
        return events(*chunks, done=False) if "stream" in request.path else chunks[0]

    def check_turns(self, contents):
        waiting, role = [], None
        for turn in contents:
            parts = turn["parts"]
            demand(parts, "contents.parts must not be empty.")
            results = [part["functionResponse"] for part in parts if "functionResponse" in part]
            is_alone = not results or (len(results) == len(parts) and turn["role"] == "user")
            is_paired = [(result["name"], result.get("id")) for result in results] == waiting
            demand(is_alone and is_paired, "Check the number of function response parts.")
            calls = [part for part in parts if "functionCall" in part]
            waiting = [(c["functionCall"]["name"], c["functionCall"].get("id")) for c in calls]
            if calls:
                demand(role == "user", "A function call turn must come after a user turn.")
                given = calls[0].get("thoughtSignature")
                demand(given, "Function call is missing a thought_signature in functionCall parts.")
                expected = sign(self.url, calls[0]["functionCall"]["name"])
                demand(given in (expected, UNSIGNED), "Corrupted thought signature.")
            role = turn["role"]
        demand(role == "user" and not waiting, "The last turn must be the user's.")

    def chunks(self, body, is_stream):
        parts = [part for turn in body["contents"] for part in turn["parts"]]
        results = [p["functionResponse"]["response"] for p in parts if "functionResponse" in p]
        text, calls = self.brain([r.get("output", r.get("error")) for r in results])
        split = halves if is_stream else lambda whole: [whole]
        thought = f"Thought {next(self.serials)}. " * 8
        parts = [{"text": piece, "thought": True} for piece in split(thought)]
        parts += [{"text": piece} for piece in split(text) if text]
        called = [{"functionCall": {"name": name, "args": args}} for name, args in calls]
        parts += called or [{"text": ""}]
        signed = (called or parts[-1:])[0]
        signed["thoughtSignature"] = sign(self.url, calls[0][0] if calls else None)
        groups = [[part] for part in parts] if is_stream else [parts]
        chunks = [{"candidates": [{"content": {"role": "model", "parts": g}}]} for g in groups]
        chunks[-1]["candidates"][0]["finishReason"] = "STOP"
        prompt = len(json.dumps(body)) // 4
        chunks[-1]["usageMetadata"] = {
            "promptTokenCount": prompt + 30,
            "cachedContentTokenCount": prompt,
            "candidatesTokenCount": 20,
            "thoughtsTokenCount": 30,
            "totalTokenCount": prompt + 80,
        }
        return chunks

    def thoughts_in(self, body):
        parts = [part for turn in body["contents"] for part in turn["parts"]]
        return sum(part.get("thoughtSignature", UNSIGNED) != UNSIGNED for part in parts)
