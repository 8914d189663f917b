import dataclasses
import runpy
import subprocess
import sys
from dataclasses import dataclass, field
from fractions import Fraction
from pathlib import Path

import pytest

import qitos
from qitos import Action, AgentModule, Decision, ModelResponse, StateSchema, StopReason
from qitos.kit.planning import (
    DynamicTreeSearch,
    LLMDecisionBlock,
    NumberedPlanBuilder,
    PlanCursor,
    ToolAwareMessageBuilder,
    append_log,
    format_action,
    parse_numbered_plan,
    set_final,
    set_if_empty,
)

EXAMPLES = Path(__file__).parents[2] / "examples"


@pytest.mark.parametrize(
    ("text", "steps"),
    [
        ("Plan:\n1. Read\n2) Fix\n\n(3) Test\nGood luck!", ["Read", "Fix", "Test"]),
        ("Step 1: Read\r\n**2.** Fix\r\n### 3. Test", ["Read", "Fix", "Test"]),
        ("**Step 1: Read**\n- Step 2 - Fix **it**", ["Read", "Fix **it**"]),
        ("1. Read\n   the file\n   1. twice\n2.\nFix", ["Read the file 1. twice", "Fix"]),
        ("<think>1. No</think>\n 9. Add 1.5 l\n10. Wait", ["Add 1.5 l", "Wait"]),
        ("1、读取\n2．修复", ["读取", "修复"]),
        ("1.5 litres at 10:30\n10:30 it is", []),
    ],
)
def test_numbered_plans(text, steps):
    assert parse_numbered_plan(text) == steps


def test_a_plan_is_built_and_walked():
    asked, state, cursor = [], StateSchema(), PlanCursor()

    def llm(messages):
        asked.extend(message["content"] for message in messages)
        return ModelResponse("1. Read\n2. Fix")

    assert cursor.done(state)
    cursor.init(
        state, NumberedPlanBuilder().build(llm, "How?", [{"role": "user", "content": "Hi"}])
    )
    assert asked == ["Return a numbered plan only.", "Hi", "How?"]
    seen = []
    for _ in range(3):
        seen.append(cursor.current(state))
        cursor.advance(state)
    assert (seen, cursor.done(state), state.plan_cursor) == (["Read", "Fix", None], True, 2)


def test_state_helpers():
    state = StateSchema()
    append_log(state, "one")
    append_log(state, "two", max_items=1)
    set_if_empty(state, "plan", ["a"])
    set_if_empty(state, "plan", ["b"])
    set_final(state, result="Done", reason=StopReason.SUCCESS)
    assert (state.log, state.plan) == (["two"], ["a"])
    assert (state.final_result, state.stop_reason) == ("Done", "success")
    call = {"name": "search", "args": {"query": "foo"}}
    assert format_action(call) == format_action(Action(**call)) == "search(query='foo')"


def test_a_decision_block_drives_a_run_that_reruns():
    asked = []

    def llm(messages):
        asked.append(messages)
        done = "Observation: 5" in messages[1]["content"]
        return "Final Answer: 5" if done else "Action: add(a=2, b=3)"

    values = {"extra_values_builder": lambda state, observation: {"step": state.current_step}}
    block = LLMDecisionBlock(
        llm, "react", ToolAwareMessageBuilder("{step}: {tool_schema}", **values)
    )

    class Agent(AgentModule):
        def init_state(self, task):
            return StateSchema(task=task)

        def decide(self, state, observation):
            return block.decide(state, observation, self.tool_registry)

        def reduce(self, state, observation, decision):
            return state

    agent = Agent(toolset=["math"])
    result = agent.run("2 + 3?", return_state=True)
    assert result.final_result == "5" and qitos.rerun(result.run_dir, agent).matched
    assert len(asked) == 2 and asked[1][0]["content"].startswith("1: ")
    assert "multiply" in asked[0][0]["content"]


@dataclass
class Walk(StateSchema):
    path: list[str] = field(default_factory=list)
    log: list[str] = field(default_factory=list)


class Walker(AgentModule):
    def init_state(self, task, **kwargs):
        return Walk(task=task, max_steps=20)

    def decide(self, state, observation):
        children = self.config["tree"].get("".join(state.path), {})
        moves = [Decision.wait(name, {"value": score}) for name, score in children.items()]
        return Decision.branch(moves)

    def reduce(self, state, observation, decision):
        if "value" in decision.meta:
            state.path.append(decision.rationale)
            append_log(state, "".join(state.path))
        return state


TREE = {"": {"a": 0.9, "b": 0.5, "c": 0.4}, "a": {"x": 0.6, "y": 0.1}, "b": {"z": 0.45}}


@pytest.mark.parametrize(
    ("options", "visited"),
    [
        ({"use": "greedy"}, ["a", "ax"]),
        ({"use": "dynamic-tree"}, ["a", "ax", "b", "bz", "c", "ay"]),
        ({"use": "dynamic-tree", "top_k": 2}, ["a", "ax", "b", "bz", "ay"]),
        ({"use": "dynamic-tree", "max_frontier": 1}, ["a", "ax", "b", "bz"]),
    ],
)
def test_a_search_visits_in_order_and_takes_the_state_back(options, visited):
    search, agent = {**options, "score_key": "value"}, Walker(tree=TREE)
    result = agent.run("Walk.", search=search, return_state=True)
    assert (result.state.log, result.stop_reason) == (visited, "stagnation")
    assert qitos.fork(result.run_dir, agent, step=2, search=search).state.log == visited


def test_the_bonus_favours_what_was_taken_less():
    search, taken = DynamicTreeSearch(), []
    for _ in range(3):
        pair = [Decision.final(name, meta={"score": s}) for name, s in (("a", 0.9), ("b", 0.85))]
        taken.append(search.select(pair, search.score(None, None, pair)).final_answer)
    assert taken == ["a", "b", "a"]


@pytest.mark.parametrize("puzzle", ["4 9 10 13", "1 4 8 8", "3 4 4 13"])
def test_the_tree_solves_a_game_of_24_that_greedy_does_not(puzzle):
    example = runpy.run_path(EXAMPLES / "tree_of_thought.py")
    agent = example["TreeOfThoughtAgent"](llm=example["rule_of_thumb"])
    assert agent.run(puzzle, search="greedy") is None
    search = DynamicTreeSearch(top_k=8)
    result = agent.run(puzzle, search=search, return_state=True)
    numbers = list(map(Fraction, puzzle.split()))
    for move in result.final_result.split("; "):
        a, sign, b, _, _ = move.split()
        numbers.remove(a := Fraction(a))
        numbers.remove(b := Fraction(b))
        numbers.append(a / b if sign == "/" else {"+": a + b, "-": a - b, "*": a * b}[sign])
    assert numbers == [24]
    assert qitos.rerun(result.run_dir, agent, search=search).matched


@pytest.mark.parametrize(
    ("name", "ending"), [("react", "400"), ("plan_and_act", "100"), ("tree_of_thought", "= 24")]
)
def test_an_example_runs_with_no_model_and_says_so(name, ending):
    output = subprocess.check_output([sys.executable, EXAMPLES / f"{name}.py"], text=True)
    assert "scripted" in output and ending in output.splitlines()[-1]


def test_a_cursor_names_a_field_that_the_state_lacks(caplog):
    @dataclasses.dataclass
    class Trip(StateSchema):
        legs: list = dataclasses.field(default_factory=lambda: ["Pack"])
        position: int = 0

    assert PlanCursor("legs", "position").current(Trip()) == "Pack"
    PlanCursor().init(StateSchema(), ["Pack"])
    assert caplog.messages == []

    for _ in range(2):
        PlanCursor("legs", "postion").advance(Trip())
        PlanCursor(cursor_field="position").done(Trip())
    misspelt, missing = caplog.messages
    assert '"postion", which Trip lacks. Did you mean "position"?' in misspelt
    assert 'plan_field of PlanCursor is "plan"' in missing
