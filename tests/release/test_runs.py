"""Each run that the release recorded opens, reruns, resumes and forks.

``expected.json`` is what the release itself made of the run.
"""

import json
from pathlib import Path

import pytest
from release import untouched
from release.scene import RUN, is_call, journals, outcome

from qitos.qita import read_runs, read_steps
from qitos.tracing import Trace

GROUPS = {"untouched": untouched.SCENES}
WITH_NO_CALL = ("task_validation_failed", "env_capability_mismatch")
RUNS = [
    f"{group}/{name}/{ending}"
    for group, scenes in GROUPS.items()
    for name in scenes
    for ending in (["whole"] if name in WITH_NO_CALL else ["whole", "killed"])
]


@pytest.fixture(params=RUNS)
def scene(request, recorded, monkeypatch):
    group, name, _ = request.param.split("/")
    recorded(request.param)
    scene = GROUPS[group][name]()
    for variable, value in scene.variables.items():
        monkeypatch.setenv(variable, value)
    return scene


def expected(what):
    return json.loads(Path("expected.json").read_text())[what]


def stored():
    return {path: path.read_bytes() for path in RUN.rglob("*") if path.is_file()}


def test_it_opens_and_reruns(scene):
    before, events = stored(), journals(RUN)["."]
    steps = sum(event["type"] == "step_end" for event in events)
    trace = Trace(RUN)
    assert (len(trace.events), trace.step_count) == (len(events), steps)
    assert not any(row.get("problem") for row in read_runs(RUN))
    own = [row for row in read_steps(RUN) if row["run_id"] == RUN.name]
    assert sum(row["finished"] for row in own) == steps

    report = scene.rerun()
    assert report.matched, str(report.divergence)
    assert stored() == before


def test_it_resumes(scene):
    before = journals(RUN)
    assert outcome(scene.resume) == expected("resume")
    after = journals(RUN)
    for folder, old in before.items():
        assert after[folder][: len(old)] == old
        finished = {e["path"] for e in old if is_call(e) and "value" in e}
        assert not finished & {e.get("path") for e in after[folder][len(old) :]}
    report = scene.rerun()
    assert report.matched, str(report.divergence)


def test_it_forks(scene):
    before = stored()
    assert outcome(scene.fork) == expected("fork")
    assert stored() == before
    [fork] = RUN.parent.glob("*_fork_*")
    report = scene.rerun(fork)
    assert report.matched, str(report.divergence)
