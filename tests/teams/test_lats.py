import random
import re
from pathlib import Path

import pytest
from teams.standins import Lock, SavedLock, locksmith, only_the_right_file, scribe, text_of

import qitos
from qitos import ConfigError, Model, ModelResponse, tool
from qitos.core.errors import ToolsRefusedError
from qitos.core.model import ModelProfile
from qitos.engine import RuntimeBudget
from qitos.recipes import LATSAgent, LATSCritic
from qitos.recipes._tree import path_to
from support.agents import Recorder, native, react, run

REWARDS = {
    "LLL": 0.6, "LLR": 0.1, "LRL": 0.4, "LRR": 0.0, "RLL": 0.2, "RLR": 0.0, "RRL": 0.3, "RRR": 0.0,
}  # fmt: skip


@tool(read_only=True)
def go(way: str):
    return f"went {way}"


class Walker(Model):
    """Samples L and R at every fork, thinks better of L, and answers with its path at ``depth``."""

    profile = ModelProfile("walker", seed=0)

    def __init__(self, depth=3):
        self.depth = depth

    def generate(self, messages, seed=0):
        text = text_of(messages)
        path = "".join(re.findall(r"went (\w)", text_of(messages[1:])))  # failed paths come first
        if "Reflect in" in text:
            return "Try another way."
        if "You judge" in text:
            return f"Score: {0.9 if path[-1] == 'L' else 0.1}"
        if len(path) == self.depth:
            return f"Final Answer: {path}"
        return f"Action: go(way='{'RL'[seed % 2]}')"


def search(rewards=REWARDS, depth=3, **options):
    evaluator = lambda task, answer: rewards.get(answer, 0)  # noqa: E731
    agent = LATSAgent(Walker(depth), evaluator=evaluator, samples=2, toolset=[go])
    return run(agent, critics=[LATSCritic(**options)], trace=False)


def statistics(state):
    """The visits and value of each visited fork, by its path."""
    return {
        "".join(step.actions[0]["args"]["way"] for step in path_to(state.nodes, index)[1:]): (
            node.visits,
            pytest.approx(node.value),
        )
        for index, node in enumerate(state.nodes)
        if node.visits and node.answer is None
    }


def test_visits_and_values_match_those_worked_out_on_paper():
    # 1. The priors lead down L, L, L: 0.6.
    # 2. R is unvisited; the priors lead on to L, L: 0.2.
    # 3. L = 0.6 + 1.41 √(ln 2 / 1) = 1.774 beats R = 1.374. LR is unvisited, then L: 0.4.
    # 4. R = 0.2 + 1.41 √(ln 3 / 1) = 1.678 beats L = 0.5 + 1.41 √(ln 3 / 2) = 1.545. RRL: 0.3.
    # 5. L = 0.5 + 1.41 √(ln 4 / 2) = 1.674 beats R = 1.424. LL = 1.774 beats LR = 1.574. LLR: 0.1.
    result = search()
    assert statistics(result.state) == {
        "": (5, 1.6 / 5),
        "L": (3, 1.1 / 3), "LL": (2, 0.35), "LLL": (1, 0.6), "LLR": (1, 0.1),
        "LR": (1, 0.4), "LRL": (1, 0.4),
        "R": (2, 0.25), "RL": (1, 0.2), "RLL": (1, 0.2), "RR": (1, 0.3), "RRL": (1, 0.3),
    }  # fmt: skip
    assert [trace.score for trace in result.critic_traces] == [0.6, 0.2, 0.4, 0.3, 0.1]
    assert (result.final_result, result.state.best_reward) == ("LLL", 0.6)
    assert (len(result.state.failed_paths), len(result.state.reflections)) == (5, 4)


def test_with_no_exploration_the_better_side_is_used_up_first():
    result = search(exploration_weight=0)
    assert [trace.score for trace in result.critic_traces] == [0.6, 0.2, 0.4, 0.1, 0.0]


def test_backed_up_values_overrule_the_priors_and_find_the_answer():
    # The priors prefer L, so only the reward of RLL sends the third simulation to the right.
    assert search({"RLL": 0.7, "RRL": 1.0}, max_simulations=3).final_result == "RRL"


def test_a_whole_tree_is_searched_with_no_path_taken_twice():
    result = search({}, depth=4, max_simulations=16)
    assert result.stop_reason == "final" and len(set(result.state.failed_paths)) == 16


@pytest.mark.parametrize("env", [Lock, SavedLock])
def test_it_returns_to_a_node_by_replay_or_snapshot_and_uses_its_reflection(env):
    agent = LATSAgent(llm=locksmith)
    result = run(agent, env=(lock := env()))
    assert (lock.pressed, result.state.best_reward, result.step_count) == ("ba", 1.0, 2)
    assert qitos.rerun(result.run_dir, agent).matched


def test_siblings_each_start_from_their_parents_files_and_the_best_are_left():
    appends = [f"Action: append_file(path='log', content='{word}')" for word in "ab"]

    def model(messages):
        text = text_of(messages)
        if "You judge" in text or "Reflect in" in text:
            return "Score: 0.5"
        return "Final Answer: done" if "Observation:" in messages[-1]["content"] else appends.pop()

    seen = []

    def evaluator(task, answer, workspace):
        seen.append(Path(workspace, "log").read_text())
        return 0.5 / len(seen)

    run(LATSAgent(model, 2, evaluator=evaluator, samples=2, toolset=["codebase"]), workspace="w")
    assert sorted(seen) == ["a", "b"] and Path("w/log").read_text() == seen[0]


def test_a_fork_goes_on_with_the_saved_files():
    agent = LATSAgent(scribe, evaluator=only_the_right_file, toolset=["codebase"])
    result = run(agent, workspace="w")
    assert qitos.fork(result.run_dir, agent, step=1).state.best_reward == 1


def test_tools_that_it_cannot_undo_are_refused_before_any_call():
    def send_mail(to: str): ...

    model = Recorder("Final Answer: ok")
    with pytest.raises(ConfigError, match='undo the tool "run_command", the tool "send_mail"'):
        run(LATSAgent(model, toolset=["editor", "shell", send_mail]), workspace="w")
    assert not model.requests
    trusting = LATSAgent(model, toolset=["editor", "shell"], undoable=["run_command"])
    assert trusting.run("Go.", workspace="w") == "ok"


def test_envs_that_cannot_be_replayed():
    class Live(Lock):
        lost_on_resume = "The session is gone."

    class Unseeded(Lock):
        def reset(self, task=None, workspace=None, **kwargs):
            self.pressed = str(random.random())
            return self.observe()

    with pytest.raises(ConfigError, match="the actions of the env Live"):
        run(LATSAgent(locksmith), env=Live())
    assert "did not come to the same place" in run(LATSAgent(locksmith), env=Unseeded()).error


@pytest.mark.parametrize("refuses_tools", [False, True])
def test_native_calls_and_a_server_that_refuses_them(refuses_tools):
    def model(messages, tools=None):
        if tools and refuses_tools:
            raise ToolsRefusedError("No tools here.")
        if "You judge" in text_of(messages):
            return "Score: 1"
        if tools:
            has_result = messages[-1]["role"] == "tool"
            return (
                ModelResponse(messages[-1]["content"])
                if has_result
                else native(("add", '{"a": 1, "b": 2}'))
            )
        return (
            "Final Answer: 3" if "Observation: 3" in text_of(messages) else "Action: add(a=1, b=2)"
        )

    agent = LATSAgent(model, evaluator=lambda task, answer: answer == "3", toolset=["math"])
    result = run(agent, protocol="native_tools_v1")
    assert result.final_result == "3" and qitos.rerun(result.run_dir, agent).matched


def test_a_path_ends_at_max_depth():
    result = run(LATSAgent(Walker(9), 1, max_depth=2, samples=1, toolset=[go]))
    assert (len(result.state.nodes), result.stop_reason) == (3, "critic_stop")


def test_a_judge_that_never_scores_ends_the_search_with_no_success():
    result = run(LATSAgent(Recorder("5"), samples=1))
    assert (result.final_result, result.step_count, result.state.best_reward) == ("5", 1, 0.5)
    assert result.critic_traces[0].score is None


def test_one_missing_score_does_not_end_the_search():
    judge = Recorder("Score: 0.1", "Lovely!", "Score: 0.9")
    result = run(LATSAgent(Recorder("a", "Think.", "b", "c"), samples=1, evaluator=judge))
    assert (result.final_result, [t.score for t in result.critic_traces]) == ("c", [0.1, None, 0.9])


def test_a_budget_cuts_a_simulation_short_and_a_resume_finishes_it():
    evaluator = lambda task, answer: REWARDS[answer]  # noqa: E731
    agent = LATSAgent(Walker(), evaluator=evaluator, samples=2, toolset=[go])
    cut = run(agent, budget=RuntimeBudget(7, max_tokens=1))
    assert (cut.stop_reason, len(cut.state.nodes)) == ("budget_tokens", 3)
    result = qitos.resume(cut.run_dir, agent, budget=RuntimeBudget(7, max_tokens=10**6))
    assert statistics(result.state) == statistics(search().state)
    assert qitos.rerun(cut.run_dir, agent).matched


def test_the_critic_keeps_the_best_answer_of_any_agent():
    agent = react("Final Answer: LLL", "Go right.", "Final Answer: RLL")
    critic = LATSCritic(2, evaluator=lambda task, answer: REWARDS[answer])
    assert agent.run("Walk.", critics=[critic]) == "LLL"
    assert "Go right." in agent.llm.requests[2][0]["content"]
