"""What a diff must show, and what it must not take for a difference."""

import pytest
from qita import scenes

import qitos
from qitos import function_tool
from qitos.kit import ReActAgent
from qitos.qita import diff_runs
from support.cli import scripted


def changed_lines(diff):
    return {
        item["key"]: [line for line in item["lines"] if line[0] != " "] for item in diff["prompt"]
    }


@pytest.mark.parametrize(("at", "key"), [(0, "messages"), (1, "step_1.messages")])
def test_a_user_turn_that_differs_is_shown_at_any_step(tmp_path, at, key):
    a, b = (scenes.advised(tmp_path, name, f"Be {name}.", at) for name in ("quick", "careful"))
    diff = diff_runs(a, b)
    assert changed_lines(diff) == {key: ["-Be quick.", "+Be careful."]}
    assert diff["divergence"] is None


def test_examples_that_differ_are_shown(tmp_path):
    class Asks(ReActAgent):
        def decide(self, state, observation):
            example = [{"role": "user", "content": "1 + 1?"}, {"role": "assistant", "content": two}]
            return qitos.Decision.final(self.llm([*example, {"role": "user", "content": "2 + 2?"}]))

    runs = []
    for two in ("2", "Two."):
        runs.append(scenes.run(tmp_path, f"with-{two}", Asks(llm=scripted("4")), "Add."))
    assert changed_lines(diff_runs(*runs)) == {"messages": ["-assistant: 2", "+assistant: Two."]}


def test_a_fork_is_compared_with_its_parent_from_the_step_that_it_took_anew(logdir):
    assert diff_runs(logdir / "sums", next(logdir.glob("forked*")))["prompt"] == []


def test_workspaces_are_no_difference_and_do_not_hide_the_real_one(tmp_path):
    def trial(name, last):
        (workspace := tmp_path / name).mkdir()

        @function_tool
        def look(path: str) -> dict:
            if path.endswith("gone"):
                raise FileNotFoundError(f"There is no {path}.")
            return {path: [f"{workspace}/a.txt"]}

        paths = (workspace, workspace / "gone", last.format(workspace))
        replies = [f"Thought: In {workspace}.\nAction: look(path='{path}')" for path in paths]
        llm = scripted(*replies, f"Final Answer: {workspace}")
        agent = ReActAgent(f"Work in {workspace}.", llm=llm, toolset=[look])
        return scenes.run(tmp_path / "runs", name, agent, "Look.", workspace=workspace)

    first = trial("one", "{}/a")
    same = diff_runs(first, trial("one.1", "{}/a"))
    assert (same["divergence"], same["prompt"]) == (None, [])
    for name, last in (("two", "{}/b"), ("three", "{}-old/a")):
        parting = diff_runs(first, trial(name, last))["divergence"]
        assert (parting["step_id"], parting["kind"]) == (2, "action")
