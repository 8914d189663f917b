import enum
import json
import sqlite3
import subprocess
import sys
from contextlib import closing
from dataclasses import dataclass, field
from pathlib import Path

import pytest

import qitos
from qitos import AgentModule, Engine, StateSchema
from qitos.checkpoint import (
    Checkpoint,
    CheckpointConfig,
    DurabilityMode,
    InMemoryCheckpointStore,
    SqliteCheckpointStore,
    StateVersionTracker,
    fork_checkpoint,
)
from qitos.core.errors import TraceError
from qitos.engine import RuntimeBudget
from qitos.kit import WindowMemory
from qitos.tracing import TraceWriter
from support.agents import Recorder, react

ADD, DONE = "Action: add(a=1, b=2)", "Final Answer: 3"


class Mood(enum.Enum):
    CALM = "calm"


@dataclass
class Leaf:
    at: tuple[int, int]
    mood: Mood


@dataclass
class Tree(StateSchema):
    leaves: dict[int, list[Leaf]] = field(default_factory=dict)
    tags: set[str] = field(default_factory=set)
    best: Leaf | None = None


class Grower(AgentModule):
    def __init__(self, *replies):
        super().__init__(llm=Recorder(*replies), toolset=["math"], memory=WindowMemory())

    def init_state(self, task, **kwargs):
        return Tree(task=task)

    def reduce(self, state, observation, decision):
        state.best = Leaf((state.current_step, 0), Mood.CALM)
        state.leaves[state.current_step] = [state.best]
        state.tags.add(decision.mode)
        return state


@pytest.fixture(params=["memory", "sqlite"])
def store(request):
    with closing(qitos.plugins.create("checkpoint_store", request.param)) as store:
        yield store


def test_a_run_goes_on_from_a_checkpoint_with_its_state_history_and_memory(store):
    whole = Grower(ADD, ADD, DONE)
    expected = Engine(whole).run("Grow.")
    first = Engine(Grower(ADD), RuntimeBudget(2), checkpoint_store=store).run("Grow.")
    thread = CheckpointConfig(first.run_id)
    saved = store.get_tuple(thread).checkpoint
    assert (saved.step, saved.state_versions["leaves"], saved.state_versions["tags"]) == (2, 2, 1)
    assert saved.parent_id == store.list(thread)[1].checkpoint.id

    agent = Grower(DONE)
    result = Engine(agent, checkpoint_store=store).run("Grow.", checkpoint_config=thread)
    assert (result.state, result.run_id) == (expected.state, first.run_id)
    assert agent.llm.requests == whole.llm.requests[2:]
    assert agent.memory.retrieve() == whole.memory.retrieve()


@pytest.mark.parametrize("new_thread", [None, "other"])
def test_forks_leave_the_original(store, new_thread):
    thread = CheckpointConfig("main")
    engine = Engine(
        Grower(ADD, ADD, DONE), checkpoint_store=store, trace_writer=TraceWriter("runs")
    )
    engine.run("x", checkpoint_config=thread)
    originals = store.list(thread)
    forked = fork_checkpoint(store, originals[-1].config, new_thread)
    assert store.get_tuple(forked).checkpoint.parent_id == originals[-1].checkpoint.id
    engine = Engine(
        Grower("Final Answer: early"), checkpoint_store=store, trace_writer=TraceWriter("runs")
    )
    result = engine.run("x", checkpoint_config=forked)
    assert (result.final_result, result.step_count) == ("early", 2)
    assert store.list(thread)[-3:] == originals
    assert len(store.list(CheckpointConfig(new_thread or "main"))) == (2 if new_thread else 5)
    assert qitos.rerun(result.run_dir, Grower()).matched


@pytest.mark.parametrize(
    ("mode", "steps"), [("sync", [3, 2, 1]), ("async", [3, 2, 1]), ("exit", [3])]
)
def test_durability(store, mode, steps):
    result = Engine(
        Grower(ADD, ADD, DONE), checkpoint_store=store, checkpoint_durability=DurabilityMode(mode)
    ).run("x")
    assert [found.checkpoint.step for found in store.list(CheckpointConfig(result.run_id))] == steps


def test_a_checkpoint_is_a_shortcut_into_the_journal():
    calls, store = [], InMemoryCheckpointStore()

    def pay():
        calls.append(1)
        if len(calls) == 3:
            raise KeyboardInterrupt

    agent = react("Action: pay()", "Action: pay()\nAction: pay()", DONE, toolset=[pay])
    thread = {"checkpoint_store": store, "checkpoint_config": CheckpointConfig("t")}
    with pytest.raises(KeyboardInterrupt):
        agent.run("x", **thread)
    assert agent.run("x", **thread) == "3"
    assert (len(calls), len(agent.llm.requests)) == (3, 3)
    assert qitos.rerun("runs/t", agent).matched


SHARER = """
import sys
from qitos.checkpoint import CheckpointConfig
from qitos.kit import ReActAgent
reply = f"Thought: {'x' * 1000}\\nAction: add(a=1, b=2)"
thread = {"checkpoint_store": "sqlite", "checkpoint_config": CheckpointConfig(sys.argv[1])}
ReActAgent(llm=lambda messages: reply, toolset=["math"]).run("x", 60, trace=False, **thread)
"""


def test_processes_share_a_file_that_grows_with_what_changed():
    processes = [subprocess.Popen([sys.executable, "-c", SHARER, name]) for name in "abc"]
    assert [process.wait() for process in processes] == [0, 0, 0]
    with closing(SqliteCheckpointStore()) as store:
        assert [len(store.list(CheckpointConfig(name))) for name in "abc"] == [60] * 3
    assert Path("checkpoints.db").stat().st_size < 180 * 3000  # whole copies would take 30 KB each


def test_a_newer_or_damaged_file_is_refused():
    with closing(sqlite3.connect("new.db")) as db:
        db.execute("PRAGMA user_version = 99")
    Path("junk.db").write_text("not a database " * 99)
    for name, problem in (("new.db", "Upgrade"), ("junk.db", "not a database")):
        with pytest.raises(TraceError, match=f"{name}.*{problem}"):
            SqliteCheckpointStore(name).get_tuple(CheckpointConfig("t"))


def test_the_version_tracker():
    tracker = StateVersionTracker()
    tracker.bump("a")
    tracker.bump_from_diff({"a": 1, "b": 1, "c": None}, {"a": 2, "b": 1})
    assert (tracker.snapshot(), tracker.get("b")) == ({"a": 2, "c": 1}, 0)


def test_a_checkpoint_goes_through_json_for_a_store_of_ones_own():
    store = InMemoryCheckpointStore()
    result = Engine(Grower(ADD, DONE), checkpoint_store=store).run("Grow.")
    saved = store.get_tuple(CheckpointConfig(result.run_id)).checkpoint
    payload = json.loads(json.dumps(saved.to_dict()))
    assert Checkpoint.from_dict(payload) == saved
    with pytest.raises(TraceError, match="newer QitOS"):
        Checkpoint.from_dict(payload | {"format_version": 99})
