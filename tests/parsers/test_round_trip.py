"""What a protocol writes, its parser reads back. No part of it reads as anything else."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from qitos.core.action import Action
from qitos.core.decision import Decision
from qitos.core.tool import FunctionTool
from qitos.plugins import create

GENERAL = [
    "native_tools_v1",
    "react_text_v1",
    "json_decision_v1",
    "xml_decision_v1",
    "minimax_tool_call_v1",
]
TERMINUS = ["terminus_json_v1", "terminus_xml_v1"]

FRAGMENTS = [
    *"\"'\\\n\r\t <>&{}[](),:=`#/\b\x00é天🌧“”",
    *(
        '"""',
        "```",
        "\r\n",
        "\\n",
        "\\u00e9",
        "C:",
        "C:\\",
        "D:\new",
        ".\tx.py",
        "emp",
        "null",
        "5",
    ),
    *("<think>", "</think>", "<![CDATA[", "]]>", "&amp;", "<!--", "<!DOCTYPE a>", "<|im_end|>"),
    *("<text>", "</text>", "</action>", '<action name="g"/>', "</response>", "</final_answer>"),
    *('<parameter name="a">', "</parameter>", "</invoke>", "</minimax:tool_call>", "]<]minimax[>["),
    *("<keystrokes>", "</keystrokes>", "</commands>", "</tool_call>", '<|"|>', "assistantfinal"),
    *("\nAction: g()", "Action: g()", "\nObservation: ", "\nFinal Answer: ", '{"action": "g"}'),
    "def f(x):\n    return x[0] < 1\n",
]
TEXT = st.lists(st.sampled_from(FRAGMENTS) | st.text(max_size=3), max_size=6).map("".join)
NUMBERS = st.floats(allow_nan=False, allow_infinity=False)
DATA = st.recursive(
    st.none() | st.booleans() | st.integers() | NUMBERS | TEXT,
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(TEXT, inner, max_size=2),
    max_leaves=3,
)
ARGS = st.fixed_dictionaries(
    {"text": TEXT},
    optional={
        "name": st.none() | TEXT,
        "count": st.integers(),
        "ratio": NUMBERS,
        "flag": st.booleans(),
        "items": st.lists(DATA, max_size=2),
        "args": st.dictionaries(TEXT, DATA, max_size=2),
    },
)


def probe(
    text: str = "",
    name: str | None = "",
    count: int = 0,
    ratio: float = 0,
    flag: bool = False,
    items: list | None = None,
    args: dict | None = None,
):
    """Takes a value of every kind."""


def send_terminal_keys(keystrokes: str, duration_sec: float):
    """Types."""


TOOLS = {t.name: t for t in (FunctionTool(probe, "my.probe-1"), FunctionTool(send_terminal_keys))}
KEYS = st.fixed_dictionaries({"keystrokes": TEXT, "duration_sec": st.floats(0, 60)})


def actions_for(protocol):
    name, args = ("send_terminal_keys", KEYS) if protocol in TERMINUS else ("my.probe-1", ARGS)
    return st.lists(st.builds(Action, st.just(name), args), min_size=1, max_size=2)


def read(parser, text, tools=TOOLS, *, with_context=True):
    context = {"tools": {name: tool.spec for name, tool in tools.items()}}
    decision = parser.parse(text, context if with_context else None)
    return [Action(a.name, tools[a.name].convert(a.args)) for a in decision.actions]


@pytest.mark.parametrize("name", GENERAL + TERMINUS)
@settings(max_examples=150)
@given(data=st.data(), thought=TEXT, with_context=st.booleans())
def test_write_parse_and_convert_is_the_identity(name, data, thought, with_context):
    protocol, actions = create("protocol", name), data.draw(actions_for(name))
    text = protocol.write(Decision.act(actions, thought))
    assert read(protocol.parser(), text, with_context=with_context) == actions


@pytest.mark.parametrize("name", GENERAL + TERMINUS)
@settings(max_examples=30)
@given(data=st.data())
def test_no_prefix_yields_a_different_call_or_an_answer(name, data):
    protocol, actions = create("protocol", name), data.draw(actions_for(name))
    text, parser = protocol.write(Decision.act(actions)), protocol.parser()
    for length in range(len(text)):
        found = read(parser, text[:length])
        assert found == actions[: len(found)]
        assert length < 3 or parser.parse(text[:length]).mode != "final"


@pytest.mark.parametrize("name", ["json_decision_v1", "xml_decision_v1", "terminus_json_v1"])
@given(answer=TEXT.filter(str.strip))
def test_any_answer_survives_a_format_with_escapes(name, answer):
    protocol = create("protocol", name)
    assert protocol.parser().parse(protocol.write(Decision.final(answer))).final_answer == answer


@pytest.mark.parametrize("name", GENERAL + TERMINUS)
def test_written_replies_keep_their_thought_and_need_no_repair(name):
    protocol = create("protocol", name)
    keys = Action("send_terminal_keys", {"keystrokes": "a < b\n", "duration_sec": 2.0})
    act = protocol.parser().parse(protocol.write(Decision.act([keys], "Sort & count.")))
    final = protocol.parser().parse(protocol.write(Decision.final("1 < 2\n\nand é")))
    assert (act.rationale, final.final_answer) == ("Sort & count.", "1 < 2\n\nand é")
    assert "repairs" not in act.meta | final.meta


@pytest.mark.parametrize("name", GENERAL)
def test_recorded_airline_calls_round_trip(name, tau_airline):
    messages = (message for trial in tau_airline for message in trial["traj"])
    calls = [call["function"] for message in messages for call in message.get("tool_calls") or ()]
    actions = [Action(call["name"], json.loads(call["arguments"])) for call in calls]
    kinds = {str: "string", int: "integer", float: "number", list: "array", dict: "object"}
    schemas = {}
    for action in actions:
        properties = {key: {"type": kinds[type(value)]} for key, value in action.args.items()}
        schemas.setdefault(action.name, {}).update(properties)
    tools = {
        tool: FunctionTool(lambda **args: args, tool, parameters={"properties": properties})
        for tool, properties in schemas.items()
    }
    protocol = create("protocol", name)
    parser = protocol.parser()
    assert len(actions) == 1164
    for action in actions:
        assert read(parser, protocol.write(Decision.act([action])), tools) == [action]
