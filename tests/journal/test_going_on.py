"""What must survive, and what must not be repeated, when a run goes on in any way."""

import shutil
from collections import defaultdict, deque
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path

import pytest

import qitos
from qitos import ConfigError, Decision, StateSchema, Task, TaskResource, tool
from qitos.checkpoint import CheckpointConfig, InMemoryCheckpointStore
from qitos.config import Config
from qitos.core.effects import parallel
from qitos.core.env import EnvStepResult
from qitos.core.errors import ModelError
from qitos.engine import Critic
from qitos.kit import ReActAgent, WindowMemory
from qitos.kit.tool import EditorToolSet
from support.agents import Recorder, react, run
from support.cli import scripted
from support.programs import require_program

ADD, DONE = "Action: add(a=1, b=2)", "Final Answer: 3"


@dataclass
class Shape:
    name: str


@dataclass
class Square(Shape):
    side: int


@dataclass
class Rich(StateSchema):
    plan: list[str] = field(default_factory=list)
    visited: set = field(default_factory=set)
    groups: dict[str, list] = field(default_factory=lambda: defaultdict(list))
    recent: deque = field(default_factory=lambda: deque(maxlen=2))
    grid: dict[tuple[int, int], int] = field(default_factory=dict)
    shapes: list[Shape] = field(default_factory=list)


class Collector(ReActAgent):
    def init_state(self, task, plan=(), **kwargs):
        return Rich(task=task, plan=list(plan))

    def reduce(self, state, observation, decision):
        step = state.current_step
        state.visited.add((step, 0))
        state.groups[f"g{step}"].append(step)
        state.recent.append(step)
        state.grid[step, 0] = step
        state.shapes.append(Square("s", step))
        state.log = [*getattr(state, "log", []), step]
        return state


def test_the_whole_state_survives_a_fork_and_a_checkpoint():
    def agent(*replies):
        return Collector(llm=Recorder(*replies), toolset=["math"])

    store = InMemoryCheckpointStore()
    whole = run(agent(ADD, ADD, ADD, DONE), plan=["a", "b"], checkpoint_store=store)
    second = store.list(CheckpointConfig(whole.run_id))[-2].config
    for result in (
        qitos.fork(whole.run_dir, agent(ADD, DONE), step=2),
        run(agent(ADD, DONE), checkpoint_store=store, checkpoint_config=second),
    ):
        assert vars(result.state) == vars(whole.state)
    assert qitos.fork(whole.run_dir, agent(DONE), step=2, plan=["c"]).state.plan == ["c"]


def test_an_argument_that_is_not_data_is_asked_for_again():
    run_dir = run(react(DONE), where=Path("x")).run_dir
    with pytest.raises(ConfigError, match="where="):
        qitos.rerun(run_dir, react())
    assert qitos.rerun(run_dir, react(), where=Path("x")).matched


def test_a_critics_set_is_the_runs_own_and_survives_a_fork():
    class NoRepeats(Critic):
        def __init__(self):
            self.seen = set()

        def evaluate(self, state, decision, results):
            is_repeat = str(decision.actions) in self.seen
            self.seen.add(str(decision.actions))
            return {"action": "stop" if is_repeat else "continue"}

    critics = [NoRepeats()]
    first, second = (run(react(ADD), critics=critics) for _ in range(2))
    forked = qitos.fork(first.run_dir, react(ADD), step=1, critics=critics)
    assert first.step_count == second.step_count == forked.step_count == 2


def test_a_shared_memory_loses_nothing_and_a_fork_does_not_see_the_future():
    agent = react(ADD, memory=WindowMemory(99))
    first = run(agent, "first", max_steps=2)
    run(agent, "second", max_steps=1)
    before = agent.memory.retrieve()
    seen = []
    agent.should_stop = lambda state: seen.append(len(agent.memory.retrieve()))
    qitos.fork(first.run_dir, agent, step=1)
    assert (seen, agent.memory.retrieve()) == ([2, 3], before)
    del agent.should_stop
    qitos.resume(first.run_dir, agent, max_steps=3)
    assert agent.memory.retrieve()[:-1] == before


@pytest.mark.parametrize("how", ["parallel", "child", "effect"])
def test_each_kind_of_outage_can_be_resumed(how):
    is_down, answered = True, []

    def model(messages):
        if is_down and messages[-1]["content"] == "a":
            raise ModelError("503")
        answered.append(messages[-1]["content"])
        return DONE

    class Asks(ReActAgent):
        def decide(self, state, observation):
            if how == "parallel":
                parallel(lambda text: self.llm([{"role": "user", "content": text}]), "ab", 1)
            elif how == "child":
                [ReActAgent(llm=model).run(text).strip() for text in "ba"]
            else:
                for text in "ba":
                    qitos.effect(text, lambda t=text: model([{"content": t}]), idempotent=True)
            return Decision.final("ok")

    run_dir = run(Asks(llm=model)).run_dir
    is_down = False
    assert qitos.resume(run_dir, Asks(llm=model)).final_result == "ok"
    assert answered == ["b", "a"] and qitos.rerun(run_dir, Asks(llm=model)).matched


def test_rules_bind_an_agent_inside_a_tool_and_can_settle_a_pending_approval():
    inner = react(ADD, DONE)
    outer = react("Action: ask()", DONE, toolset=[tool(name="ask")(lambda: inner.run("x"))])
    assert run(outer, permissions={"ask": ["add"]}).stop_reason == "approval_required"
    agent = react(ADD, DONE)
    waiting = run(agent, permissions={"ask": ["add"]})
    assert qitos.resume(waiting.run_dir, agent, permissions={"allow": ["add"]}).final_result == "3"


def test_a_rerun_notices_rules_limits_and_the_transports_own_prompt():
    config = Config({"model": scripted(ADD, DONE), "toolsets": ["math"]})
    run_dir = config.run("x").run_dir
    changes = {"permissions.deny": ["add"], "max_steps": 1, "model.system_prompt": "In French."}
    kinds = [qitos.rerun(run_dir, overrides={k: v}).divergence.kind for k, v in changes.items()]
    assert kinds == ["calls", "stop", "prompt"]
    assert qitos.rerun(run_dir, overrides={"max_steps": 50}).matched


def test_a_call_from_a_stray_thread_is_flagged_and_never_made_in_a_rerun():
    class Threads(ReActAgent):
        def decide(self, state, observation):
            with ThreadPoolExecutor(1) as pool:
                return Decision.final(pool.submit(lambda: self.llm([])).result())

    agent = Threads(llm=Recorder("hi"))
    with pytest.warns(RuntimeWarning, match="parallel"):
        result = run(agent)
    assert not qitos.rerun(result.run_dir, agent).matched
    assert len(agent.llm.requests) == 1


def test_a_thread_takes_a_larger_budget_and_then_a_new_task():
    agent = react(ADD, ADD, DONE, "Final Answer: Rome")
    thread = {
        "checkpoint_store": InMemoryCheckpointStore(),
        "checkpoint_config": CheckpointConfig("t"),
    }
    assert agent.run("Add.", 2, **thread) is None
    assert agent.run("Add.", 9, **thread) == "3"
    assert agent.run("Capital of Italy?", **thread) == "Rome"
    assert agent.llm.requests[-1][1]["content"] == "Add."


def test_a_thread_cut_off_before_its_first_checkpoint_repeats_nothing():
    payments = []

    def pay():
        payments.append(1)

    def interrupt():
        raise KeyboardInterrupt

    agent = react("Action: pay()\nAction: interrupt()", DONE, toolset=[pay, interrupt])
    thread = {
        "checkpoint_store": InMemoryCheckpointStore(),
        "checkpoint_config": CheckpointConfig("t"),
    }
    with pytest.raises(KeyboardInterrupt):
        agent.run("Pay.", **thread)
    assert (agent.run("Pay.", **thread), payments) == ("3", [1])


def test_the_next_turn_hears_of_a_step_that_was_cut_short():
    agent = react(f"{ADD}\nAction: launch()", DONE)
    cut = run(agent, "First.", permissions={"ask": ["launch"]})
    run(agent, "Second.", continue_from=cut)
    assert all(
        part in agent.llm.said() for part in ("Second.", "First.", 'add {"a": 1, "b": 2} -> 3')
    )


def test_a_fork_keeps_edits_to_resources_leaves_out_keys_and_moves_with_its_files(monkeypatch):
    require_program("git")
    monkeypatch.setenv("SOME_API_KEY", "sk-9d8c7b6a5f")
    Path("work").mkdir()
    Path("work/.env").write_text("SOME_API_KEY=sk-9d8c7b6a5f")
    Path("data").write_text("original")

    class Writes(ReActAgent):
        def reduce(self, state, observation, decision):
            if state.current_step == 0:
                qitos.effect("edit", lambda: Path("work/m").write_text("edited"))
            return state

    agent = Writes(
        llm=Recorder("?", "Action: append_file(path='n', content='x')"), toolset=["codebase"]
    )
    task = Task(
        "t", "x", resources=[TaskResource("file", str(Path("data").absolute()), mount_to="m")]
    )
    parent = run(agent, task, workspace="work", snapshots=True, max_steps=2)
    shutil.move(qitos.fork(parent.run_dir, agent, step=1).run_dir, "moved")
    qitos.resume("moved", agent, max_steps=3)
    assert {p.name: p.read_text() for p in Path("moved/workspace").iterdir()} == {
        "m": "edited",
        "n": "xx",
    }


def test_toolsets_with_different_roots_resume():
    registry = qitos.ToolRegistry()
    for name in "ab":
        Path(name).mkdir()
        registry.register_toolset(EditorToolSet(name), name)
    agent = ReActAgent(llm=Recorder("Action: b.list_tree()"), tool_registry=registry)
    assert qitos.resume(run(agent, max_steps=1).run_dir, agent, max_steps=2).step_count == 2


def test_an_env_that_cannot_be_restored_says_so():
    class Game(qitos.Env):
        def step(self, action, state=None):
            return EnvStepResult()

    agent = react("Action: move()")
    qitos.resume(run(agent, env=Game(), max_steps=1).run_dir, agent, env=Game(), max_steps=2)
    assert "started afresh" in agent.llm.said()
