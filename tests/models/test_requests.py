"""What goes on the wire: fields, addresses, headers and past messages."""

import copy
import json
import pickle
import re
import subprocess
import sys
import threading

import pytest
from hypothesis import given
from hypothesis import strategies as st
from models.wire import HELLO, call, calling, refusal, served, tools

from qitos.core.errors import ConfigError, ModelError
from qitos.core.message import Message, image_part
from qitos.core.secrets import redact
from qitos.models import (
    AzureOpenAIModel,
    LMStudioModel,
    OllamaModel,
    OpenAICompatibleModel,
    OpenAIModel,
    VLLMModel,
)
from qitos.models.aliases import Aliases
from support.http import Reply, completion, serve

OK = completion("ok")


def sent_by(messages=HELLO, call_options=None, **options):
    with served(OK, **options) as (llm, server):
        assert llm(messages, **(call_options or {})) == "ok"
    return server.sent[0]


def fields_sent(**options):
    return {k: v for k, v in sent_by(**options).items() if k not in ("model", "messages")}


def test_the_default_request():
    with served(OK) as (llm, server):
        llm(HELLO)
    assert server.sent == [
        {"model": "m", "temperature": 0.7, "max_tokens": 2048, "messages": HELLO}
    ]
    assert server.requests[0].path == "/v1/chat/completions"
    assert server.requests[0].headers["authorization"] == "Bearer dummy-key"


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"temperature": None, "max_tokens": None}, {}),
        ({"temperature": 0, "max_tokens": None, "seed": 0}, {"temperature": 0, "seed": 0}),
        ({"extra_body": {"top_k": 20, "temperature": None}}, {"max_tokens": 2048, "top_k": 20}),
        (
            {"extra_body": {"max_completion_tokens": 9}},
            {"temperature": 0.7, "max_completion_tokens": 9},
        ),
        (
            {"top_p": 0.9, "call_options": {"temperature": 1, "max_tokens": None}},
            {"temperature": 1, "top_p": 0.9},
        ),
        ({"model": "gpt-4o"}, {"temperature": 0.7, "max_tokens": 2048}),
        ({"model": "Qwen/Qwen3-8B"}, {"temperature": 0.7, "max_tokens": 2048}),
        ({"model": "gpt-5"}, {"max_completion_tokens": 16384}),
        ({"model": "o4-mini", "max_tokens": 2048}, {"max_completion_tokens": 2048}),
        ({"model": "o3", "call_options": {"max_tokens": 5}}, {"max_completion_tokens": 5}),
        ({"model": "kimi-k2.5"}, {"max_tokens": 16384}),
        ({"model": "kimi-k2.5", "temperature": 0.7}, {"temperature": 0.7, "max_tokens": 16384}),
        ({"model": "moonshotai/Kimi-K2-Instruct"}, {"temperature": 0.7, "max_tokens": 2048}),
    ],
)
def test_the_user_outranks_the_family_which_outranks_the_defaults(options, expected):
    assert fields_sent(**options) == expected


def test_a_changed_setting_reaches_the_request_and_the_profile():
    with served(OK) as (llm, server):
        assert llm.profile is llm.profile
        llm.temperature = 0.1
        llm(HELLO)
    assert server.sent[0]["temperature"] == llm.profile.details["request"]["temperature"] == 0.1


def test_the_system_prompt_comes_first_in_a_single_system_message():
    assert sent_by(system_prompt="A")["messages"] == [{"role": "system", "content": "A"}, *HELLO]
    both = sent_by([{"role": "system", "content": "B"}, *HELLO], system_prompt="A")
    assert both["messages"] == [{"role": "system", "content": "A\n\nB"}, *HELLO]


def test_images_and_awkward_text_arrive_unchanged():
    text = {"type": "text", "text": '潮 "\\ \u2028 \x00 🌊'}
    messages = [{"role": "user", "content": [text, image_part(b"\x89PNG")]}]
    assert sent_by(messages)["messages"] == messages


def test_tool_fields_are_left_out_without_tools():
    options = {"tools": [], "tool_choice": "auto", "parallel_tool_calls": False}
    assert set(fields_sent(call_options=options)) == {"temperature", "max_tokens"}


def test_a_list_of_tools_that_was_changed_is_sent_as_it_now_is():
    offered = tools("a")
    with served(OK) as (llm, server):
        llm(HELLO, tools=offered)
        offered[0]["function"]["name"] = "b"
        llm(HELLO, tools=offered)
    assert [request["tools"] for request in server.sent] == [tools("a"), tools("b")]


def test_illegal_names_are_aliased_everywhere_and_come_back():
    past = [
        {"role": "assistant", "content": None, "tool_calls": [call("util.ping"), call("gone.x")]},
        {"role": "tool", "tool_call_id": "c1", "name": "util.ping", "content": "pong"},
    ]
    choice = {"type": "function", "function": {"name": "util.ping"}}
    with served(calling(call("util_ping"))) as (llm, server):
        reply = llm.generate([*HELLO, *past], tools=tools("util.ping"), tool_choice=choice)
    assert not re.search(r"util\.ping|gone\.x", json.dumps(server.sent))
    assert server.sent[0]["tool_choice"]["function"] == {"name": "util_ping"}
    assert reply.tool_calls == [call("util.ping")]
    assert reply.tool_aliases == {"util_ping": "util.ping"}


@given(st.lists(st.lists(st.integers(0, 4), min_size=1, max_size=6), min_size=2, max_size=6))
def test_a_request_holds_its_own_messages_whatever_was_sent_before(conversations):
    pool = [Message(role=("user", "assistant")[i % 2], content=f"m{i}") for i in range(5)]
    requests = [[pool[0], *(pool[i] for i in picks)] for picks in conversations]
    with served(*[OK] * len(requests)) as (llm, server):
        for messages in requests:
            llm(messages)
    assert [sent["messages"] for sent in server.sent] == requests


@pytest.mark.parametrize(
    "copy_of", [copy.copy, copy.deepcopy, lambda m: pickle.loads(pickle.dumps(m))]
)
def test_a_changed_copy_of_a_sent_message_is_sent_as_changed(copy_of):
    original = Message(role="user", content="before")
    with served(OK, OK) as (llm, server):
        llm([original])
        changed = copy_of(original)
        changed["content"] = "after"
        llm([changed])
    assert [sent["messages"][0]["content"] for sent in server.sent] == ["before", "after"]


def test_a_stored_message_follows_the_alias_table_of_each_request():
    past = Message({"role": "assistant", "content": None, "tool_calls": [call("a.b")]})
    with served(OK) as (llm, server):
        llm([past], tools=tools("a.b"))
        llm([past], tools=tools("a.b", "a_b"))
    used = [request["messages"][0]["tool_calls"][0]["function"]["name"] for request in server.sent]
    assert used == [request["tools"][0]["function"]["name"] for request in server.sent]
    assert used[0] != used[1]
    assert past["tool_calls"] == [call("a.b")]


@given(
    st.sets(st.builds(str.__add__, st.sampled_from(["", "x" * 63]), st.text("a._潮", max_size=4)))
)
def test_aliases_are_legal_distinct_and_reversible(names):
    aliases = Aliases(names)
    on_wire = [aliases.outgoing(name) for name in names]
    assert all(re.fullmatch(r"[A-Za-z0-9_-]{1,64}", alias) for alias in on_wire)
    assert [aliases.incoming(alias) for alias in on_wire] == list(names)


@pytest.mark.parametrize(
    ("received", "meant"),
    [
        ("python_tool", "python"),
        ("tide<|channel|>commentary", "tide"),
        ("functions.bash_tool<|channel|>json", "bash"),
        ("<|channel|>commentary", "<|channel|>commentary"),
    ],
)
def test_gpt_oss_names(received, meant):
    with served(calling(call(received)), model="gpt-oss:20b") as (llm, server):
        reply = llm.generate(HELLO, tools=tools("python", "bash", "tide"))
    assert server.sent[0]["tools"] == tools("python_tool", "bash_tool", "tide")
    assert reply.tool_calls == [call(meant)]


@pytest.mark.parametrize("arguments", ["", None, '{"a": "cut', "[1]", "null", '{"a": NaN}'])
def test_past_arguments_always_go_back_as_a_json_object(arguments):
    past = [{"role": "assistant", "content": None, "tool_calls": [call("t", arguments)]}]
    assert sent_by(past)["messages"][0]["tool_calls"] == [call("t", "{}")]


def thinking(key):
    def turn(thought, **rest):
        return {"role": "assistant", "content": "", key: thought, **rest}

    result = {"role": "tool", "tool_call_id": "c1", "content": "r"}
    using = {"tool_calls": [call("t")]}
    first = [*HELLO, turn("1", **using), result, turn("2")]
    return [*first, *HELLO, turn("3", **using), result, *HELLO, turn("4", **using), result]


@pytest.mark.parametrize("key", ["reasoning_content", "reasoning"])
@pytest.mark.parametrize(
    ("model", "kept"),
    [("m", "1234"), ("MiniMax-M2", "1234"), ("gpt-oss-20b", "34"), ("gemma-4-31B-it", "4")],
)
def test_each_family_gets_back_the_reasoning_that_it_wants(model, kept, key):
    messages = [Message(message) for message in thinking(key)]
    with served(OK, model=model) as (llm, server):
        llm(messages[:3])
        llm(messages)
    assert server.sent[0]["messages"] == messages[:3]
    assert "".join(message.get(key, "") for message in server.sent[1]["messages"]) == kept
    assert messages == thinking(key)


@pytest.mark.parametrize(
    ("model", "content", "sent"),
    [
        ("gemma-4", "<|channel>thought\nHm.<channel|>Noon.", "Noon."),
        ("MiniMax-M2", "<think>Hm.</think>Noon.", "<think>Hm.</think>Noon."),
    ],
)
def test_thoughts_inside_past_content(model, content, sent):
    messages = [*HELLO, {"role": "assistant", "content": content}, *HELLO]
    assert sent_by(messages, model=model)["messages"][1]["content"] == sent


@pytest.mark.parametrize("model", ["kimi-k2.5", "deepseek-reasoner", "deepseek-v4-pro"])
def test_thinking_models_get_a_placeholder_where_reasoning_is_missing(model):
    bare = {"role": "assistant", "content": None, "tool_calls": [call("t")]}
    from_vllm = {**bare, "reasoning": "Hm."}
    sent = sent_by([*HELLO, bare, from_vllm], model=model)["messages"]
    assert sent[1:] == [{**bare, "reasoning_content": " "}, from_vllm]


def test_default_addresses(monkeypatch):
    assert (OpenAIModel().model, OpenAIModel().base_url) == ("gpt-4", "https://api.openai.com/v1")
    monkeypatch.setenv("OPENAI_BASE_URL", "http://127.0.0.1:9/v1")
    monkeypatch.setenv("OPENAI_API_KEY", "sk-for-one-server")
    local = [cls("m") for cls in (OllamaModel, LMStudioModel, VLLMModel)]
    assert [llm.base_url for llm in local] == [
        f"http://localhost:{port}/v1" for port in (11434, 1234, 8000)
    ]
    assert {llm.api_key for llm in local} == {"dummy-key"}
    assert VLLMModel("m", base_url="http://127.0.0.1:9").api_key == "sk-for-one-server"
    assert OpenAICompatibleModel().base_url == OpenAIModel().base_url == "http://127.0.0.1:9/v1"


@pytest.mark.parametrize(
    ("llm", "cause"),
    [
        (lambda: OpenAICompatibleModel(), "OPENAI_BASE_URL"),
        (lambda: OpenAICompatibleModel(base_url="127.0.0.1:9/v1"), "must be like http://"),
        (lambda: OpenAICompatibleModel(base_url="http://127.0.0.1:99999"), "must be like http://"),
        (lambda: OpenAICompatibleModel("m", "sk-1\nX: secret", "http://127.0.0.1:9"), "API key"),
        (lambda: AzureOpenAIModel("d"), "AZURE_OPENAI_ENDPOINT"),
        (lambda: AzureOpenAIModel(endpoint="http://127.0.0.1:9"), "AZURE_OPENAI_DEPLOYMENT"),
    ],
)
def test_a_bad_address_is_an_error_at_the_first_call(llm, cause):
    built = llm()  # a rerun builds models that it never calls
    with pytest.raises(ConfigError, match=cause) as error:
        built(HELLO)
    assert "secret" not in str(error.value)


def test_openai_is_not_asked_without_a_key():
    with pytest.raises(ConfigError, match="OPENAI_API_KEY"):
        _ = OpenAIModel().address


@pytest.mark.parametrize(
    "options",
    [{"api_mode": "rest"}, {"timeout": 0}, {"input_price": 1}, {"requests_per_minute": -1}],
)
def test_a_bad_option_is_named(options):
    with pytest.raises(ConfigError, match=next(iter(options))):
        OpenAICompatibleModel(**options)


@pytest.mark.parametrize(
    ("suffix", "api_mode", "path"),
    [
        (
            "/",
            "chat",
            "/openai/deployments/my%2Fgpt/chat/completions?api-version=2024-02-15-preview",
        ),
        ("", "responses", "/openai/responses?api-version=2024-02-15-preview"),
        ("/openai/v1/", "chat", "/openai/v1/chat/completions"),
    ],
)
def test_azure(suffix, api_mode, path):
    with serve(lambda request: OK | {"output": []}) as server:
        options = {"model": "gpt-5", "api_mode": api_mode}
        llm = AzureOpenAIModel("my/gpt", "azure-key", server.url + suffix, **options)
        llm(HELLO)
    (request,) = server.requests
    assert (request.path, request.json["model"]) == (path, "my/gpt")
    assert request.headers["api-key"] == "azure-key"
    assert "authorization" not in request.headers
    assert llm.profile.family == "openai"


def test_secrets_are_sent_but_never_shown():
    key, token = "sk-test-abcdefgh", "team-token-12345"
    options = {
        "api_key": f"{key}\n",
        "extra_headers": {"X-Team-Token": token, "X-App": "qitos-app"},
    }
    with served(refusal(f"Incorrect API key: {key}", 401), **options) as (llm, server):
        with pytest.raises(ModelError) as error:
            llm(HELLO)
        assert server.requests[0].headers["authorization"] == f"Bearer {key}"
    assert server.requests[0].headers["x-team-token"] == token
    assert key not in f"{error.value} {llm!r} {llm.profile} {llm.address}"
    assert redact(f"{token} qitos-app") == "[redacted] qitos-app"


def test_a_redirect_is_reported_and_not_followed():
    with serve(lambda request: OK) as elsewhere:
        moved = Reply("", 307, {"Location": elsewhere.url})
        with served(moved) as (llm, _), pytest.raises(ModelError, match="redirects to"):
            llm(HELLO)
    assert not elsewhere.requests


@pytest.mark.parametrize("value", [float("nan"), object()])
def test_a_field_that_is_not_json_is_refused(value):
    with served(OK) as (llm, _), pytest.raises(ConfigError, match="not JSON data"):
        llm(HELLO, temperature=value)


def test_real_calls_can_be_forbidden(monkeypatch):
    monkeypatch.setenv("QITOS_FORBID_MODEL_CALLS", "1")
    with served(OK) as (llm, server), pytest.raises(ModelError, match="QITOS_FORBID"):
        llm(HELLO)
    assert not server.sent


def test_models_on_one_server_share_a_connection_and_can_be_copied():
    handlers = set()

    def answer(_):
        handlers.add(threading.current_thread())  # the server has a thread for each connection
        return OK

    with served(answer) as (llm, _):
        llm(HELLO, tools=tools("a.b"))
        other = OpenAICompatibleModel("other", base_url=llm.base_url)
        for model in (other, copy.deepcopy(llm), pickle.loads(pickle.dumps(llm))):
            assert model(HELLO) == "ok"
    assert len(handlers) == 1


def test_threads_call_at_once_and_each_gets_its_own_reply():
    from qitos.core.effects import parallel

    everyone = threading.Barrier(5, timeout=30)

    def echo(request):
        everyone.wait()
        return completion(request["messages"][0]["content"])

    words = [str(number) for number in range(20)]
    with served(echo) as (llm, _):
        assert parallel(llm, words, max_workers=5) == words


def test_building_a_model_imports_no_sdk():
    code = (
        "import sys; from qitos.models import OllamaModel; OllamaModel('qwen3:8b').profile;"
        "print({'openai', 'httpx2'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"
