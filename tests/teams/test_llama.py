"""On real llama.cpp. The model is tiny and cut short, so its answers are not judged."""

import json
import subprocess
import urllib.request
from pathlib import Path

import pytest

import qitos
from support.cli import QITOS, write_config
from support.http import serve

NEVER = "teams.standins:never_satisfied"
AGENTS = [
    {"use": "self-refine", "max_refinements": 1, "evaluator": NEVER},
    {"use": "reflexion", "max_reflections": 1, "trial_steps": 1, "evaluator": NEVER},
    {"use": "lats", "max_simulations": 2, "samples": 2, "evaluator": NEVER},
    {"use": "moa", "proposer_count": 2},
    {"use": "magentic-one", "max_rounds": 1},
]
KILLED_AT = 3


@pytest.mark.parametrize("agent", AGENTS, ids=lambda agent: agent["use"])
def test_it_is_killed_resumes_to_an_end_and_reruns_offline(agent, llama_url, monkeypatch):
    def forward(request):
        if len(proxy.requests) == KILLED_AT:
            process.kill()
            return b""
        headers = {"Content-Type": "application/json"}
        onward = urllib.request.Request(llama_url + request.path, request.body, headers)
        with urllib.request.urlopen(onward, timeout=200) as reply:
            body = json.load(reply)
        body["choices"][0]["finish_reason"] = "stop"  # twelve tokens are quick, and must be used
        return body

    monkeypatch.setenv("PYTHONPATH", str(Path(__file__).parents[1]))
    toolsets = ["math"] if agent["use"] == "reflexion" else []
    with serve(forward) as proxy:
        model = {
            "model": "smol",
            "base_url": proxy.url,
            "max_tokens": 12,
            "seed": 1,
            "timeout": 200,
        }
        config = write_config(agent=agent, model=model, toolsets=toolsets)
        process = subprocess.Popen([*QITOS, "run", config, "What is 17 times 23?", "--json"])
        assert process.wait() == -9
        (run_dir,) = Path("runs").iterdir()
        result = qitos.resume(run_dir)
    assert result.error is None and result.stop_reason in ("final", "critic_stop")
    assert not result.usage.get("estimated")
    at_once = agent.get("samples", 1)
    assert 1 <= len(proxy.requests) - result.usage["calls"] <= at_once, "a call was made again"
    assert qitos.rerun(run_dir).matched
