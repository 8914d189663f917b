import random
import shutil
import time
from dataclasses import dataclass, field
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import qitos
from qitos import AgentModule, Decision, History, ModelResponse, StateSchema, tool
from qitos.core.effects import parallel
from qitos.core.errors import ModelError
from qitos.engine import Critic, RecoveryPolicy
from qitos.engine.stop_criteria import FinalResultCriteria, MaxRuntimeCriteria, MaxStepsCriteria
from qitos.kit import ReActAgent, WindowMemory
from support.agents import Recorder, files_of, native, react, run

ADD, DONE = "Action: add(a=1, b=2)", "Final Answer: 3"
QUICK = {"engine_kwargs": {"recovery_policy": RecoveryPolicy(backoff_seconds=0)}}


def never(*args, **kwargs):
    pytest.fail("a rerun made a live call")


@dataclass
class Notes(StateSchema):
    seen: list = field(default_factory=list)


class Noisy(AgentModule):
    """Everything that it learns is random. ``typo`` changes one character of one step's prompt."""

    def __init__(self, llm, live=True, typo=None):
        @tool(concurrency_safe=True)
        def roll(runtime_context):
            assert live
            time.sleep(random.random() / 1000)
            runtime_context["state"].metadata.setdefault("rolls", []).append(random.random())
            return 1 / random.randrange(3)

        super().__init__(llm=llm, toolset=[roll], memory=WindowMemory(4))
        self.typo = typo

    def init_state(self, task, **kwargs):
        return Notes(task=task, seen=[qitos.effect("seed", random.random)])

    def prepare(self, state):
        mark = "!" if state.current_step == self.typo else "."
        now = qitos.effect("clock", time.time)
        return f"{super().prepare(state)} {now} {self.memory.summarize()}{mark}"

    def reduce(self, state, observation, decision):
        state.seen += observation["action_results"]
        return state


class Moody(Critic):
    def __init__(self, llm):
        self.llm, self.verdicts = llm, []

    def evaluate(self, state, decision, results):
        self.verdicts.append(self.llm([{"role": "user", "content": f"{self.verdicts} {results}"}]))
        return {"action": self.verdicts[-1], "reason": "No.", "instruction_patch": "Again."}


REPLIES = st.one_of(
    st.integers(1, 4).map(lambda n: "Action: roll()\n" * n),
    st.integers(1, 3).map(lambda n: native(*[("roll", "{}")] * n)),
    st.sampled_from(
        ["Action: missing()", "Action: roll(", DONE, OSError("flaky"), ModelError("down")]
    ),
    st.text(max_size=20).map(ModelResponse),
)


@settings(max_examples=40)
@given(
    st.lists(REPLIES, min_size=1, max_size=8),
    st.lists(st.sampled_from(["continue", "retry"]), min_size=1),
    st.data(),
)
def test_any_run_reruns_and_a_one_character_change_is_found_at_its_step(replies, verdicts, data):
    result = run(
        Noisy(Recorder(*replies)), critics=[Moody(Recorder(*verdicts))], max_steps=6, **QUICK
    )
    before = files_of(Path(result.run_dir))
    report = qitos.rerun(result.run_dir, Noisy(never, live=False), critics=[Moody(never)], **QUICK)
    assert report.matched, report.divergence
    assert (report.result.state, report.result.total_tokens) == (result.state, result.total_tokens)

    step = data.draw(st.integers(0, max(result.step_count - 1, 0)))
    changed = qitos.rerun(
        result.run_dir, Noisy(never, False, step), critics=[Moody(never)], **QUICK
    )
    assert (changed.divergence.step_id, changed.divergence.kind) == (step, "prompt")
    assert any(
        line[0] == "+" and line.endswith("!")
        for line in changed.divergence.diff.split("\n")
        if line
    )
    assert files_of(Path(result.run_dir)) == before


class Planner(ReActAgent):
    offset, suffix, extra_call, note = 0, "", False, None

    def decide(self, state, observation):
        if self.extra_call and state.current_step == 1:
            self.llm([{"role": "user", "content": "One more."}])
        if state.current_step == 2:
            return Decision.final(f"{observation['action_results'][0]}{self.suffix}")
        first = int(self.llm([{"role": "user", "content": "A number?"}]))
        return Decision.act(
            [{"name": "add", "args": {"a": first, "b": self.offset * state.current_step}}]
        )

    def reduce(self, state, observation, decision):
        state.metadata["note"] = self.note if state.current_step else None
        return state


@pytest.mark.parametrize(
    ("change", "step", "kind", "shown"),
    [
        ({"offset": 5}, 1, "arguments", '+ "b": 5'),
        ({"note": "new"}, 1, "state", '"note": "new"'),
        ({"suffix": "!"}, 2, "answer", '"7!"'),
        ({"extra_call": True}, 1, "prompt", "+One more."),
        ({"should_stop": lambda state: True}, 1, "stop", "agent_condition"),
        ({"decide": lambda state, observation: Decision.wait()}, 0, "calls", "no such call"),
    ],
)
def test_each_kind_of_difference(change, step, kind, shown):
    result = run(Planner(llm=Recorder("7"), toolset=["math"]))
    agent = Planner(toolset=["math"])  # with no model at all
    assert qitos.rerun(result.run_dir, agent).matched
    vars(agent).update(change)
    found = qitos.rerun(result.run_dir, agent).divergence
    assert (found.step_id, found.kind) == (step, kind)
    assert shown in found.diff


def test_a_changed_tool_schema():
    def lookup(key: str):
        """Find a key."""

    result = run(react("ok", toolset=[lookup]), protocol="native_tools_v1")
    changed = qitos.function_tool(description="Find any key.")(lookup)
    found = qitos.rerun(result.run_dir, react(toolset=[changed])).divergence
    assert found.kind == "tools" and "Find any key." in found.diff


def test_a_change_far_into_a_long_line_is_shown():
    result = run(react(DONE, system_prompt="word " * 500 + "cat" + " word" * 500))
    found = qitos.rerun(result.run_dir, react(system_prompt="word " * 500 + "cut" + " word" * 500))
    assert "cat" in found.divergence.diff and "cut" in found.divergence.diff


def test_calls_in_histories_threads_tools_and_children_are_covered():
    class Summarising(History):
        def __init__(self, llm):
            self.llm = llm

        def retrieve(self, query=None, state=None, observation=None):
            self.llm([{"role": "user", "content": f"{len(self.messages)} messages"}])
            return super().retrieve()

    def build(model):
        def ask():
            return agent.llm([{"role": "user", "content": "From a tool."}])

        class Parent(ReActAgent):
            def reduce(self, state, observation, decision):
                child = ReActAgent(llm=model)
                state.metadata["children"] = parallel(child.run, ["a", "b", "c"])
                state.metadata["sum"] = self.tool_registry.call("add", a=1, b=1)
                return state

        agent = Parent(llm=model, toolset=[ask, "math"], history=Summarising(model))
        return agent

    def model(messages):
        is_first = len(messages) == 2 and messages[1]["content"] == "Do it."
        text = "Action: ask()" if is_first else f"Final Answer: {random.random()}"
        return ModelResponse(text, usage={"total_tokens": 10})

    result = run(build(model))
    assert result.total_tokens == 10 * (2 + 2 + 1 + 6)
    assert len(list(Path(result.run_dir, "children").iterdir())) == 6
    report = qitos.rerun(result.run_dir, build(never))
    assert (report.result.state, report.result.total_tokens) == (result.state, result.total_tokens)


def test_calls_in_init_state_are_covered_in_forks_too():
    class Plans(ReActAgent):
        def init_state(self, task, **kwargs):
            plan = self.llm([{"role": "user", "content": "Plan."}])
            return StateSchema(task=plan, metadata={"n": self.tool_registry.call("add", a=1, b=1)})

    parent = run(Plans(llm=Recorder("The plan.", ADD, DONE), toolset=["math"]))
    child = qitos.fork(
        parent.run_dir, Plans(llm=Recorder("Another.", DONE), toolset=["math"]), step=1
    )
    for result in (parent, child):
        report = qitos.rerun(result.run_dir, Plans(llm=never, toolset=["math"]))
        assert (report.result.state, report.result.final_result) == (result.state, "3")


def test_an_error_comes_back_as_its_own_type():
    class Special(KeyError):
        pass

    def fail():
        raise Special("k")

    class Catcher(ReActAgent):
        def decide(self, state, observation):
            try:
                qitos.effect("lookup", fail)
            except Special as error:
                return Decision.final(str(error))

    result = run(Catcher())
    assert qitos.rerun(result.run_dir, Catcher()).result.final_result == "'k'"


def test_a_rerun_needs_no_workspace_and_tells_no_tracker():
    Path("work").mkdir()
    agent = react("Action: create(path='a.txt', content='a')", DONE, toolset=["editor"])
    result = run(agent, workspace="work")
    shutil.rmtree("work")
    tracker = type("Tracker", (), {"on_trace_start": never, "on_span_start": never})()
    assert qitos.rerun(result.run_dir, agent, trace_processors=[tracker]).matched
    assert not Path("work").exists()


def test_a_later_turn_reruns_by_itself():
    agent = react(ADD, DONE)
    first = run(agent)
    second = run(agent, "Again?", continue_from=first)
    shutil.rmtree(first.run_dir)
    assert qitos.rerun(second.run_dir, react()).matched


def test_a_python_agent_must_be_passed():
    with pytest.raises(qitos.ConfigError, match="built in Python"):
        qitos.rerun(run(react(DONE)).run_dir)


@pytest.mark.parametrize(
    ("steps", "shown"), [(1, "recorded: the run goes on"), (3, "recorded: the run stops")]
)
def test_stopping_sooner_or_later_than_the_record_is_a_difference(steps, shown):
    run_dir = run(react(ADD), stop_criteria=[MaxStepsCriteria(2)]).run_dir
    assert qitos.rerun(run_dir, react(never), stop_criteria=[MaxStepsCriteria(2)]).matched
    found = qitos.rerun(run_dir, react(never), stop_criteria=[MaxStepsCriteria(steps)]).divergence
    assert found.kind == "stop" and shown in found.diff


def test_stopping_at_the_same_step_for_another_reason_is_a_difference():
    class Tired(ReActAgent):
        def should_stop(self, state):
            return state.current_step == 2

    run_dir = run(react(ADD), stop_criteria=[MaxStepsCriteria(2)]).run_dir
    found = qitos.rerun(run_dir, Tired(llm=Recorder(), toolset=["math"])).divergence
    assert (found.step_id, found.kind) == (1, "stop")
    assert "max_steps" in found.diff and "agent_condition" in found.diff


def test_a_stop_by_the_clock_reruns_at_the_recorded_step():
    def nap():
        time.sleep(0.02)

    criteria = [FinalResultCriteria(), MaxRuntimeCriteria(0.05)]
    result = run(react("Action: nap()", toolset=[nap]), stop_criteria=criteria)
    report = qitos.rerun(result.run_dir, react(toolset=[nap]), stop_criteria=criteria)
    assert result.stop_reason == "budget_time"
    assert (report.matched, report.result.step_count) == (True, result.step_count)


def test_a_run_that_a_very_long_error_ended_matches():
    def fail(messages):
        raise ModelError("<html>" + "gateway " * 2000)

    result = ReActAgent(llm=fail).run("Go.", return_state=True)
    assert len(result.error) < 4100 and qitos.rerun(result.run_dir, ReActAgent(llm=never)).matched
