import json
from pathlib import Path

import pytest

from qitos import Action, AgentModule, Decision, Env, StateSchema, fork, rerun, resume, tool
from qitos.kit import ReActAgent
from qitos.sdk import (
    EnvObservation,
    EnvStepResult,
    RunFolder,
    ToolSpec,
    TriedStep,
    current_run,
    explorer,
)
from qitos.testing import BasicEnvConformance, ScriptedModel

SIDE = {"type": "object", "properties": {"side": {"enum": ["left", "right"]}}}


class Ladder(Env):
    """Each rung climbed earns 1. Falling ends the episode with -1."""

    def reset(self, task=None, workspace=None, **kwargs):
        self.rung = 0
        return super().reset(task, workspace)

    def observe(self, state=None):
        return EnvObservation({"rung": self.rung})

    def declare_actions(self):
        return [self.climb, ToolSpec("fall", "Let go.", SIDE)]

    def climb(self, rungs: int = 1) -> EnvStepResult:
        """Climb some rungs."""
        self.rung += rungs
        return EnvStepResult(self.observe(), done=self.rung >= 3, reward=rungs)

    def step(self, action, state=None):
        return EnvStepResult(self.observe(), done=True, reward=-1)


class SavedLadder(Ladder):
    def snapshot(self):
        return {"rung": self.rung}

    def restore(self, snapshot):
        self.rung = snapshot["rung"]


class TestLadder(BasicEnvConformance):
    spec, actions = SavedLadder, (Action("climb", {"rungs": 2}), Action("fall"))


class TestLadderWithMadeUpCalls(BasicEnvConformance):
    class spec(SavedLadder):
        def step(self, action, state=None):
            assert action.name == "fall", "A run never sends an action that is not declared."
            return super().step(action, state)


def agent_that(*calls, **kwargs):
    return ReActAgent(llm=ScriptedModel([f"Action: {call}" for call in calls]), **kwargs)


def test_the_model_sees_the_actions_and_done_ends_the_run_with_its_reward():
    calls = ("climb()", 'climb(rungs="2")')
    result = agent_that(*calls).run("Up.", env=Ladder(), return_state=True)
    assert (result.stop_reason, result.task_result.success) == ("env_terminal", True)
    assert result.reward == result.task_result.metrics["reward"] == 3
    prompt = next(event for event in result.events if event["type"] == "message")["message"]
    assert "climb(rungs?: integer): Climb some rungs." in prompt["content"]
    assert "fall(side?: " in prompt["content"]
    assert RunFolder(result.run_dir).manifest()["summary"]["reward"] == 3
    assert rerun(result.run_dir, agent_that(*calls)).result.reward == 3


def test_an_episode_that_ends_badly_is_no_success():
    result = agent_that("climb()", "fall()").run("Up.", env=Ladder(), return_state=True)
    assert (result.stop_reason, result.task_result.success, result.reward) == (
        "env_terminal",
        False,
        0,
    )


def test_a_misspelt_action_or_a_wrong_argument_never_reaches_the_env():
    agent = agent_that("clim()", 'climb(rungs="many")', "fall(far=True)", 'fall(side="up")')
    result = agent.run("Up.", 4, env=Ladder(), return_state=True)
    errors = [record.action_results[0]["error"] for record in result.records]
    assert 'Did you mean "climb"?' in errors[0] and "rungs" in errors[1] and "far" in errors[2]
    assert "side" in errors[3]
    assert (result.stop_reason, result.reward) == ("budget_steps", None)


def test_a_tool_that_forwards_to_step_keeps_done_and_counts_once():
    class Counter(Env):
        def step(self, action, state=None):
            return EnvStepResult(done=True, reward=2)

    class Subclass(Counter):
        def step(self, action, state=None):
            return super().step(action, state)

    @tool
    def press(env):
        """Press the button."""
        return env.step(Action("press")).reward

    result = agent_that("press()", toolset=[press]).run("Go.", env=Subclass(), return_state=True)
    assert (result.stop_reason, result.reward) == ("env_terminal", 2)


@pytest.mark.parametrize("outcome", ["done", EnvStepResult(reward=float("nan"))])
def test_an_outcome_that_is_no_step_result_stops_the_run(outcome):
    class Broken(Env):
        def step(self, action, state=None):
            return outcome

    result = agent_that("go()").run("Go.", env=Broken(), return_state=True)
    assert result.stop_reason == "unrecoverable_error" and "An action of Broken" in result.error


def test_a_fork_keeps_the_reward_so_far():
    calls = ("climb()",) * 3
    parent = agent_that(*calls).run("Up.", env=SavedLadder(), return_state=True)
    other = agent_that("climb(rungs=5)")
    assert fork(parent.run_dir, other, step=2, env=SavedLadder()).reward == 7


def test_done_survives_a_kill_before_the_env_is_observed():
    parent = agent_that("climb(rungs=3)").run("Up.", env=SavedLadder(), return_state=True)
    path = Path(parent.run_dir, "events.jsonl")
    lines = path.read_text().splitlines(keepends=True)
    last = next(n for n, line in enumerate(lines) if "env_steps" in json.loads(line))
    path.write_text("".join(lines[: last + 1]))
    result = resume(parent.run_dir, agent_that("climb(rungs=3)"), env=SavedLadder())
    assert (result.stop_reason, result.reward, result.step_count) == ("env_terminal", 3, 1)


class LooksAhead(AgentModule):
    """Tries each of two proposals, goes back, and takes the one that earned more."""

    def init_state(self, task, **kwargs):
        return StateSchema(task=task)

    def reduce(self, state, observation, decision):
        return state

    def decide(self, state, observation):
        search = explorer()
        assert search.can_act and search.obstacles() == []
        root = search.save()
        search.go_to(root)
        first = [Action("climb")]
        path = [state.task, TriedStep(first, search.act(first), "One rung first.")]
        here, earned = search.save_after(root, first), []
        for _ in range(2):
            [proposal] = search.propose(None, path)
            earned.append((search.act(proposal.actions)[0]["reward"], proposal))
            search.go_to(here)
        assert current_run().step_id == 0 and not search.is_terminal
        return max(earned, key=lambda pair: pair[0])[1]


@pytest.mark.parametrize("env", [Ladder, SavedLadder])
def test_an_explorer_takes_actions_back_with_their_rewards(env):
    def agent():
        return LooksAhead(llm=ScriptedModel(["Action: fall()", "Action: climb(rungs=2)"]))

    result = agent().run("Up.", env=env(), return_state=True)
    assert (result.error, result.stop_reason, result.reward) == (None, "env_terminal", 3)
    said = [e["message"]["content"] for e in result.events if e["type"] == "message"]
    assert "Thought: One rung first.\nAction: climb()" in said
    assert rerun(result.run_dir, agent()).result.reward == 3


def test_a_workspace_names_the_host_env_in_the_task(tmp_path):
    @tool
    def kind():
        """Say which env the task has."""
        return current_run().task.env_spec.type

    result = agent_that("kind()", toolset=[kind]).run("Go.", 1, True, workspace=tmp_path)
    assert result.records[0].action_results == ["host"]


class Trail(Ladder):
    """Keeps the list that it is restored from, and raises at a climb of no rungs."""

    def reset(self, task=None, workspace=None, **kwargs):
        self.climbs = []
        return super().reset(task, workspace)

    def climb(self, rungs: int = 1) -> EnvStepResult:
        """Climb some rungs."""
        self.climbs.append(1 // rungs)
        return EnvStepResult(EnvObservation({"climbs": len(self.climbs)}))


class SavedTrail(Trail):
    def snapshot(self):
        return {"climbs": self.climbs}

    def restore(self, snapshot):
        self.climbs = snapshot["climbs"]


class GoesBackTwice(LooksAhead):
    def decide(self, state, observation):
        search, failing, counts = explorer(), [Action("climb", {"rungs": 0})], []
        search.go_to(root := search.save())
        search.act(failing)
        here = search.save_after(root, failing)
        for _ in range(3):
            search.go_to(here)
            counts.append(search.act([Action("climb")])[0]["observation"]["climbs"])
        return Decision.final(counts)


@pytest.mark.parametrize("env", [Trail, SavedTrail])
def test_a_point_stays_as_it_was_however_often_it_is_gone_to(env):
    assert GoesBackTwice().run("Up.", env=env()) == [1, 1, 1]


def test_a_restored_env_that_keeps_the_snapshots_list_is_still_saved():
    agent = agent_that(*["climb()"] * 9)
    result = agent.run("Up.", 3, True, env=SavedTrail())
    for step in (1, 2):
        result = fork(result.run_dir, agent, step=step, env=SavedTrail())
        assert result.records[-1].action_results[0]["observation"] == {"climbs": 3}
