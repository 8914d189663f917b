"""``api_mode="responses"``."""

import pytest
from models.wire import HELLO, call, events, refusal, served, tools

from qitos.core.errors import ContextOverflowError
from qitos.core.message import image_part
from support.http import completion

THOUGHT = {"type": "reasoning", "id": "rs_1", "summary": [], "encrypted_content": "sealed"}
CALL = {"type": "function_call", "call_id": "c1", "name": "util_ping", "arguments": "{}"}
SAID = {
    "type": "message",
    "phase": "commentary",
    "content": [{"type": "output_text", "text": "Hi"}],
}
BODY = {
    "status": "completed",
    "error": None,
    "output": [THOUGHT, SAID, CALL | {"id": "fc_1"}],
    "usage": {
        "input_tokens": 10,
        "output_tokens": 5,
        "input_tokens_details": {"cached_tokens": 4},
        "output_tokens_details": {"reasoning_tokens": 3},
    },
}
STREAM = events(
    {"type": "response.output_text.delta", "delta": "Hi"},
    *({"type": "response.output_item.done", "item": item} for item in BODY["output"]),
    {"type": "response.completed", "response": BODY | {"output": []}},
    done=False,
)


def as_message(reply):
    said = {"role": "assistant", "content": reply.text, "tool_calls": reply.tool_calls}
    return said | reply.extra


@pytest.mark.parametrize("answer", [BODY, STREAM], ids=["whole", "streamed"])
def test_a_reply_goes_back_with_its_reasoning(answer):
    result = {"role": "tool", "tool_call_id": "c1", "content": "pong"}
    with served(answer, api_mode="responses", stream=answer is STREAM) as (llm, server):
        reply = llm.generate(HELLO, tools=tools("util.ping"))
        llm.generate([*HELLO, as_message(reply), result], tools=tools("util.ping"))
    assert (reply.text, reply.tool_calls) == ("Hi", [call("util.ping")])
    assert reply.usage == {
        "prompt_tokens": 10,
        "completion_tokens": 5,
        "total_tokens": 15,
        "cached_tokens": 4,
        "reasoning_tokens": 3,
    }
    assert server.requests[1].path == "/v1/responses"
    assert server.sent[1]["input"] == [
        *HELLO,
        THOUGHT,
        {"type": "message", "role": "assistant", "content": "Hi", "phase": "commentary"},
        CALL,
        {"type": "function_call_output", "call_id": "c1", "output": "pong"},
    ]


def test_every_field_has_the_shape_that_the_sdk_declares():
    from openai.types.responses.response_create_params import ResponseCreateParamsNonStreaming
    from pydantic import TypeAdapter

    content = [{"type": "text", "text": "See"}, image_part(b"png")]
    options = {
        "tools": tools("t"),
        "tool_choice": {"type": "function", "function": {"name": "t"}},
        "response_format": {"type": "json_schema", "json_schema": {"name": "r", "schema": {}}},
    }
    with served(BODY, model="gpt-5.6", api_mode="responses", reasoning_effort="low") as (
        llm,
        server,
    ):
        llm([{"role": "user", "content": content}], **options)
    (request,) = server.sent
    adapter = TypeAdapter(ResponseCreateParamsNonStreaming)  # lists are checked as they are read
    checked = adapter.validate_python(request)
    assert checked | {"tools": list(checked["tools"]), "input": None} == request | {"input": None}
    assert (request["store"], request["max_output_tokens"]) == (False, 16384)
    assert [part["type"] for part in request["input"][0]["content"]] == [
        "input_text",
        "input_image",
    ]


def test_an_incomplete_reply_was_cut_off():
    cut = BODY | {"status": "incomplete", "incomplete_details": {"reason": "max_output_tokens"}}
    with served(cut, api_mode="responses") as (llm, _):
        assert llm.generate(HELLO).finish_reason == "length"


def test_refusals_are_handled_as_on_the_other_api():
    failed = {"type": "response.failed", "response": {"error": {"code": "context_length_exceeded"}}}
    replies = refusal("Not with this model.", param="include"), BODY, events(failed)
    with served(*replies, api_mode="responses") as (llm, server):
        llm(HELLO)
        with pytest.raises(ContextOverflowError):
            llm(HELLO, stream=True)
    assert ["include" in request for request in server.sent] == [True, False, False]


def test_a_conversation_can_move_to_the_other_api():
    with served(BODY, api_mode="responses") as (llm, _):
        past = as_message(llm.generate(HELLO))
    with served(completion("ok")) as (llm, server):
        llm([past])
    assert set(server.sent[0]["messages"][0]) == {"role", "content", "tool_calls"}
