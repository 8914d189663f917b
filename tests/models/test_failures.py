"""Refusals: what is adjusted, what is retried, and which error is raised."""

import socket
import threading
import time
from email.utils import formatdate

import pytest
from models.wire import HELLO, NOW, call, delta, events, refusal, served, tools

from qitos.core.errors import ContextOverflowError, ModelError, ModelFormatError, ToolsRefusedError
from qitos.models import OpenAICompatibleModel
from support.http import Reply, completion

OK = completion("ok")


def error_from(answer, **call_options):
    """The error that ``answer`` ends in, and how many requests were made."""
    with served(answer) as (llm, server), pytest.raises(ModelError) as error:
        llm(HELLO, **call_options)
    return error.value, len(server.sent)


def like_gpt_5(request):
    if "max_tokens" in request:
        advice = "Unsupported parameter: 'max_tokens'. Use 'max_completion_tokens' instead."
        return refusal(advice, param="max_tokens", code="unsupported_parameter")
    if request.get("temperature", 1) != 1:
        return refusal("Only 1 is supported.", param="temperature", code="unsupported_value")
    if "stop" in request:
        return refusal("Not with this model.", param="stop", code="unsupported_parameter")
    return OK


def test_refused_fields_are_adjusted_once_and_remembered():
    with served(like_gpt_5) as (llm, server):
        assert llm(HELLO, stop=["x"]) == llm(HELLO, stop=["x"]) == "ok"
        assert len(server.sent) == 5
        assert server.sent[-1] == {"model": "m", "max_completion_tokens": 2048, "messages": HELLO}
        llm(HELLO, temperature=1)
    assert server.sent[-1]["temperature"] == 1


@pytest.mark.parametrize(
    ("field", "answer"),
    [
        ("temperature", refusal("invalid temperature: only 1 is allowed for this model")),
        ("top_k", refusal("Unrecognized request argument supplied: top_k")),
        ("stop", refusal("Argument not supported on this model: stop")),
        ("seed", Reply([{"error": {"message": 'Unknown name "seed": Cannot find field.'}}], 400)),
        ("seed", Reply({"detail": [{"loc": ["body", "seed"], "msg": "Extra inputs"}]}, 422)),
        ("top_k", refusal("[{'input': {'seed': 1}, 'loc': ('body', 'top_k')}]")),
        ("max_tokens", refusal("max_tokens is too large: at most 1024", param="max_tokens")),
        ("max_tokens", refusal("This model's maximum context length is 2048 tokens.")),
        ("stream_options", refusal("Unknown parameter: 'stream_options'.")),
        ("response_format", refusal("This response_format type is unavailable now")),
    ],
)
def test_only_the_field_that_is_named_is_dropped(field, answer):
    fields = {"top_k": 1, "seed": 1, "stop": ["x"], "response_format": {"type": "json_object"}}
    with served(lambda r: answer if field in r else OK, stream=True) as (llm, server):
        assert llm(HELLO, **fields) == "ok"
    first, second = server.sent
    assert set(first) ^ set(second) == {field}


def test_a_refused_stream_is_sent_whole():
    unverified = refusal("Your organization must be verified.", param="stream")
    with served(unverified, OK, stream=True) as (llm, server):
        assert llm(HELLO) == "ok"
    assert not {"stream", "stream_options"} & set(server.sent[1])


def test_an_adjustment_that_did_not_help_is_forgotten():
    with served(refusal("bad temperature"), refusal("bad temperature"), OK) as (llm, server):
        with pytest.raises(ModelError, match="bad temperature"):
            llm(HELLO)
        llm(HELLO)
    assert ["temperature" in request for request in server.sent] == [True, False, True]


def test_renaming_does_not_go_round_in_circles():
    assert error_from(refusal("Use max_tokens or max_completion_tokens."))[1] == 3


def test_an_everyday_word_is_not_taken_for_a_field():
    assert error_from(refusal("Please stop sending that."), stop=["x"])[1] == 1


@pytest.mark.parametrize(("accepted", "requests"), [((None, "none"), 2), (("none",), 3)])
def test_reasoning_effort_gives_way_to_tools_and_only_to_tools(accepted, requests):
    def answer(request):
        if "tools" in request and request.get("reasoning_effort") not in accepted:
            text = "Function tools with reasoning_effort are not supported in /v1/chat/completions."
            return refusal(text, param="reasoning_effort")
        return OK

    with served(answer, reasoning_effort="high") as (llm, server):
        with pytest.warns(UserWarning, match='api_mode="responses"'):
            llm(HELLO, tools=tools("t"))
        llm(HELLO, tools=tools("t"))
        llm(HELLO)
    assert len(server.sent) == requests + 2
    assert server.sent[-1]["reasoning_effort"] == "high"


@pytest.mark.parametrize(
    "words",
    [
        "thinking is enabled but reasoning_content is missing in assistant tool call message",
        "The `reasoning_content` in the thinking mode must be passed back to the API.",
    ],
)
def test_reasoning_is_filled_in_for_any_model_whose_server_demands_it(words):
    past = [{"role": "assistant", "content": None, "tool_calls": [call("t")]}]
    with served(lambda r: OK if r["messages"][0].get("reasoning_content") else refusal(words)) as (
        llm,
        server,
    ):
        assert llm(past) == llm(past) == "ok"
    assert len(server.sent) == 3


def test_a_reasoning_key_that_the_server_refuses_is_left_out():
    past = [{"role": "assistant", "content": "x", "reasoning": "Hm."}]
    unknown = refusal("'messages.0' : property 'reasoning' is unsupported")
    with served(unknown, OK) as (llm, server):
        llm(past)
    assert server.sent[1]["messages"] == [{"role": "assistant", "content": "x"}]


LLAMA = {"type": "exceed_context_size_error", "n_ctx": 4096, "n_prompt_tokens": 5000}


@pytest.mark.parametrize(
    ("answer", "window", "prompt_tokens"),
    [
        (refusal("Too long.", code="context_length_exceeded"), None, None),
        (refusal("Your input exceeds the context window of this model."), None, None),
        (
            refusal(
                "maximum context length is 8192 tokens. Your messages resulted in 9000 tokens."
            ),
            8192,
            9000,
        ),
        (
            Reply(
                {
                    "object": "error",
                    "message": "This model's maximum context length is 4096 tokens. However, you "
                    "requested 5048 tokens (3000 in the messages, 2048 in the completion).",
                },
                400,
            ),
            4096,
            3000,
        ),
        (
            refusal(
                "You passed 3000 input tokens. However, the model's context length is only 4096",
                param="max_tokens",
            ),
            4096,
            3000,
        ),
        (refusal("the request exceeds the available context size", **LLAMA), 4096, 5000),
        (refusal("the request exceeds the available context size", 500, **LLAMA), 4096, 5000),
        (refusal("the request exceeds the available context size", 200, **LLAMA), 4096, 5000),
        (
            Reply({"error": "Trying to keep the first 5000 tokens when it overflows"}, 400),
            None,
            None,
        ),
        (Reply({"error": "Context size has been exceeded."}, 500), None, None),
        (Reply({"error": "Tokens to keep is greater than the context length"}, 400), None, None),
        (refusal("invalid params, context window exceeds limit (2013)"), None, None),
        (refusal("Your request exceeded model token limit: 262144"), 262144, None),
        (refusal("Range of input length should be [1, 129024]"), 129024, None),
        (refusal("prompt is too long: 210000 tokens > 200000 maximum"), 200000, 210000),
        (Reply("<html>Request Entity Too Large</html>", 413), None, None),
    ],
)
def test_overflow_is_one_error_on_every_server(answer, window, prompt_tokens):
    error, requests = error_from(answer)
    assert (type(error), requests) == (ContextOverflowError, 1)
    assert (error.context_window, error.prompt_tokens) == (window, prompt_tokens)


@pytest.mark.parametrize(
    ("answer", "kind"),
    [
        (refusal("registry/library/smol:latest does not support tools"), ToolsRefusedError),
        (refusal('"auto" tool choice requires --enable-auto-tool-choice'), ToolsRefusedError),
        (refusal("tools param requires --jinja flag", 500), ToolsRefusedError),
        (refusal("No endpoints found that support tool use.", 404), ToolsRefusedError),
        (refusal("Function calling is not enabled for this model"), ToolsRefusedError),
        (refusal("Unrecognized request argument supplied: tools"), ToolsRefusedError),
        (refusal("error parsing tool call: raw='maximum context length'", 500), ModelFormatError),
        (refusal("Failed to parse input at pos 0: <tool_call>", 500), ModelFormatError),
    ],
)
def test_errors_that_the_engine_acts_on_are_not_retried(answer, kind):
    error, requests = error_from(answer, tools=tools("t"))
    assert (type(error), requests) == (kind, 1)


@pytest.mark.parametrize(
    ("answer", "cause"),
    [
        (refusal("No.", 401), "Check the API key"),
        (refusal("No.", 403), "403"),
        (refusal("No.", 404), "model's name"),
        (refusal("Pay.", 429, type="insufficient_quota", code="insufficient_quota"), "no credit"),
        (refusal("Insufficient Balance", 402), "no credit"),
        (refusal("Invalid schema", param="tools[0].function.parameters"), "Invalid schema"),
        (refusal("Down.", 500, {"x-should-retry": "false"}), "Down"),
        (refusal("Tomorrow.", 429, {"Retry-After": "86400"}), "a wait of over 600 s"),
    ],
)
def test_what_waiting_cannot_mend_fails_at_once(answer, cause):
    error, requests = error_from(answer, tools=tools("t"))
    assert cause in str(error)
    assert not isinstance(error, ToolsRefusedError | ContextOverflowError | ModelFormatError)
    assert requests == 1


@pytest.mark.parametrize(
    "answer",
    [
        *(refusal("Later.", status, NOW) for status in (408, 409, 429, 500, 503, 529)),
        refusal("Too many tokens, please wait before trying again.", 429, NOW),
        refusal("Odd.", 400, NOW | {"x-should-retry": "true"}),
        Reply("<html>Bad gateway</html>", 502, NOW),
        Reply(iter([b'{"choi']), headers={"Content-Length": 99}),
        events(delta(content="half"), {"error": {"message": "Overloaded"}}),
    ],
)
def test_a_passing_failure_is_retried(answer):
    with served(answer, OK) as (llm, server):
        assert llm(HELLO) == "ok"
    assert server.sent[0] == server.sent[1]


def test_there_is_one_retry_layer():
    error, requests = error_from(refusal("Down.", 500, NOW))
    assert (requests, "tried 5 times" in str(error)) == (5, True)


@pytest.mark.parametrize(
    ("headers", "at_least"),
    [
        (lambda: {"retry-after-ms": "600", "Retry-After": "9999"}, 0.6),
        (lambda: {"Retry-After": "0.6"}, 0.6),
        (lambda: {"Retry-After": formatdate(time.time() + 1.9, usegmt=True)}, 0.6),
        (lambda: {"Retry-After": "soon"}, 0.25),
    ],
)
def test_the_retry_is_no_sooner_than_asked(headers, at_least):
    with served(lambda _: refusal("Slow down.", 429, headers()), OK) as (llm, _):
        start = time.monotonic()
        assert llm(HELLO) == "ok"
    assert time.monotonic() - start >= at_least


def test_nothing_listening():
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        url = f"http://me:pass-word-1@127.0.0.1:{unused.getsockname()[1]}/v1"
        with pytest.raises(ModelError, match=r"Cannot reach http://127.*server running"):
            OpenAICompatibleModel(base_url=url, max_retries=0)(HELLO)


@pytest.mark.parametrize("filler", [b"", b" ", b": keep-alive\n\n"])
def test_a_reply_that_never_comes_times_out_even_if_the_line_is_kept_alive(filler):
    over = threading.Event()

    def drip():
        while not over.wait(0.02):
            yield filler

    with served(Reply(drip()), timeout=0.2, max_retries=0, stream=b":" in filler) as (llm, _):
        with pytest.raises(ModelError, match="timed out"):
            llm(HELLO)
        over.set()


def test_models_on_one_server_share_the_request_rate():
    with served(OK) as (llm, _):
        llm(HELLO)
        start = time.monotonic()
        for name in "abcd":
            OpenAICompatibleModel(name, base_url=llm.base_url, requests_per_minute=600)(HELLO)
    assert time.monotonic() - start >= 0.3
