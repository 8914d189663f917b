"""Reading what servers send: whole replies, streams and usage."""

import json
import warnings

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from models.wire import HELLO, USAGE, call, calling, delta, events, refusal, served, tools

from qitos.core.errors import ContextOverflowError, ModelError, ModelFormatError
from qitos.models import LMStudioModel
from support.http import Reply, completion

LONG = [{"role": "user", "content": "A long story. " * 2000}]


def reply_to(answer, messages=HELLO, **options):
    with served(answer, max_retries=0, **options) as (llm, _):
        return llm.generate(messages)


def piece(name=None, arguments=None, **rest):
    return delta(tool_calls=[{"function": {"name": name, "arguments": arguments}, **rest}])


@pytest.mark.parametrize(
    ("received", "expected"),
    [
        (call("t", id=""), call("t", id=None)),
        ({"function": {"name": "t"}}, call("t", id=None)),
        (call("t", ""), call("t")),
        (call("t", {"a": "é"}), call("t", '{"a": "é"}')),
        (call("t", '{"a": "cut'), call("t", '{"a": "cut')),
        (call("t", id="functions.t:0", index=0), call("t", id="functions.t:0")),
        (call("t", extra_content={"sig": "x"}), call("t", extra_content={"sig": "x"})),
    ],
)
def test_calls_come_out_in_one_shape(received, expected):
    assert reply_to(calling(received, finish_reason="stop")).tool_calls == [expected]


def test_the_old_function_call_field():
    answer = completion(function_call={"name": "t", "arguments": "{}"})
    assert reply_to(answer).tool_calls == [call("t", id=None)]


def test_other_fields_of_the_message_are_kept():
    kept = {"reasoning": "Hm.", "reasoning_details": [{"text": "Hm."}]}
    reply = reply_to(completion([{"type": "text", "text": "Hi"}], refusal=None, audio=[], **kept))
    assert (reply.text, reply.extra) == ("Hi", kept)


def test_a_refusal_is_the_text_and_a_filtered_reply_is_an_error():
    assert reply_to(completion(refusal="I cannot.")).text == "I cannot."
    with pytest.raises(ModelError, match="content filter"):
        reply_to(completion(finish_reason="content_filter"))


A, B = '{"a": 1}', '{"b": {"c": 2}}'


@pytest.mark.parametrize(
    ("pieces", "ids"),
    [
        ([piece("f", A, id="x"), piece("g", B[:6], id="y"), piece(None, B[6:])], "xy"),
        ([piece("f", A, id="x", index=0), piece("g", B, id="y", index=0)], "xy"),
        ([piece("f", "", id="x", index=1), piece(None, A, index=1), piece("g", B, id="y")], "xy"),
        ([piece("f", A, id="x", index=0), piece("g", B, id="x", index=1)], "xx"),
        ([piece("f", A, id="", index=0), piece("g", B, id="", index=0)], [None, None]),
        (
            [
                piece("f", A[:3], id="x", index=0),
                piece("g", B[:6], id="y", index=1),
                piece(None, A[3:], index=0),
                piece("g", B[6:], id="y", index=1),
            ],
            "xy",
        ),
        (
            [
                piece("f", "", id="x", index=0),
                piece("", A, id="fresh", index=0),
                piece("g", B, id="y", index=1),
            ],
            "xy",
        ),
    ],
    ids=["no-index", "stuck", "from-1", "same-id", "no-id", "interleaved", "id-per-chunk"],
)
def test_streamed_calls_are_told_apart(pieces, ids):
    reply = reply_to(events(*pieces, delta("tool_calls")), stream=True)
    assert reply.tool_calls == [call("f", A, ids[0]), call("g", B, ids[1])]


def test_two_streamed_calls_to_one_tool_with_neither_id_nor_index():
    reply = reply_to(events(piece("f", A), piece("f", B), delta("stop")), stream=True)
    assert reply.tool_calls == [call("f", A, None), call("f", B, None)]


def test_a_name_repeated_on_the_last_chunk_is_not_a_second_call():
    pieces = [piece("f", part, index=0) for part in (A[:3], A[3:], "")]
    assert reply_to(events(*pieces), stream=True).tool_calls == [call("f", A, None)]


def test_a_call_sent_again_whole_is_not_a_second_call():
    pieces = [piece("f", part, index=0, id="x") for part in (A[:3], A[3:], A)]
    assert reply_to(events(*pieces), stream=True).tool_calls == [call("f", A, "x")]


def test_a_stream_with_azures_empty_chunks_and_usage_at_the_end():
    answer = events(
        {"choices": [], "prompt_filter_results": []},
        delta(role="assistant", reasoning="H", reasoning_details=[{"index": 0, "text": "H"}]),
        delta(reasoning="m", reasoning_details=[{"index": 0, "text": "m", "signature": "s"}]),
        delta(content="No"),
        delta("length", content="on"),
        {"choices": [{"index": 0, "finish_reason": None, "content_filter_results": {}}]},
        {"choices": [], "usage": USAGE},
    )
    with served(answer, stream=True) as (llm, server):
        reply = llm.generate(HELLO)
    assert server.sent[0]["stream_options"] == {"include_usage": True}
    assert (reply.text, reply.finish_reason, reply.usage) == ("Noon", "length", USAGE)
    details = [{"index": 0, "text": "Hm", "signature": "s"}]
    assert reply.extra == {"reasoning": "Hm", "reasoning_details": details}


def test_a_stream_cut_at_every_byte_with_comments_and_no_content_type():
    chunk = json.dumps(delta("stop", content="潮\u2028🌊"), ensure_ascii=False)
    data = f": alive\r\n\r\nevent: x\r\ndata:{chunk}\r\n\r\ndata: [DONE]".encode()
    answer = Reply(bytes([byte]) for byte in data)
    assert reply_to(answer, stream=True).text == "潮\u2028🌊"


def test_a_server_that_ignores_the_stream_field():
    assert reply_to(completion("whole"), stream=True).text == "whole"


def test_an_error_inside_a_stream_is_typed_like_any_other():
    error = {"error": {"message": "the request exceeds the available context size", "code": 500}}
    with pytest.raises(ContextOverflowError):
        reply_to(events(delta(content="a"), error), stream=True)


def test_a_stream_that_breaks_after_its_last_word_only_loses_its_usage():
    answer = events(delta("stop", content="Noon."), done=False)
    broken = Reply(iter([answer.body.encode(), b'data: {"us']), headers={"Content-Length": 999})
    reply = reply_to(broken, stream=True)
    assert (reply.text, reply.usage["estimated"]) == ("Noon.", True)


def test_a_stream_is_over_at_done_even_if_the_server_stays_on_the_line():
    answer = Reply(events(delta(content="Noon.")).body, headers={"Content-Length": 999})
    assert reply_to(answer, stream=True).text == "Noon."


def test_half_a_stream_is_never_a_reply():
    with pytest.raises(ModelError, match="ended its stream early"):
        reply_to(events(piece("f", A, id="x"), done=False), stream=True)


def test_a_stream_that_ollama_just_ends_turns_out_to_be_a_format_error():
    replies = events(delta(content=""), done=False), refusal("error parsing tool call: x", 500)
    with served(*replies, stream=True) as (llm, server), pytest.raises(ModelFormatError):
        llm(HELLO, tools=tools("t"))
    assert ["stream" in request for request in server.sent] == [True, False]


def test_cached_and_reasoning_tokens_and_their_cost():
    details = {
        "prompt_tokens_details": {"cached_tokens": 800, "cache_write_tokens": 5},
        "completion_tokens_details": {"reasoning_tokens": 60, "audio_tokens": None},
    }
    prices = {"input_price": 2, "cached_price": 0.5, "output_price": 10}
    assert reply_to(completion("x", usage=USAGE | details), **prices).usage == USAGE | {
        "cached_tokens": 800,
        "cache_write_tokens": 5,
        "reasoning_tokens": 60,
        "cost": pytest.approx((200 * 2 + 800 * 0.5 + 100 * 10) / 1e6),
    }


def test_thinking_that_is_counted_in_the_total_alone_is_paid_for():
    answer = completion("x", usage=USAGE | {"total_tokens": 2000})
    assert reply_to(answer, input_price=0, output_price=1).usage["cost"] == pytest.approx(0.001)


def test_unknown_cost_is_not_zero():
    assert reply_to(completion("x", usage=USAGE)).usage.get("cost") is None


@pytest.mark.parametrize("usage", [None, {"prompt_tokens": 0}, {"prompt_tokens": "many"}, [1]])
def test_missing_usage_is_estimated_labelled_and_priced(usage):
    reply = reply_to(completion("x" * 400, usage=usage), LONG, input_price=1, output_price=1)
    assert reply.usage["estimated"] is True
    assert (reply.usage["prompt_tokens"] // 100, reply.usage["completion_tokens"]) == (70, 100)
    assert reply.usage["cost"] == pytest.approx(reply.usage["total_tokens"] / 1e6)


@pytest.mark.parametrize(("counted", "length"), [(2050, 20_000), (4096, 20_000)])
def test_silent_truncation_draws_one_warning(counted, length):
    messages = [{"role": "user", "content": "x" * length}]
    with served(completion("x", usage={"prompt_tokens": counted})) as (llm, _):
        with pytest.warns(UserWarning, match="OLLAMA_CONTEXT_LENGTH") as caught:
            llm(messages)
            llm(messages)
        assert len(caught) == 1


def test_images_and_dropped_reasoning_do_not_look_like_truncation():
    image = {"type": "image_url", "image_url": {"url": "data:image/png;base64," + "A" * 99_000}}
    thought = {"role": "assistant", "content": "x", "reasoning_content": "Hm. " * 9000}
    with warnings.catch_warnings():
        warnings.simplefilter("error", UserWarning)
        reply = reply_to(
            completion("x", usage=USAGE), [{"role": "user", "content": [image]}, thought]
        )
    assert reply.usage == USAGE


def test_a_limit_spent_on_thinking_draws_a_warning():
    with pytest.warns(UserWarning, match="Raise max_tokens"):
        reply = reply_to(completion(reasoning_content="Hm", finish_reason="length"))
    assert (reply.text, reply.finish_reason) == ("", "length")


def test_lm_studios_empty_reply_is_an_overflow():
    uncounted = completion("", usage={"prompt_tokens": 0, "completion_tokens": 0})
    with pytest.raises(ContextOverflowError):
        reply_to(completion(""), cls=LMStudioModel)
    with pytest.raises(ContextOverflowError):
        reply_to(uncounted, LONG)
    assert reply_to(uncounted).text == reply_to(completion("", usage=USAGE)).text == ""


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        ("<html>Welcome</html>", "ends in /v1"),
        ('{"choices": [{"mess', "did not send JSON"),
        ("[" * 100_000, "did not send JSON"),
        ([1], "not an object"),
        ({"id": "x"}, "unknown shape"),
        ({"choices": []}, "empty reply"),
        ({"base_resp": {"status_code": 1008, "status_msg": "balance"}}, "no credit"),
        (completion("half", finish_reason="error"), "part of the way"),
    ],
    ids=range(8),
)
def test_a_success_that_is_not_one(body, cause):
    with pytest.raises(ModelError, match=cause):
        reply_to(body)


def test_an_endless_reply_is_refused():
    with pytest.raises(ModelError, match="more than 64 MB"):
        reply_to(Reply(iter(lambda: b" " * 2**20, None)))


KEYS = """choices message delta content tool_calls function name arguments id index usage error code
    finish_reason reasoning reasoning_details text type output status base_resp status_code"""
JSON = st.recursive(
    st.none() | st.booleans() | st.integers(-1, 3) | st.sampled_from(["", "x", "text", "length"]),
    lambda inner: (
        st.lists(inner, max_size=2)
        | st.dictionaries(st.sampled_from(KEYS.split()), inner, max_size=4)
    ),
    max_leaves=8,
)
BODIES = st.one_of(
    JSON,
    JSON.map(lambda x: {"error": x}),
    JSON.map(lambda x: {"choices": [{"message": x, "delta": x}]}),
    JSON.map(lambda x: {"choices": [{k: {"tool_calls": [x]} for k in ("message", "delta")}]}),
)


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_any_json_gives_a_reply_or_a_model_error():
    answers = []
    with served(lambda _: answers.pop(), max_retries=0) as (llm, _):

        @settings(max_examples=300)
        @given(BODIES, st.sampled_from(["whole", "stream", "refused"]))
        def check(body, way):
            whole = Reply(json.dumps(body), 400 if way == "refused" else 200)
            answers.append(events(body) if way == "stream" else whole)
            try:
                reply = llm.generate(HELLO)
            except ModelError as error:
                assert str(error)
            else:
                assert isinstance(reply.text, str)
                assert all(type(c["function"]["arguments"]) is str for c in reply.tool_calls or ())

        check()
