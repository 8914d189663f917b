"""Each run that the release recorded opens, reruns, resumes and forks.

``expected.json`` is what the release itself made of the run.
"""

import json
from pathlib import Path

import pytest
from release import touched, untouched
from release.scene import RUN, is_call, journals, outcome

import qitos
from qitos.qita import read_runs, read_steps
from qitos.tracing import Trace

GROUPS = {"untouched": untouched.SCENES, "touched": touched.SCENES}
# Filed as untouched, until a later fix changed their prompts: LATS now shows each failed path.
TOUCHED_SINCE = ("untouched/lats-env/", "untouched/lats-files/")
WITH_NO_CALL = ("task_validation_failed", "env_capability_mismatch")
RUNS = [
    f"{group}/{name}/{ending}"
    for group, scenes in GROUPS.items()
    for name in scenes
    for ending in (["whole"] if name in WITH_NO_CALL else ["whole", "killed"])
]


pytestmark = pytest.mark.parametrize("run", RUNS)


@pytest.fixture
def scene(run, recorded, monkeypatch):
    group, name, _ = run.split("/")
    recorded(run)
    scene = GROUPS[group][name]()
    for variable, value in scene.variables.items():
        monkeypatch.setenv(variable, value)
    return scene


def is_touched(run):
    return run.startswith(("touched/", *TOUCHED_SINCE))


def check_outcome(run, what, go):
    now, then = outcome(go), json.loads(Path("expected.json").read_text())[what]
    if is_touched(run):  # a fix may mend a call, rename a tool or move a summary
        then |= {key: now[key] for key in ("calls_made", "calls_in_the_trace")}
    assert now == then
    return now


def check_rerun(run, report):
    said = str(report.divergence)
    blames_qitos = "QitOS itself has changed" in said and f"0.1.0 to {qitos.__version__}" in said
    assert report.matched or (is_touched(run) and blames_qitos), said


def stored():
    return {path: path.read_bytes() for path in RUN.rglob("*") if path.is_file()}


def test_it_opens_and_reruns(run, scene):
    before, events = stored(), journals(RUN)["."]
    steps = sum(event["type"] == "step_end" for event in events)
    trace = Trace(RUN)
    assert (len(trace.events), trace.step_count) == (len(events), steps)
    assert not any(row.get("problem") for row in read_runs(RUN))
    own = [row for row in read_steps(RUN) if row["run_id"] == RUN.name]
    assert sum(row["finished"] for row in own) == steps

    check_rerun(run, scene.rerun())
    assert stored() == before


def test_it_resumes(run, scene):
    before = journals(RUN)
    now = check_outcome(run, "resume", scene.resume)
    begun = sum(e["type"] == "intent" and is_call(e) for old in before.values() for e in old)
    tool_calls = [name for name in now["calls_made"] if name != "model"]
    assert len(tool_calls) <= now["calls_in_the_trace"] - begun
    after = journals(RUN)
    for folder, old in before.items():
        assert after[folder][: len(old)] == old
        finished = {e["path"] for e in old if is_call(e) and "value" in e}
        assert not finished & {e.get("path") for e in after[folder][len(old) :]}
    check_rerun(run, scene.rerun())
    if is_touched(run):  # now that two versions have written to it
        assert outcome(scene.resume)["calls_made"] == []
        assert journals(RUN) == after


def test_it_forks(run, scene):
    before = stored()
    check_outcome(run, "fork", scene.fork)
    assert stored() == before
    [fork] = RUN.parent.glob("*_fork_*")
    report = scene.rerun(fork)
    assert report.matched, str(report.divergence)
