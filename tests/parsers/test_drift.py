"""Replies that drift from their format in ways that could run, or answer, the wrong thing."""

import pytest

from qitos import Action, Decision
from qitos.core.tool import ToolSpec
from qitos.plugins import create

CALL = '{"action": {"name": "f", "args": {"x": "a"}}}'
INVOKE = '<invoke name="{}"><parameter name="x">a</parameter></invoke>'
TOOLS = {"tools": {"f": ToolSpec("f")}}


@pytest.mark.parametrize(
    "text",
    [r"\boxed{42}", r"\frac{1}{2} \times 3", r"\bword\b", r"%APPDATA%\npm\bin", r"..\tests\run"],
)
def test_backslashes_that_only_look_like_escapes(text):
    protocol = create("protocol", "json_decision_v1")
    assert protocol.parser().parse(f'{{"final_answer": "{text}"}}').final_answer == text
    controls = text.translate({92: "\t"}), text.encode().decode("unicode_escape")
    for value in (text, *controls):
        written = protocol.write(Decision.act([Action("f", {"x": value})]))
        assert protocol.parser().parse(written).actions[0].args == {"x": value}


@pytest.mark.parametrize(
    ("parser", "text"),
    [
        ("react", 'Action: f(x="a")\nThe tool returned 3.\nAction: g()'),
        ("react", 'Action: f(x="a")\nResponse: 3\nAction: g()'),
        ("react", 'Action: f(x="a")\n```output\n3\n```\nAction: g()'),
        ("react", 'Action: f\nAction Input: {{"x": "a"}}'),
        ("json", CALL + CALL),
        ("json", CALL + '\nNew Terminal Output:\nok\n{"action": "g"}'),
        ("json", CALL.replace("{", "{{").replace("}", "}}")),
        ("json", CALL.replace("action", "command")),
        ("json", '{"action": "tool_call", "tool": "f", "args": {"x": "a"}}'),
        ("json", '{"recipient_name": "functions.f", "parameters": {"x": "a"}}'),
        ("minimax", INVOKE.format("f") + "<response>3</response>" + INVOKE.format("g")),
        ("minimax", INVOKE.format("f") + "[e~[\n]~b]tool\n3" + INVOKE.format("g")),
    ],
)
def test_only_the_call_that_was_meant_runs(parser, text):
    actions = create("parser", parser).parse(text).actions
    assert [(action.name, action.args) for action in actions] == [("f", {"x": "a"})]


def test_words_in_an_argument_are_not_a_result():
    decision = create("parser", "react").parse('Action: f(x="it returned 3")\nAction: g()')
    assert [action.name for action in decision.actions] == ["f", "g"]


@pytest.mark.parametrize("text", ['Thought: go\nAction: f(x="a")', CALL])
def test_a_text_protocols_call_is_no_answer_under_native_tools(text):
    parser = create("parser", "native")
    assert parser.parse(text, TOOLS).meta["no_decision"]
    assert parser.parse(f"Write this:\n{text}", TOOLS).mode == "final"
    assert parser.parse(text, {"tools": {"g": ToolSpec("g")}}).mode == "final"


def test_a_react_answer_loses_its_labels_under_native_tools():
    decision = create("parser", "native").parse("Thought: easy\nFinal Answer: 3")
    assert (decision.rationale, decision.final_answer) == ("easy", "3")
