"""What hosted OpenAI-compatible services ask for and break off."""

import threading

import pytest
from models.wire import (
    HELLO,
    USAGE,
    call,
    calling,
    delta,
    events,
    recorded,
    refusal,
    response,
    run,
    said,
    served,
    tide_tool,
)

from qitos.core.errors import ConfigError, ContextOverflowError, ModelError
from qitos.core.message import image_part
from qitos.models import (
    AzureOpenAIModel,
    OllamaModel,
    OpenAICompatibleModel,
    OpenAIModel,
)
from support.http import Reply, completion, serve

OK = completion("ok")


@pytest.mark.parametrize("reason", ["network_error", "insufficient_system_resource", "abort"])
def test_an_outage_is_retried_and_paid_for_and_its_calls_never_run(reason):
    seen, broken = [], calling(call("tide"), finish_reason=reason, usage=USAGE)
    with served(broken, completion("Noon.", usage=USAGE)) as (llm, _):
        result = run(llm, tide_tool(seen))
    assert (result.final_result, seen, result.total_tokens) == ("Noon.", [], 2200)


@pytest.mark.parametrize(
    ("answer", "options"),
    [
        (calling(call("tide"), content="Half", finish_reason="sensitive"), {}),
        (events(delta("content_filter", content="Half"), delta("stop")), {"stream": True}),
        (
            response(
                said("Half"), status="incomplete", incomplete_details={"reason": "content_filter"}
            ),
            {"api_mode": "responses"},
        ),
    ],
)
def test_a_filtered_reply_is_reported_and_not_asked_for_again(answer, options):
    with served(answer, **options) as (llm, server), pytest.raises(ModelError, match="filter"):
        llm(HELLO)
    assert len(server.sent) == 1


@pytest.mark.parametrize(
    ("words", "window", "prompt"),
    [
        ("Please reduce the length of the messages or completion.", None, None),
        ("prompt token count of 140,000 exceeds the limit of 128,000", 128_000, 140_000),
        ("Input length 9000 exceeds the maximum allowed input length of 8192 tokens.", 8192, 9000),
        ("Prompt has 5,958 tokens, but the configured context size is 4,096 tokens", 4096, 5958),
        ("`inputs` tokens + `max_new_tokens` must be <= 4096. Given: 5000 `inputs`", 4096, 5000),
        (
            "input length and `max_tokens` exceed context limit: 19000 + 2048 > 20000",
            20_000,
            19_000,
        ),
    ],
)
def test_more_wordings_of_overflow(words, window, prompt):
    with served(refusal(words)) as (llm, _), pytest.raises(ContextOverflowError) as error:
        llm(HELLO)
    assert (error.value.context_window, error.value.prompt_tokens) == (window, prompt)


def test_commentary_alone_is_sent_back_until_there_is_an_answer():
    thought = {"type": "reasoning", "encrypted_content": "sealed"}
    first = response(thought, said("Adding.", "commentary"))
    second = response(said("Nearly.", "commentary"), said("42"))
    with served(first, second, api_mode="responses") as (llm, server):
        reply = llm.generate(HELLO)
        llm([*HELLO, {"role": "assistant", "content": reply.text, **reply.extra}, *HELLO])
    assert reply.text == "42"
    assert [(item.get("content"), item.get("phase")) for item in server.sent[2]["input"][1:-1]] == [
        (None, None),
        ("Adding.", "commentary"),
        ("Nearly.", "commentary"),
        ("42", "final_answer"),
    ]
    assert server.sent[1]["input"] == server.sent[2]["input"][:3]


def test_endless_commentary_is_no_answer():
    with (
        served(response(said("Soon.", "commentary")), api_mode="responses") as (llm, _),
        pytest.raises(ModelError, match="without an answer"),
    ):
        llm(HELLO)


def test_a_server_that_thinks_only_in_a_stream_keeps_its_thinking():
    def answer(request):
        if request.get("stream"):
            return events(delta("stop", content="ok"))
        return refusal("enable_thinking can not be support when `stream=False`")

    with served(answer, extra_body={"enable_thinking": True}) as (llm, server):
        assert llm(HELLO) == llm(HELLO) == "ok"
        assert [request["enable_thinking"] for request in server.sent] == [True] * 3
        with pytest.raises(ModelError, match="stream=True"):
            llm(HELLO, stream=False)


def thinker(needs):
    def answer(request):
        if (limit := request.get("max_tokens", needs)) >= needs:
            return completion("ok", usage=USAGE)
        usage = {"prompt_tokens": 1000, "completion_tokens": limit}
        return completion("<think>First,", finish_reason="length", usage=usage)

    return answer


def test_a_default_limit_grows_for_any_model_that_thinks_past_it():
    with served(thinker(20_000)) as (llm, server):
        assert llm.generate(HELLO).usage["completion_tokens"] == 2048 + 16_384 + 100
        assert llm(HELLO) == "ok"
        with pytest.warns(UserWarning, match="Raise max_tokens"):
            assert llm.generate(HELLO, max_tokens=2048).finish_reason == "length"
    assert [request["max_tokens"] for request in server.sent] == [2048, 16384, 32768, 32768, 2048]


def test_room_to_think_gives_way_to_a_small_window():
    def answer(request):
        words = "maximum context length is 20000 tokens (9000 in the messages, 16384 in the rest)"
        return refusal(words) if "max_tokens" in request else OK

    with served(answer, model="gpt-oss-20b") as (llm, _):
        assert llm(HELLO) == "ok"


@pytest.mark.parametrize(
    "name",
    ["deepseek-flash", "gemini-flash-latest", "QwQ-32B", "gpt-oss-20b", "MiniMax-M2", "glm-4.6"],
)
def test_thinking_models_get_room_and_time_unless_the_user_says_otherwise(name):
    llm, mine = OllamaModel(name), OllamaModel(name, max_tokens=2048, timeout=60)
    assert (llm.max_tokens, llm.timeout, mine.max_tokens, mine.timeout) == (16384, 600, 2048, 60)


@pytest.mark.parametrize("name", ["deepseek-chat", "gemini-2.0-flash", "claude-3-5-haiku", "glm-4"])
def test_other_models_keep_the_defaults(name):
    assert (OllamaModel(name).max_tokens, OllamaModel(name).timeout) == (2048, 60)


def test_a_reply_that_outlasts_the_default_timeout_is_asked_for_as_a_stream():
    over = threading.Event()

    def answer(request):
        if not request.get("stream"):
            over.wait()
        return events(delta("stop", content="ok"))

    with served(answer, family={"use": "generic", "timeout": 0.5}) as (llm, _):
        assert llm(HELLO) == "ok"
        over.set()


ADVICE = "Function tools with reasoning_effort are not supported. Use /v1/responses, or 'none'."


@pytest.mark.parametrize(
    ("has_responses", "takes_none", "outcome"),
    [(True, False, "thought"), (False, True, "ok"), (False, False, "api_mode")],
)
def test_tools_beside_reasoning(has_responses, takes_none, outcome):
    def answer(request):
        if "input" in request:
            assert request["reasoning"] == {"effort": "high"}
            return response(said("thought")) if has_responses else Reply("Not Found", 404)
        if request.get("reasoning_effort") != "none":
            return refusal(ADVICE, param="reasoning_effort")
        return OK if takes_none else refusal("Unsupported value.", param="reasoning_effort")

    with served(answer, model="gpt-6-astra", reasoning_effort="high") as (llm, _):
        result = run(llm, tide_tool([]))
    assert outcome in (result.final_result or result.error)
    assert bool(recorded(result, "warning")) != has_responses


def test_azures_default_version_rises_and_a_chosen_one_is_named():
    def answer(request):
        for version in ("2024-08-01-preview", "2024-12-01-preview"):
            if request.path.rpartition("=")[2] < version:
                return refusal(f"It is enabled only for api versions {version} and later")
        return OK

    with serve(answer) as server:
        assert AzureOpenAIModel("d", "key", server.url)(HELLO, temperature=1) == "ok"
        assert "api_version" not in server.requests[-1].json
        with pytest.raises(ModelError, match='api_version="2024-12-01-preview"'):
            AzureOpenAIModel("d", "key", server.url, "2024-10-21")(HELLO)


@pytest.mark.parametrize(("model", "advice"), [("gpt-4", "the default"), ("gpt-5", "QITOS_MODEL")])
def test_a_model_that_is_gone(model, advice):
    gone = refusal(f"The model {model} has been deprecated.", code="model_not_found")
    with (
        served(gone, cls=OpenAIModel, model=model) as (llm, _),
        pytest.raises(ModelError, match=advice),
    ):
        llm(HELLO)


@pytest.mark.parametrize(
    ("error", "wait"),
    [
        ({"details": [{"@type": "google.rpc.RetryInfo", "retryDelay": "900ms"}]}, 0.9),
        ({"message": "Quota exceeded. Please retry in 0.75s."}, 0.75),
        ({"message": "Rate limit reached. Please try again in 20ms."}, 0.02),
    ],
)
def test_the_wait_in_a_body(error, wait):
    with served(Reply({"error": error}, 429), OK) as (llm, _):
        (retry,) = recorded(run(llm), "model_retry")
    assert wait <= retry["delay_s"] <= wait * 1.11


@pytest.mark.parametrize(
    ("error", "cause"),
    [
        ({"details": [{"violations": [{"quotaId": "RequestsPerDayPerProject"}]}]}, "for today"),
        ({"message": "Please try again in 1h2m3.5s."}, "a wait of over"),
    ],
)
def test_a_quota_that_waiting_would_not_mend(error, cause):
    with (
        served(Reply([{"error": error}], 429)) as (llm, server),
        pytest.raises(ModelError, match=cause),
    ):
        llm(HELLO)
    assert len(server.sent) == 1


@pytest.mark.parametrize(
    "answer",
    [
        refusal("image input is not supported - hint: you may need the mmproj", 500),
        refusal("No endpoints found that support image input", 404),
        refusal("Invalid content type. image_url is only supported by certain models."),
    ],
)
def test_a_model_that_refuses_images_is_told_that_there_was_one(answer):
    messages = [{"role": "user", "content": [image_part(b"png")]}]
    with served(answer, OK) as (llm, server), pytest.warns(UserWarning, match="takes_images"):
        assert llm(messages) == "ok"
    assert "An image is left out" in server.sent[1]["messages"][0]["content"][0]["text"]


@pytest.fixture
def proxy_variables(monkeypatch):
    for scheme in ("http", "https", "all", "no"):
        monkeypatch.delenv(f"{scheme}_proxy", raising=False)
        monkeypatch.delenv(f"{scheme.upper()}_PROXY", raising=False)
    return monkeypatch


@pytest.mark.parametrize("scheme", ["http", "socks5", "socks"])
def test_a_server_on_this_machine_needs_no_proxy(proxy_variables, scheme):
    with serve(lambda _: completion("proxy")) as proxy, served(OK) as (llm, _):
        proxy_variables.setenv("ALL_PROXY", proxy.url.replace("http", scheme))
        assert llm(HELLO) == "ok"


def test_any_other_server_is_reached_through_the_proxy(proxy_variables):
    with serve(lambda _: OK) as proxy:
        proxy_variables.setenv("HTTP_PROXY", proxy.url)
        assert OpenAICompatibleModel(base_url="http://one.invalid/v1")(HELLO) == "ok"
        proxy_variables.setenv("HTTP_PROXY", proxy.url.replace("http://", "socks://me:hunter2@"))
        with pytest.raises(ConfigError, match=r"HTTP_PROXY cannot.*NO_PROXY") as error:
            OpenAICompatibleModel(base_url="http://two.invalid/v1")(HELLO)
    assert [request.path for request in proxy.requests] == [
        "http://one.invalid/v1/chat/completions"
    ]
    assert "hunter2" not in str(error.value)


def test_constrained_with_a_protocol_that_has_no_schema_is_warned_of():
    with served(completion("Final Answer: 1"), constrained=True, protocol="react_text_v1") as (
        llm,
        _,
    ):
        (warning,) = recorded(run(llm), "warning")
    assert "constrained" in warning["message"] and "json_decision_v1" in warning["message"]
