import threading

import pytest
from teams.standins import aggregator, knows, text_of

import qitos
from qitos import ConfigError
from qitos.config import Config
from qitos.core.errors import ModelError
from qitos.recipes import MoACritic, MoAOrchestrator
from support.agents import Recorder, react, run
from support.cli import scripted
from support.http import Reply, completion, serve


def test_each_layer_builds_on_the_last():
    result = run(MoAOrchestrator(aggregator, [*map(knows, "abc")], max_rounds=2))
    assert result.state.layers == [["a", "b", "c"], ["abc"] * 3]
    assert result.final_result == "abc"


def test_a_layer_is_asked_at_once_and_a_given_critic_governs():
    together, calls = threading.Barrier(5, timeout=30), []

    def model(messages):
        calls.append(text_of(messages).count("Proposal"))
        return f"seat{together.wait()}" if len(calls) <= 10 else "Final Answer: all"

    assert MoAOrchestrator(llm=model).run("Go.", critics=[MoACritic(5, 2)]) == "all"
    assert calls == [0] * 5 + [5] * 6


def test_it_survives_failed_proposers():
    proposers = [knows("a"), Recorder(OSError("No route.")), Recorder(""), react("Final Answer: d")]
    agent = MoAOrchestrator(aggregator, proposers)
    result = run(agent)
    assert result.final_result == "ad"
    assert result.state.failures == [
        "Layer 1, proposer 2: OSError: No route.",
        "Layer 1, proposer 3: no answer.",
    ]
    assert qitos.rerun(result.run_dir, agent).matched


def test_when_all_fail_the_run_fails_and_can_be_resumed():
    agent = MoAOrchestrator(aggregator, [Recorder(ModelError("Down."), c) for c in "ab"])
    failed = run(agent)
    assert "Every proposer failed" in failed.error
    assert qitos.resume(failed.run_dir, agent).final_result == "ab"


def test_proposers_from_a_config_rerun_without_their_server(monkeypatch):
    def answer(request):
        body = request.json
        return (
            Reply({"error": "No."}, 404)
            if body["model"] == "gone"
            else completion(f"s{body['seed']}")
        )

    served = {"use": "openai-compatible", "base_url": "${PROPOSER_URL}", "seed": 0}
    proposers = [{**served, "model": name} for name in ("m", "m", "gone")]
    with serve(answer) as server:
        monkeypatch.setenv("PROPOSER_URL", server.url)
        config = Config({"agent": {"use": "moa", "proposers": proposers}, "model": scripted("x")})
        result = config.run("Go.")
    monkeypatch.delenv("PROPOSER_URL")
    assert result.state.layers == [["s0", "s1"]] and qitos.rerun(result.run_dir).matched


def test_mistakes_are_named():
    with pytest.raises(ConfigError, match=r"proposers\[1\]: no model named"):
        MoAOrchestrator(aggregator, [scripted(), "gpt"])


def test_a_resume_does_not_revive_a_proposer_that_the_layer_went_on_without():
    flaky = Recorder(ModelError("Down."), "Final Answer: z")
    agent = MoAOrchestrator(aggregator, [Recorder("Final Answer: a"), flaky], toolset=["math"])
    stopped = run(agent, max_steps=1)
    assert qitos.resume(stopped.run_dir, agent, max_steps=2).final_result == "a"
    assert len(flaky.requests) == 1


def test_the_critic_collects_any_agents_answers_for_a_synthesis():
    agent = react("Action: add(a=1, b=1)", *(f"Final Answer: {x}" for x in ("a", "b", "ab")))
    assert agent.run("Spell.", critics=[MoACritic(proposer_count=2)]) == "ab"
    assert "Proposal 1:\na\n\nProposal 2:\nb" in agent.llm.requests[-1][0]["content"]
