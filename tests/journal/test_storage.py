import json
import shutil
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

import qitos
from qitos.checkpoint import CheckpointConfig, SqliteCheckpointStore
from qitos.core._snapshot import clone
from qitos.core.errors import TraceError
from qitos.tracing import Trace
from qitos.tracing._delta import diff, patch
from qitos.tracing._items import pack, unpack
from support.agents import files_of, react, run

SAMPLES = Path(__file__).parent / "samples"
KEYS = st.sampled_from(["a", "b", "$message", "$literal"])
VALUES = st.recursive(
    st.none() | st.integers(2, 5) | st.sampled_from(["x" * 90, "x" * 99, ""]),
    lambda inner: st.lists(inner, max_size=8) | st.dictionaries(KEYS, inner),
)


@given(VALUES, VALUES)
def test_a_patch_undoes_a_diff(old, new):
    stored = json.dumps(pack(diff(old, new)))
    assert patch(clone(old), unpack(json.loads(stored))) == new


def test_a_sliding_window_is_stored_as_its_ends():
    old, new = ["task", *range(50)], ["task", "summary", *range(3, 53)]
    assert diff(old, new) == [["splice", [], 1, 3, ["summary"]], ["append", [], [50, 51, 52]]]


@pytest.fixture
def agent():
    def essay():
        return "long " * 10_000

    return react("Action: essay()", "Final Answer: ok", toolset=[essay])


def test_a_torn_last_line_is_dropped_with_a_notice(agent, caplog):
    events = Path(run(agent).run_dir, "events.jsonl")
    events.write_bytes(events.read_bytes()[:-9])
    assert qitos.resume(events.parent, agent).final_result == "ok"
    assert "incomplete" in caplog.text and len(agent.llm.requests) == 2
    assert Trace(events.parent).end["stop_reason"] == "final"


def _edit(change):
    def damage(run_dir):
        events = run_dir / "events.jsonl"
        events.write_text("".join(change(events.read_text().splitlines(keepends=True))))

    return damage


@pytest.mark.parametrize(
    ("damage", "problem"),
    [
        (_edit(lambda lines: [*lines[:4], "{oops\n", *lines[5:]]), r"events\.jsonl:5: damaged"),
        (_edit(lambda lines: lines[:4] + lines[5:]), r"events\.jsonl:5: damaged"),
        (
            _edit(lambda lines: [line.replace('"changes"', '"chXnges"') for line in lines]),
            r"events\.jsonl:2: damaged",
        ),
        (
            _edit(lambda lines: [line.replace('"append"', '"splice"') for line in lines]),
            r"events\.jsonl:\d+: damaged",
        ),
        (
            _edit(lambda lines: [lines[0].replace('version":2', 'version":9'), *lines[1:]]),
            r"jsonl:1: .*Upgrade",
        ),
        (
            lambda run_dir: shutil.rmtree(run_dir / "assets"),
            r"events\.jsonl:\d+: the asset .* is missing",
        ),
        (
            lambda run_dir: (run_dir / "manifest.json").write_text('{"format_version": 9}'),
            r"manifest\.json:1: .*Upgrade",
        ),
    ],
)
def test_other_damage_names_the_file_and_line_and_changes_nothing(agent, damage, problem):
    run_dir = Path(run(agent).run_dir)
    damage(run_dir)
    before = files_of(Path("runs"))
    for action in (qitos.rerun, qitos.resume, lambda *args: qitos.fork(*args, step=1)):
        with pytest.raises(TraceError, match=problem):
            action(run_dir, agent)
    assert files_of(Path("runs")) == before


FULL_DISK = """
import resource, signal, sys
from qitos.kit import ReActAgent
def pay():
    print("paid")
agent = ReActAgent(llm=lambda messages: "Action: pay()", toolset=[pay])
agent.run("warm up", 1, trace=False)
signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
resource.setrlimit(resource.RLIMIT_FSIZE, (int(sys.argv[1]),) * 2)
result = agent.run("x", 999, True)
print(result.stop_reason, result.error)
"""


@pytest.mark.parametrize("size", [6000, 6400, 6800])
def test_a_full_disk_stops_the_run_before_an_unrecorded_side_effect(size):
    printed = subprocess.check_output([sys.executable, "-c", FULL_DISK, str(size)], text=True)
    assert "unrecoverable_error The trace cannot be written" in printed
    intents = [
        e
        for e in Trace(next(Path("runs").iterdir())).effects.values()
        if e.intent["kind"] == "tool"
    ]
    assert printed.count("paid") - 1 == len(intents) > 0


def test_the_version_1_trace_opens_and_forks():
    trace = Trace(SAMPLES / "trace-v1")
    assert [row["action_results"] for row in trace.step_rows()] == [[3], [12], []]
    assert trace.manifest["summary"]["final_result"] == "12"
    assert qitos.rerun(trace.run_dir).matched
    assert qitos.fork(trace.run_dir, step=1, trace_logdir="runs").final_result == "12"


def test_the_version_1_checkpoints_open_and_go_on():
    with closing(SqliteCheckpointStore(shutil.copy(SAMPLES / "checkpoints-v1.db", "."))) as store:
        first = store.list(CheckpointConfig("sample"))[-1]
        agent = react("Final Answer: 3")
        assert agent.run("Sum.", checkpoint_store=store, checkpoint_config=first.config) == "3"
    assert agent.llm.said() == "Observation: 3"
