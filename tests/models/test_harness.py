"""Family presets, the policy, the factory and the embedder."""

import json
import os
import subprocess
import sys

import pytest
from models.wire import HELLO, NOW, refusal, run, served, tide_tool

from qitos import plugins
from qitos.core.errors import ConfigError, ModelError
from qitos.harness import (
    FamilyPreset,
    build_harness_policy,
    build_model_for_preset,
    resolve_family_preset,
)
from qitos.models import Model, ModelFactory, OpenAICompatibleEmbedder, OpenAICompatibleModel
from support.http import completion, serve

URL = "http://127.0.0.1:9/v1"
TEXTUAL = FamilyPreset("textual", default_protocol="xml_decision_v1")


@pytest.mark.parametrize(
    ("family", "names"),
    [
        ("qwen", "qwen Qwen/Qwen3-8B qwen3.5:9b qwen-plus Qwen/QwQ-32B"),
        ("kimi", "KIMI moonshotai/Kimi-K2.5 moonshot-v1-8k"),
        ("minimax", "MiniMaxAI/MiniMax-M2"),
        ("gpt-oss", "gpt_oss openai/gpt-oss-120b gpt-oss:20b"),
        ("gemma-4", "gemma_4 google/gemma-4-31B-it gemma4:e4b"),
        ("openai", "gpt-4 openai/gpt-5.6 o3-mini ft:gpt-4o:acme"),
        ("anthropic", "claude-sonnet-4-5 us.anthropic.claude-opus"),
        ("gemini", "models/gemini-2.5-pro"),
        ("deepseek", "deepseek-chat deepseek-ai/DeepSeek-R1-Distill-Qwen-7B"),
        ("glm", "zai-org/GLM-4.6"),
        ("generic", "default llama3 gemma-3-4b gemma3:4b Marco-o1 xglm openai/whisper a/b/ (["),
    ],
)
def test_a_family_is_found_by_id_or_by_model_name(family, names):
    assert {resolve_family_preset(name).id for name in names.split()} == {family}


def test_every_preset_names_components_that_exist():
    ours = [c for c in plugins.catalog()["family"] if c.distribution == "qitos-models"]
    assert len(ours) == 11
    for component in ours:
        policy = build_harness_policy(family_id=component.name)
        assert policy.family_preset.id == component.name
        assert policy.parser.protocol == policy.protocol.id
        assert all(plugins.create("protocol", name) for name in policy.fallback_protocols)
        assert json.loads(json.dumps(policy.to_dict()))["parser"] == policy.parser_name
        assert json.loads(json.dumps(policy.family_preset.to_dict()))["id"] == component.name


def test_the_policy_follows_the_name_and_gives_way_to_arguments():
    assert build_harness_policy(model_name="Qwen/Qwen3-8B").parser_name == "JsonDecisionParser"
    assert build_harness_policy(model_name="MiniMax-M2").parser_name == "MiniMaxToolCallParser"
    policy = build_harness_policy(
        model_name="MiniMax-M2",
        family_id="qwen",
        protocol="react_text_v1",
        tool_delivery="prompt_injection",
        resolution_source="cli",
    )
    assert (policy.family_preset.id, policy.parser_name) == ("qwen", "ReActTextParser")
    assert policy.tool_policy.primary_delivery == "prompt_injection"
    assert (policy.fallback_protocols, policy.resolution_source) == (("xml_decision_v1",), "cli")


@pytest.mark.parametrize(
    ("given", "protocol", "delivery"),
    [
        ({"model_name": "qwen3"}, "json_decision_v1", "api_parameter"),
        ({"model_name": "qwen3", "protocol": "react_text_v1"}, "react_text_v1", "prompt_injection"),
        ({"tool_delivery": "prompt_injection"}, "react_text_v1", "prompt_injection"),
        ({"family_id": TEXTUAL}, "xml_decision_v1", "prompt_injection"),
        ({"family_id": TEXTUAL, "protocol": "native_tools_v1"}, "native_tools_v1", "api_parameter"),
    ],
)
def test_the_protocol_and_the_delivery_follow_each_other(given, protocol, delivery):
    policy = build_harness_policy(**given)
    assert (policy.protocol.id, policy.tool_policy.primary_delivery) == (protocol, delivery)


def test_a_family_may_forbid_the_fallback_to_text():
    family = {"use": "qwen", "tool_policy": {"fallback_delivery": "api_parameter"}}
    with served(refusal("does not support tools"), family=family) as (llm, server):
        result = run(llm, tide_tool([]))
    assert ("does not support tools" in result.error, len(server.sent)) == (True, 1)


def test_an_unknown_name_is_neutral_but_an_unknown_family_is_an_error():
    profile = OpenAICompatibleModel("llama3").profile
    assert (profile.family, profile.protocol, profile.context_window) == (None, None, None)
    assert profile.takes_tools
    with pytest.raises(ConfigError, match='Did you mean "qwen"'):
        build_harness_policy(family_id="qwn")


@pytest.mark.parametrize(
    ("options", "window"),
    [
        ({"model": "Qwen/Qwen3-8B"}, 32_768),
        ({"model": "Qwen/Qwen3-30B-A3B-Instruct-2507"}, 262_144),
        ({"model": "gemma-4-31B-it"}, 262_144),
        ({"model": "Qwen/Qwen3-8B", "context_window": 4096}, 4096),
    ],
)
def test_the_window_is_a_hint_that_config_overrides(options, window):
    assert OpenAICompatibleModel(**options).profile.context_window == window


def test_override_makes_a_copy_whose_changes_hold_for_every_variant():
    qwen = resolve_family_preset("qwen")
    before = qwen.to_dict()
    changed = qwen.override(context_policy={"context_window_hint": 9000}, recommended_max_steps=5)
    assert (qwen.to_dict(), changed.recommended_max_steps) == (before, 5)
    assert OpenAICompatibleModel("qwen3:8b", family=changed).profile.context_window == 9000
    with pytest.raises(ConfigError, match='Did you mean "notes"'):
        qwen.override(note="x")


def test_a_family_spec_overrides_the_preset():
    family = {"use": "kimi", "context_policy": {"use_compact_history": True}}
    profile = ModelFactory.create("vllm", model="served", family=family).profile
    assert (profile.family, profile.history) == ("kimi", "compact")


def test_a_plugins_family_is_found_by_model_name_and_its_advice_is_not_applied():
    preset = FamilyPreset(
        "tidal", "Tidal", ["qwen-tidal"], request_defaults={"top_k": 3}, recommended_temperature=0
    )
    plugins.register("family", "tidal", preset)
    with served(completion("ok")) as (base, server):
        llm = build_model_for_preset(
            model_name="Qwen_Tidal-2", base_url=base.base_url, max_tokens=9
        )
        llm(HELLO)
    assert llm.profile.family == "tidal"
    assert [server.sent[0][name] for name in ("top_k", "temperature", "max_tokens")] == [3, 0.7, 9]


def test_build_model_for_preset_leaves_defaults_to_the_family():
    llm = build_model_for_preset(model_name="prod", family_id="openai", protocol="xml_decision_v1")
    assert (type(llm).__name__, llm.profile.protocol) == ("OpenAIModel", "xml_decision_v1")
    assert build_model_for_preset(model_name="gpt-5").temperature is None
    assert build_model_for_preset(model_name="gpt-5", temperature=0.7).temperature == 0.7


def test_a_profile_needs_no_kit():
    code = "from qitos.models import VLLMModel as M; print(M('qwen3').profile.protocol)"
    env = os.environ | {"QITOS_DISABLE_PLUGINS": "qitos-kit"}
    assert subprocess.check_output([sys.executable, "-c", code], env=env) == b"json_decision_v1\n"


AZURE = {"AZURE_OPENAI_ENDPOINT": URL, "AZURE_OPENAI_API_KEY": "az", "AZURE_OPENAI_DEPLOYMENT": "d"}


@pytest.mark.parametrize(
    ("variables", "expected"),
    [
        ({"OPENAI_API_KEY": "k", "QITOS_API_KEY": "q"}, ("OpenAIModel", "gpt-4", "k")),
        ({"QITOS_API_KEY": "q", "QITOS_MODEL": "gpt-5"}, ("OpenAIModel", "gpt-5", "q")),
        ({"OPENAI_BASE_URL": URL}, ("OpenAICompatibleModel", "default", "dummy-key")),
        (
            {"OPENAI_BASE_URL": URL, "QITOS_MODEL": "qwen3:8b", "QITOS_API_KEY": "q"},
            ("OpenAICompatibleModel", "qwen3:8b", "q"),
        ),
        ({"QITOS_MODEL": "ollama:qwen3:8b"}, ("OllamaModel", "qwen3:8b", "dummy-key")),
        (AZURE | {"OPENAI_API_KEY": "k"}, ("AzureOpenAIModel", "d", "az")),
    ],
)
def test_from_env(variables, expected, monkeypatch):
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    for llm in (ModelFactory.from_env(), plugins.create("model", "auto", family="glm")):
        assert (type(llm).__name__, llm.model, llm.api_key) == expected
    assert llm.profile.family == "glm"


def test_from_env_names_the_variables_when_none_is_set(monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", " ")
    with pytest.raises(ConfigError, match=r"OPENAI_BASE_URL.*OPENAI_API_KEY.*AZURE_OPENAI"):
        ModelFactory.from_env()


def test_a_registered_backend_is_made_by_name_and_from_the_environment(monkeypatch):
    @ModelFactory.register("my_backend")
    class MyModel(Model):
        def __init__(self, word="hi"):
            self.word = word

        def generate(self, messages, **options):
            return self.word

    assert ModelFactory.create("my-backend", word="ho")(HELLO) == "ho"
    monkeypatch.setenv("QITOS_MODEL", "my_backend")
    assert isinstance(ModelFactory.from_env(), MyModel)


@pytest.mark.parametrize("name", ["openai", "azure", "ollama", "openai-compatible"])
def test_every_backend_checks_the_shared_options(name):
    assert ModelFactory.create(name, seed="7").profile.seed == 7
    with pytest.raises(ConfigError, match='did you mean "input_price"'):
        ModelFactory.create(name, input_prize=1)


def test_the_embedder_batches_keeps_order_and_retries():
    def answer(request):
        if len(server.requests) == 1:
            return refusal("Later.", 429, NOW)
        rows = [{"index": i, "embedding": [len(t)]} for i, t in enumerate(request.json["input"])]
        return {"data": rows[::-1]}

    with serve(answer) as server:
        spec = {"use": "openai-compatible", "base_url": server.url, "batch_size": 2}
        embedder = plugins.create("embedder", spec)
        assert embedder.embed(["a", "bb", "ccc"]) == [[1.0], [2.0], [3.0]]
        assert embedder.embed([]) == []
    assert [request.path for request in server.requests] == ["/embeddings"] * 3


@pytest.mark.parametrize(
    ("body", "cause"), [({"data": []}, "0 vectors for 1"), ({"data": [{}]}, "lists of numbers")]
)
def test_the_embedder_refuses_a_wrong_reply(body, cause):
    with serve(lambda request: body) as server, pytest.raises(ModelError, match=cause):
        OpenAICompatibleEmbedder(base_url=server.url).embed(["a"])
