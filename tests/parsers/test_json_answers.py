"""An answer that is itself JSON stays whole, or is asked for again."""

import json

import pytest

from qitos import plugins
from qitos.sdk import ToolSpec

TOOLS = {"tools": {"search": ToolSpec("search", "Searches.")}}
GRADED = {"answer": "B", "confidence": 0.9}


def parse(text):
    return plugins.create("protocol", "json_decision_v1").parser().parse(text, TOOLS)


@pytest.mark.parametrize("layout", ["{}", "```json\n{}\n```", "Here it is:\n{}"])
@pytest.mark.parametrize(
    "answer",
    [
        GRADED,
        {"Final": True, "winner": "Ada"},
        {"answer": None, "why": "unknown"},
        {"answer": "B", "final": True},
        {"action": "buy", "answer": "yes", "shares": 3},
        {"response": GRADED},
        [{"answer": "a"}, {"answer": "b"}],
    ],
)
def test_data_with_an_answer_key_keeps_its_other_fields(answer, layout):
    assert parse(layout.format(json.dumps(answer))).final_answer == answer


@pytest.mark.parametrize(
    "reply",
    [{"answer": "B"}, {"thought": "So.", "answer": "B"}, {"final_answer": "B", "confidence": 1}],
)
def test_a_decision_gives_only_its_answer(reply):
    assert parse(json.dumps(reply)).final_answer == "B"


def test_a_call_beside_an_answer_is_still_made():
    reply = {"action": {"name": "search", "args": {}}, **GRADED}
    assert [action.name for action in parse(json.dumps(reply)).actions] == ["search"]


@pytest.mark.parametrize(
    "reply", [{"action": "buy", "shares": 3}, {"name": "widget", "parameters": {"size": 2}}]
)
def test_data_that_looks_like_a_call_to_no_tool_is_asked_for_again(reply):
    assert "if this object is your answer" in parse(json.dumps(reply)).meta["parser_error"]
