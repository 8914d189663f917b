"""Single calls on the native backends: fields, schemas, endings and refusals."""

import copy
import json
import pickle
from typing import Literal

import jsonschema
import pytest
from models.makers import UNSIGNED, Anthropic, Gemini
from models.wire import HELLO, NOW, call, events, refusal, run, served, tide_tool, tools
from pydantic import BaseModel, Field

from qitos.core.errors import ConfigError, ContextOverflowError, ModelError, ModelFormatError
from qitos.core.message import Message
from qitos.models import AnthropicModel, GeminiModel, ModelFactory
from support.http import Reply, completion

both = pytest.mark.parametrize("maker", [Anthropic, Gemini])
TEXT = {"type": "text", "text": "Half"}
USE = {"type": "tool_use", "id": "toolu_1", "name": "tide", "input": {"port": "Brest"}}
CALL = {"functionCall": {"name": "tide", "args": {"port": "Brest"}}}


def claude(*content, stop="end_turn", **rest):
    usage = {"input_tokens": 10, "output_tokens": 5}
    return {"content": list(content), "stop_reason": stop, "usage": usage, **rest}


def gemini(*parts, stop="STOP", **rest):
    return {"candidates": [{"content": {"parts": list(parts)}, "finishReason": stop, **rest}]}


FINE = {AnthropicModel: claude(TEXT | {"text": "ok"}), GeminiModel: gemini({"text": "ok"})}


def sent_to(maker, messages=HELLO, call_options=None, **options):
    with maker.serving(lambda _: ("ok", []), **options) as (llm, server):
        assert llm(messages, **(call_options or {})) == "ok"
    assert not server.refusals
    return server.sent[0]


def as_message(reply):
    return {
        "role": "assistant",
        "content": reply.text,
        "tool_calls": reply.tool_calls,
    } | reply.extra


def test_the_default_request_to_anthropic_caches_and_has_no_temperature():
    mark = {"cache_control": {"type": "ephemeral"}}
    assert sent_to(Anthropic, [{"role": "system", "content": "B"}, *HELLO], system_prompt="A") == {
        "model": "claude-sonnet-5-5",
        "max_tokens": 16384,
        **mark,
        "system": [{"type": "text", "text": "A\n\nB", **mark}],
        "messages": [{"role": "user", "content": [{"type": "text", "text": "Hello"}]}],
    }
    assert "cache_control" not in json.dumps(
        sent_to(Anthropic, system_prompt="A", prompt_cache=False)
    )
    assert sent_to(Anthropic, prompt_cache="1h")["cache_control"]["ttl"] == "1h"


CALL_OPTIONS = {
    "tools": tools("a.b"),
    "tool_choice": {"type": "function", "function": {"name": "a.b"}},
    "stop": "END",
}


def test_options_in_anthropics_spelling():
    options = {"thinking": 20_000, "reasoning_effort": "high"}
    sent = sent_to(Anthropic, HELLO, CALL_OPTIONS | {"parallel_tool_calls": False}, **options)
    assert sent["thinking"] == {"type": "enabled", "budget_tokens": 20_000}
    assert (sent["max_tokens"], sent["stream"]) == (36_384, True)
    assert (sent["output_config"], sent["stop_sequences"]) == ({"effort": "high"}, ["END"])
    assert sent["tool_choice"] == {"type": "tool", "name": "a_b", "disable_parallel_tool_use": True}
    assert sent_to(Anthropic, max_tokens=None)["max_tokens"] == 16384


def test_options_in_geminis_spelling():
    extra = {"top_k": 5, "generationConfig": {"mediaResolution": "MEDIA_RESOLUTION_LOW"}}
    options = {"thinking": True, "reasoning_effort": "low", "seed": 0, "temperature": 0}
    sent = sent_to(Gemini, HELLO, CALL_OPTIONS, extra_body=extra, max_tokens=None, **options)
    assert sent["generationConfig"] == {
        **{"temperature": 0, "topK": 5, "seed": 0, "stopSequences": ["END"]},
        "thinkingConfig": {"includeThoughts": True, "thinkingLevel": "LOW"},
        "mediaResolution": "MEDIA_RESOLUTION_LOW",
    }
    assert sent["toolConfig"]["functionCallingConfig"]["allowedFunctionNames"] == ["a_b"]


def test_what_anthropic_lacks_or_refuses_is_left_out_with_a_warning():
    with (
        Anthropic.serving(lambda _: ("ok", []), seed=1, temperature=0) as (llm, server),
        pytest.warns(UserWarning) as warned,
    ):
        assert llm(HELLO) == llm(HELLO) == "ok"
    assert [w.message.args[0].split()[3] for w in warned] == ["seed", "temperature"]
    assert (len(server.refusals), llm.profile.seed) == (1, None)


@pytest.mark.parametrize(
    "options", [{"thinking": 100}, {"thinking": 4096, "max_tokens": 2000}, {"prompt_cache": "2h"}]
)
def test_a_bad_option_is_named(options):
    with pytest.raises(ConfigError, match=next(iter(options))):
        AnthropicModel(**options)


@pytest.mark.parametrize(("cls", "name"), [(AnthropicModel, "ANTHROPIC"), (GeminiModel, "GEMINI")])
def test_the_maker_is_not_asked_without_a_key(cls, name):
    with pytest.raises(ConfigError, match=f"{name}_API_KEY"):
        _ = cls().address


@both
def test_a_ragged_conversation_becomes_legal_turns(maker):
    def calls(*ids):
        return {"role": "assistant", "content": " ", "tool_calls": [call("t", "", i) for i in ids]}

    def results(*ids):
        return [{"role": "tool", "tool_call_id": i, "content": ""} for i in ids]

    messages = [*HELLO, *HELLO, {"role": "assistant", "content": None}, calls("a", "b:1")]
    messages += [*results("a", "b:1"), {"role": "system", "content": "Hurry."}, calls("a")]
    messages = [Message(m) for m in (*messages, *results("a"))]
    before = copy.deepcopy(messages)
    with maker.serving(lambda _: ("ok", [])) as (llm, server):
        for model in (llm, pickle.loads(pickle.dumps(llm))):
            for length in (1, 6, 9, 7, 9):
                model(messages[:length])
        llm(before)
    assert not server.refusals and messages == before
    assert server.sent[2] == server.sent[4] == server.sent[-1]


def test_a_result_without_its_call_is_explained():
    with (
        served(FINE[GeminiModel], cls=GeminiModel) as (llm, _),
        pytest.raises(ConfigError, match="must follow the message with its call"),
    ):
        llm([*HELLO, {"role": "tool", "tool_call_id": "x", "content": "1"}])


def test_anthropics_blocks_go_back_in_their_order():
    blocks = [
        {"type": "redacted_thinking", "data": "sealed"},
        TEXT,
        USE,
        {"type": "thinking", "thinking": "", "signature": "s"},
        TEXT | {"text": " more"},
        USE | {"id": "toolu_2"},
    ]
    with served(claude(*blocks, stop="tool_use"), cls=AnthropicModel) as (llm, server):
        reply = llm.generate(HELLO)
        llm([*HELLO, as_message(reply)])
        llm([*HELLO, as_message(reply) | {"content": "Cut", "tool_calls": None}])
    assert reply.text == "Half more" and "Half" not in json.dumps(reply.extra)
    assert server.sent[1]["messages"][1]["content"] == blocks
    assert server.sent[2]["messages"][1]["content"] == [
        blocks[0],
        blocks[3],
        TEXT | {"text": "Cut"},
    ]


def test_geminis_parts_and_ids_go_back_as_they_came():
    named = {"functionCall": CALL["functionCall"] | {"id": "g/1"}, "thoughtSignature": "c2ln"}
    parts = [{"text": "Hm.", "thought": True}, {"text": "Look."}, named, CALL]
    with served(gemini(*parts), cls=GeminiModel) as (llm, server):
        reply = llm.generate(HELLO)
        reply.tool_calls[1]["id"] = "made-up"
        results = [{"role": "tool", "tool_call_id": i, "content": "1"} for i in ("g/1", "made-up")]
        llm([*HELLO, as_message(reply), *results])
    _, said, answered = server.sent[1]["contents"]
    assert said["parts"] == parts
    assert [part["functionResponse"].get("id") for part in answered["parts"]] == ["g/1", None]


@pytest.mark.parametrize("signature", ["c2ln", None])
def test_a_call_from_another_api_is_signed_as_gemini_allows(signature):
    extra = {"extra_content": {"google": {"thought_signature": signature}}} if signature else {}
    with served(FINE[GeminiModel], cls=GeminiModel) as (llm, server):
        llm([*HELLO, {"role": "assistant", "tool_calls": [call("t", **extra)]}])
    assert server.sent[0]["contents"][1]["parts"][0]["thoughtSignature"] == (signature or UNSIGNED)


def test_a_paused_turn_goes_on():
    search = {"type": "server_tool_use", "id": "s1", "name": "web_search", "input": {}}
    replies = claude(search, stop="pause_turn"), claude(TEXT)
    with served(*replies, cls=AnthropicModel) as (llm, server):
        reply = llm.generate(HELLO)
    assert server.sent[1]["messages"][1] == {"role": "assistant", "content": [search]}
    assert (reply.text, reply.finish_reason, reply.usage["total_tokens"]) == ("Half", "stop", 30)


UNFINISHED = [
    (claude(TEXT, USE, stop="refusal", stop_details={"category": "cyber"}), "filter.*cyber"),
    (claude(TEXT, USE, stop="model_context_window_exceeded"), ContextOverflowError),
    (claude(TEXT, USE, stop="schema_enforcement_failed"), ModelFormatError),
    (claude(TEXT, USE, stop="unheard_of"), "part of the way.*unheard_of"),
    (claude(TEXT, USE, stop=None), "part of the way"),
    (gemini({"text": "Half"}, CALL, stop="RECITATION"), "filter.*RECITATION"),
    (gemini({"text": "Half"}, CALL, stop="SPII"), "filter"),
    (gemini({"text": "Half"}, CALL, stop="MALFORMED_FUNCTION_CALL"), ModelFormatError),
    (gemini({"text": "Half"}, CALL, stop="OTHER"), "part of the way"),
    (gemini({"text": "Half"}, CALL, stop=None), "part of the way"),
    ({"promptFeedback": {"blockReason": "PROHIBITED_CONTENT"}}, "filter.*PROHIBITED"),
]


@pytest.mark.parametrize(("answer", "outcome"), UNFINISHED)
def test_an_unfinished_reply_is_an_error(answer, outcome):
    cls = AnthropicModel if "content" in answer else GeminiModel
    kind, words = (ModelError, outcome) if isinstance(outcome, str) else (outcome, None)
    with served(answer, cls=cls, max_retries=0) as (llm, _), pytest.raises(kind, match=words):
        llm(HELLO)


@pytest.mark.parametrize(
    ("cls", "cut"),
    [
        (AnthropicModel, claude({"type": "thinking", "thinking": "Hm"}, USE, stop="max_tokens")),
        (GeminiModel, gemini(CALL, stop="MAX_TOKENS")),
        (GeminiModel, gemini(CALL, stop="CONTINUATION")),
    ],
)
def test_the_calls_of_a_cut_off_reply_neither_run_nor_go_back(cls, cut):
    seen = []
    with served(cut, FINE[cls], cls=cls, max_tokens=500) as (llm, server):
        assert run(llm, tide_tool(seen)).final_result == "ok"
    sent = json.dumps(server.sent[1])
    assert not seen and "cut off" in sent and "Brest" not in sent and "Hm" not in sent


OVERLOADED = {"type": "error", "error": {"type": "overloaded_error", "message": "Overloaded"}}
START = {"type": "message_start", "message": claude(stop=None)}


@pytest.mark.parametrize(
    ("cls", "failure"),
    [
        (AnthropicModel, Reply(OVERLOADED, 529, NOW)),
        (AnthropicModel, events(START, OVERLOADED, done=False)),
        (AnthropicModel, events(START, done=False)),
        (GeminiModel, events(gemini({"text": "Half"}, stop=None), done=False)),
    ],
)
def test_an_outage_is_retried(cls, failure):
    with served(failure, FINE[cls], cls=cls, stream=True) as (llm, server):
        assert (llm(HELLO), len(server.sent)) == ("ok", 2)


@pytest.mark.parametrize(
    ("options", "words", "field", "value"),
    [
        ({"max_tokens": 9000}, "max_tokens: 9000 > 8192, the maximum", "max_tokens", 8192),
        (
            {"thinking": True, "max_tokens": 8000},
            "adaptive thinking is not supported on this model",
            "thinking",
            {"type": "enabled", "budget_tokens": 4000},
        ),
        (
            {"thinking": 2000},
            '"thinking.type.enabled" is not supported for this model.',
            "thinking",
            {"type": "adaptive"},
        ),
        ({}, "cache_control: Extra inputs are not permitted", "cache_control", None),
        (
            {"reasoning_effort": "low"},
            "It does not support the effort parameter.",
            "output_config",
            None,
        ),
    ],
)
@pytest.mark.filterwarnings("ignore::UserWarning")
def test_a_refusal_by_anthropic_is_followed(options, words, field, value):
    with served(refusal(words), FINE[AnthropicModel], cls=AnthropicModel, **options) as (
        llm,
        server,
    ):
        assert llm(HELLO) == "ok"
    assert server.sent[1].get(field) == value


@pytest.mark.parametrize(
    ("answer", "advice"),
    [
        (refusal("max_tokens: must be greater than 1"), "Change max_tokens"),
        (refusal("model: m", 404, type="not_found_error"), "QITOS_MODEL"),
    ],
)
def test_a_refusal_that_cannot_be_followed_names_the_setting(answer, advice):
    with served(answer, cls=AnthropicModel) as (llm, _), pytest.raises(ModelError, match=advice):
        llm(HELLO)


class Line(BaseModel):
    kind: Literal["goods"]
    title: str = Field(min_length=2)
    count: int = Field(1, ge=1)


class Invoice(BaseModel):
    first: Line = Field(description="The first line.")
    rest: list[Line] | None = None


def asking_for(schema, **more):
    return {"response_format": {"type": "json_schema", "json_schema": {"schema": schema, **more}}}


def schema_sent(api, schema):
    if api is Anthropic:
        return sent_to(api, HELLO, asking_for(schema))["output_config"]["format"]["schema"]
    if api is Gemini:
        return sent_to(api, HELLO, asking_for(schema))["generationConfig"]["responseJsonSchema"]
    with served(completion("ok")) as (llm, server):
        llm(HELLO, **asking_for(schema, strict=True, name="Page[Invoice]"))
    assert server.sent[0]["response_format"]["json_schema"]["name"] == "Page_Invoice_"
    return server.sent[0]["response_format"]["json_schema"]["schema"]


@pytest.mark.parametrize("api", [Anthropic, Gemini, "openai"])
def test_one_response_format_fits_each_api(api):
    schema = schema_sent(api, Invoice.model_json_schema())
    line, check = schema["$defs"]["Line"], jsonschema.Draft202012Validator(schema).is_valid
    assert line["properties"]["kind"]["enum"] == ["goods"] and '"const"' not in json.dumps(schema)
    assert line["properties"]["title"]["description"] == '{"minLength":2}'
    assert schema["properties"]["first"] == {"$ref": "#/$defs/Line"}
    assert ("minimum" in line["properties"]["count"]) == (api is not Anthropic)
    assert ("rest" in schema["required"]) == (api == "openai")
    good = {"first": {"kind": "goods", "title": "Rope", "count": 2}, "rest": None}
    assert check(good) and not check(good | {"first": {}})
    assert check(good | {"other": 1}) == (api is Gemini)


@pytest.mark.parametrize("api", [Anthropic, Gemini, "openai"])
@pytest.mark.parametrize("inner", [{"additionalProperties": {"type": "integer"}}, {}])
def test_a_mapping_is_never_closed_into_an_empty_object(api, inner):
    schema = {"type": "object", "properties": {"counts": {"type": "object", **inner}}}
    assert schema_sent(api, schema) == schema


def test_a_schema_that_gemini_refuses_beside_tools_still_goes_without_them():
    def answer(request):
        if "tools" in request and "responseMimeType" in request["generationConfig"]:
            return refusal(
                "Function calling with a response mime type: 'application/json' is unsupported"
            )
        return FINE[GeminiModel]

    options = asking_for(Invoice.model_json_schema())
    with served(answer, cls=GeminiModel, model="gemini-2.5-flash") as (llm, server):
        with pytest.warns(UserWarning, match="not constrained"):
            llm(HELLO, tools=tools("t"), **options)
        llm(HELLO, **options)
    assert "responseJsonSchema" in server.sent[-1]["generationConfig"]


@pytest.mark.parametrize(
    ("backend", "model", "support"),
    [
        ("anthropic", "claude-opus-5-6", "with_tools"),
        ("anthropic", "claude-3-5-haiku-latest", None),
        ("openai-compatible", "claude-opus-5-6", None),
        ("gemini", "gemini-3.8-flash", "with_tools"),
        ("gemini", "gemini-2.5-pro", "alone"),
        ("openai", "gpt-6-sol", "with_tools"),
        ("openai", "gpt-4", None),
        ("openai-compatible", "deepseek-chat", None),
        ("vllm", "deepseek-chat", "alone"),
        ("openai-compatible", "smol", "alone"),
    ],
)
def test_the_profile_says_when_a_schema_is_enforced(backend, model, support):
    assert ModelFactory.create(backend, model=model).profile.structured_output == support


@pytest.mark.parametrize(
    ("maker", "fields"),
    [
        (Anthropic, {"messages": [{"role": "user", "content": [TEXT | {"colour": 1}]}]}),
        (Anthropic, {"tools": [{"name": "t", "parameters": {}}]}),
        (Gemini, {"contents": [{"role": "user", "parts": [{"image": "x"}]}]}),
        (Gemini, {"generationConfig": {"max_tokens": 1}}),
    ],
)
def test_the_test_servers_refuse_what_the_sdk_types_do(maker, fields):
    with maker.serving(lambda _: ("ok", [])) as (llm, server):
        llm(HELLO)
        request = server.requests[0]
        request.body = json.dumps(request.json | fields).encode()
        assert server.answer(request).status == 400
    assert "validation error" in server.refusals[0]
