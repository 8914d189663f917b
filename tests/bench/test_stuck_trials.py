"""A trial does not stay in error once the cause has passed."""

import json
from pathlib import Path

import pytest

import qitos
from qitos.bench._analysis.outages import own_outage
from qitos.engine import RecoveryPolicy
from qitos.kit import ReActAgent


class Buggy(ReActAgent):
    def reduce(self, state, observation, decision):
        raise KeyError("score")


def failing(times):
    failures = [ConnectionError("reset by peer")] * times

    def model(messages):
        if failures:
            raise failures.pop()
        return "Final Answer: 3"

    return model


def run(agent):
    options = {"recovery_policy": RecoveryPolicy(backoff_seconds=0)}
    return Path(agent.run("Add.", None, True, trace_logdir="runs", engine_kwargs=options).run_dir)


def test_a_failure_that_was_recovered_from_is_no_outage():
    assert own_outage(run(Buggy(llm=failing(2)))) is None
    assert "reset by peer" in own_outage(run(Buggy(llm=failing(99))))


@pytest.mark.parametrize("lost_events", [0, 1])
@pytest.mark.parametrize(("kind", "status"), [(ReActAgent, "completed"), (Buggy, "failed")])
def test_a_resume_completes_a_record_that_was_cut_at_its_end(kind, status, lost_events):
    agent = kind(llm=failing(0))
    run_dir = run(agent)
    manifest, events = run_dir / "manifest.json", run_dir / "events.jsonl"
    whole, lines = json.loads(manifest.read_text()), events.read_text().splitlines(keepends=True)
    manifest.write_text(json.dumps(whole | {"status": "running", "summary": None}))
    events.write_text("".join(lines[: len(lines) - lost_events]))

    qitos.resume(run_dir, agent)
    mended = json.loads(manifest.read_text())
    assert mended["status"] == status and own_outage(run_dir) is None
    for key in ("stop_reason", "final_result", "error"):
        assert mended["summary"][key] == whole["summary"][key]
