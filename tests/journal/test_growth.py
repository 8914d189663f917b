"""A trace grows with what changed."""

import json
import random
import shutil
from pathlib import Path

import pytest

import qitos
from qitos import Decision
from qitos.core._snapshot import clone
from qitos.core.errors import TraceError
from qitos.core.memory import MemoryRecord
from qitos.engine.critic import Critic
from qitos.kit import ReActAgent, WindowMemory
from qitos.tracing._delta import diff, patch, patched


def size_of(folder):
    return sum(path.stat().st_size for path in Path(folder).rglob("*") if path.is_file())


@pytest.mark.parametrize("seed", range(20))
def test_a_few_edits_anywhere_in_a_list_are_stored_as_those(seed):
    rng = random.Random(seed)
    shape = rng.choice([str, lambda n: {"id": n, "tags": [n]}, lambda n: [n, n / 2]])
    old = [shape(n) for n in rng.sample(range(10**6), 400)]
    new = clone(old)
    for _ in range(3):
        item = rng.choice([new.pop(rng.randrange(len(new))), shape(rng.random())])
        new.insert(rng.choice([0, rng.randrange(len(new)), len(new)]), item)
    changes, before = diff(old, new), clone(old)
    assert len(json.dumps(changes)) < 700
    assert patched(old, changes) == new and old == before
    assert patch(old, changes) == new


def test_a_diff_tells_numbers_and_orders_apart():
    old = {"a": [1, {"n": 0}], "b": 1, "c": 2}
    new = {"b": 1.0, "a": [True, {"n": False}], "c": 2}
    for before, after in ((old, new), (new, old), (old["a"], new["a"])):
        assert repr(patch(clone(before), diff(before, after))) == repr(after)


class Waiter(ReActAgent):
    def decide(self, state, observation):
        return Decision.wait()

    def reduce(self, state, observation, decision):
        note = (random.Random(state.current_step).random(), "x" * 100)
        state.metadata["ranked"] = sorted([note, *state.metadata.get("ranked", [])])
        state.metadata.setdefault("seen", set()).add(note)


class Collector(Critic):
    def __init__(self):
        self.seen = set()

    def evaluate(self, state, decision, results):
        self.seen.add(f"{state.current_step} " * 40)
        return {"action": "continue"}


def test_sorted_lists_and_sets_cost_one_item_a_step():
    short, long = (
        size_of(Waiter().run("Wait.", steps, True, critics=[Collector()]).run_dir)
        for steps in (30, 120)
    )
    assert long < 4.5 * short


class Counting(ReActAgent):
    def decide(self, state, observation):
        return (
            Decision.final(len(self.memory.retrieve())) if state.current_step else Decision.wait()
        )


def test_runs_share_one_copy_of_a_large_memory_and_a_fork_reads_it():
    def agent():
        return Counting(memory=WindowMemory(50))

    writer = agent()
    for n in range(49):
        writer.memory.append(MemoryRecord("fact", f"{n} " * 400))
    runs = [writer.run(f"Task {n}.", return_state=True).run_dir for n in range(6)]
    assert size_of("runs/.memory") < 70_000 and max(map(size_of, runs)) < 80_000
    assert "$record" not in Path(runs[-1], "events.jsonl").read_text().splitlines()[1]

    Path("runs").rename("moved")
    last, reader = Path("moved", Path(runs[-1]).name), agent()
    assert qitos.fork(last, reader, step=1).final_result == 50
    assert reader.memory.retrieve() == writer.memory.retrieve()

    shutil.rmtree("moved/.memory")
    assert qitos.rerun(last, agent()).matched
    with pytest.raises(TraceError, match=r"\.memory"):
        qitos.fork(last, agent(), step=1)
