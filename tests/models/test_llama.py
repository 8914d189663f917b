"""Against real llama.cpp. The model is tiny, so these check the wire and not its wits."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Literal

import pytest
from click.testing import CliRunner
from models.wire import recorded
from pydantic import Field

from qitos import tool
from qitos.core.errors import ContextOverflowError
from qitos.engine.hooks import EngineHook
from qitos.kit import ReActAgent
from qitos.models import AnthropicModel, OpenAICompatibleModel
from qitos.models.doctor import doctor

EXAMPLES = [
    {
        "task": f"What is {a} times {b}?",
        "steps": [{"tool": "math.multiply", "args": {"a": a, "b": b}, "result": a * b}],
        "answer": f"The answer is {a * b}.",
    }
    for a, b in ((2, 3), (11, 4), (6, 9))
]


@tool(name="math.multiply")
def multiply(a: int, b: int) -> int:
    """Multiply two numbers."""
    return a * b


@pytest.fixture
def smol(llama_url):
    defaults = {"base_url": llama_url, "temperature": 0, "max_tokens": 48, "timeout": 200}
    return lambda cls=OpenAICompatibleModel, **options: cls("smol", **defaults | options)


def ask(llm, **options):
    agent = ReActAgent(llm=llm, toolset=[multiply], examples=EXAMPLES)
    return agent.run("What is 17 times 23?", return_state=True, **options)


@pytest.mark.parametrize("api_mode", ["chat", "responses"])
@pytest.mark.parametrize("stream", [False, True])
def test_a_native_call_under_an_alias(smol, api_mode, stream):
    result = ask(smol(api_mode=api_mode, stream=stream), max_steps=2)
    assert result.records[0].action_results == [391]
    assert "391" in result.final_result
    assert result.total_tokens > 0 and not result.usage.get("estimated")


@pytest.mark.parametrize("stream", [False, True])
def test_an_agent_with_tools_on_the_messages_api(smol, stream):
    result = ask(smol(AnthropicModel, stream=stream), max_steps=2)
    assert result.records[0].action_results == [391]
    assert "391" in result.final_result
    assert result.total_tokens > 0 and not result.usage.get("estimated")
    assert not recorded(result, "model_adjusted")


@pytest.mark.parametrize("stream", [False, True])
def test_logprobs_and_token_ids(smol, stream):
    reply = smol(top_logprobs=2, max_tokens=4, stream=stream).generate("Count to ten.")
    assert "".join(token["token"] for token in reply.logprobs) == reply.text
    assert all(
        token["logprob"] <= 0 and len(token["top_logprobs"]) == 2 for token in reply.logprobs
    )
    assert len(reply.token_ids) == len(reply.logprobs) > 0


def test_the_pieces_of_a_stream_add_up_to_the_reply(smol):
    heard = []

    class Listener(EngineHook):
        def on_model_delta(self, text, channel, *rest):
            heard.append(text)

    result = ask(smol(), max_steps=2, hooks=[Listener()])
    assert len(heard) > 1
    assert "".join(heard).strip() == result.final_result


def test_constrained_decoding_gives_a_valid_decision(smol):
    result = ask(smol(constrained=True, max_tokens=128), max_steps=1)
    assert result.records[0].decision.mode in ("act", "final")
    assert not recorded(result, "model_adjusted")


@pytest.mark.parametrize("cls", [OpenAICompatibleModel, AnthropicModel])
@pytest.mark.parametrize("stream", [False, True])
def test_overflow_names_the_window(smol, cls, stream):
    with pytest.raises(ContextOverflowError) as error:
        smol(cls, stream=stream)("word " * 3000)
    assert error.value.context_window == 2048 < error.value.prompt_tokens


def test_a_run_recovers_from_overflow(smol):
    agent = ReActAgent(llm=smol(), toolset=[tool(name="math.multiply")(noisy)], examples=EXAMPLES)
    result = agent.run("What is 17 times 23?", return_state=True, max_steps=2)
    assert (result.error, result.step_count) == (None, 2)
    assert "ContextOverflowError" in json.dumps(result.events, default=str)


def noisy(a: int, b: int) -> str:
    """Multiply two numbers."""
    return f"{a * b} " * 1000


@dataclass
class City:
    name: Annotated[str, Field(max_length=40)]
    continent: Literal["Europe", "Asia", "Africa", "America"]
    is_capital: bool


@pytest.mark.parametrize("output_type", [City, Literal["yes", "no"]])
def test_an_answer_has_its_type(smol, output_type):
    agent = ReActAgent(llm=smol(max_tokens=96))
    result = agent.run("Is Paris a capital?", output_type=output_type, return_state=True)
    assert isinstance(result.final_result, City) or result.final_result in ("yes", "no")
    assert result.step_count == 1


def test_doctor(llama_url):
    model = {"base_url": llama_url, "max_tokens": 8, "timeout": 200, "context_window": 8192}
    Path("agent.json").write_text(json.dumps({"model": {"use": "vllm", "model": "smol", **model}}))
    outcome = CliRunner().invoke(doctor, ["agent.json"])
    assert "context_window: 2048" in outcome.output
    assert "ok    streaming" in outcome.output
    assert "ok    usage" in outcome.output
