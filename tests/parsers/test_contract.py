"""Limits, options, reports, prompts and schemas."""

import json
from dataclasses import dataclass, make_dataclass

import jsonschema
import pytest
from hypothesis import given
from hypothesis import strategies as st

from qitos import Action, Decision
from qitos.core.errors import ConfigError
from qitos.core.tool import FunctionTool
from qitos.kit import JsonDecisionParser, ReActTextParser, XmlDecisionParser, prompts, render_prompt
from qitos.plugins import create

PARSERS = ["native", "react", "json", "xml", "minimax", "terminus-json", "terminus-xml"]
TOKENS = [
    *"{}[]()<>\"'\\:,=\n `f1",
    *("Action: ", "Final Answer: ", "<think>", "</think>", '"action"', '"name"', '"commands"'),
    *("<action ", "</action>", "<invoke ", "name=", "<tool_call>", "call:", "<commands>", "\ud800"),
]


def problem(parser, text):
    decision = create("parser", parser).parse(text)
    assert decision.mode == "wait"
    return decision.meta["parser_error"]


@pytest.mark.parametrize("name", PARSERS)
@given(text=st.lists(st.sampled_from(TOKENS), max_size=25).map("".join))
def test_any_text_gives_a_valid_decision(name, text):
    decision = create("parser", name).parse(text)
    decision.validate()
    assert (decision.mode == "wait") == ("parser_error" in decision.meta)


@pytest.mark.parametrize("name", PARSERS)
def test_replies_past_the_limits_are_refused(name):
    assert "5 MB" in problem(name, "Final Answer: " + "a" * 5_000_000)
    assert "5 MB" in problem(name, "天" * 2_000_000)
    assert "100 levels" in problem(name, "[" * 100_000)
    assert "100 levels" in problem(name, '{"a": ' * 100_000)
    assert problem(name, None)


@pytest.mark.parametrize(
    ("parser", "frame", "opener", "closer"),
    [
        ("react", "Action: f(x=@)", "[", "]"),
        ("json", '{"action": {"name": "f", "args": {"x": @}}}', '{"a": ', "}"),
        ("native", '<tool_call>{"name": "f", "arguments": {"x": @}}</tool_call>', "[", "]"),
        ("xml", '<action name="f"><x>@</x></action>', "<a><br>", "</a>"),
        ("xml", '<action name="f"><x>@</x></action>', "[", "]"),
        ("minimax", '<invoke name="f"><parameter name="x">@</parameter></invoke>', "<a>", "</a>"),
    ],
)
def test_a_value_may_be_deep_but_not_too_deep(parser, frame, opener, closer):
    deep, too_deep = (frame.replace("@", opener * n + "1" + closer * n) for n in (95, 101))
    assert create("parser", parser).parse(deep).mode == "act"
    assert "100 levels" in problem(parser, too_deep)


def test_a_large_value_within_the_limit_is_read_whole():
    content = "x = 1\n" * 600_000
    decision = ReActTextParser().parse(f'Action: write(content="""{content}""")')
    assert decision.actions == [Action("write", {"content": content})]


def test_no_code_runs_and_no_entity_is_resolved(tmp_path):
    assert problem("react", "Action: f(x=open('made', 'w'))")
    assert not (tmp_path / "made").exists()
    call = '<action name="f"><x>&e;</x></action>'
    assert "entities" in problem("xml", f'<!DOCTYPE r [<!ENTITY e "secret">]>{call}')
    assert XmlDecisionParser().parse(call).actions[0].args == {"x": "&e;"}


@pytest.mark.parametrize(
    ("parser", "text", "may_fall_back"),
    [
        ("react", "It is six.", True),
        ("react", 'Thought: a\n<tool_call>{"name": "f", "arguments": {}}</tool_call>', True),
        ("json", 'Action: f(x={"action": "g"})', True),
        ("xml", '{"action": "f"}', True),
        ("react", 'Action: f(x="a', False),
        ("json", '<think>{"action": "f"}', False),
        ("xml", '<response mode="act">', False),
    ],
)
def test_only_text_in_another_format_invites_a_fallback(parser, text, may_fall_back):
    assert create("parser", parser).parse(text).meta.get("no_decision", False) == may_fall_back


def test_repairs_are_reported_but_not_those_in_reasoning():
    text = "{action: 'g', /* no */}\n</think>\n```\n{\"answer\": 'a',}\n```"
    repairs = JsonDecisionParser().parse(text).meta["repairs"]
    assert repairs == ["python_quotes", "trailing_comma", "markdown"]


def test_native_markup_is_taken_out_of_the_content_and_kimi_ids_are_kept():
    decision = create("parser", "native").parse(
        "<think>Hm.</think>Checking.<|tool_calls_section_begin|><|tool_call_begin|>"
        "functions.util.ping:3<|tool_call_argument_begin|>{}<|tool_call_end|>"
        "<|tool_calls_section_end|>"
    )
    assert decision.actions == [Action("util.ping", action_id="functions.util.ping:3")]
    assert decision.meta == {"content": "Checking."}
    assert create("parser", "native").parse("Six.").meta == {"prose": True}


@pytest.mark.parametrize("name", ["terminus_json_v1", "terminus_xml_v1"])
def test_terminus_keeps_the_plan_and_completion_and_may_wait(name):
    protocol = create("protocol", name)
    keys = Action("send_terminal_keys", {"keystrokes": "ls\n", "duration_sec": 0.5})
    act = Decision.act([keys], "Nearly there.", {"plan": "List.", "task_complete": True})
    for decision in (act, Decision.wait("Still building.")):
        assert protocol.parser().parse(protocol.write(decision)) == decision
    with pytest.raises(ValueError, match="only call send_terminal_keys"):
        protocol.write(Decision.act([Action("add")]))


def test_a_protocol_refuses_to_write_what_it_cannot_say():
    with pytest.raises(ValueError, match='cannot write a decision of mode "handoff"'):
        create("protocol", "json_decision_v1").write(Decision.handoff("critic"))


KEYS = {"thought_keys": ["想法"], "reflection_keys": ["Look back"], "action_keys": ["next_step"]}


@pytest.mark.parametrize(
    ("parser", "act", "final", "default"),
    [
        ("react", "想法：a\nLook back: b\nNext step: f()", "Done: c", "Action: f()"),
        (
            "json",
            '{"想法": "a", "lookBack": "b", "next-step": {"name": "f"}}',
            '{"done": "c"}',
            '{"action": {"name": "f"}}',
        ),
        (
            "xml",
            '<想法>a</想法><look_back>b</look_back><next_step name="f"/>',
            "<done>c</done>",
            '<action name="f"/>',
        ),
    ],
)
def test_given_keys_replace_the_defaults(parser, act, final, default):
    parser = create("parser", {"use": parser, "final_keys": ["done"], **KEYS})
    decision = parser.parse(act)
    assert (decision.actions, decision.rationale) == ([Action("f")], "a")
    assert decision.meta["reflection"] == "b"
    assert parser.parse(final).final_answer == "c"
    assert parser.parse(default).mode == "wait"


def test_xml_tags_take_priority_over_keys():
    parser = XmlDecisionParser(final_keys=["done"], xml_final_tags=["result"])
    assert parser.parse("<done>a</done><result>b</result>").final_answer == "b"


def test_a_blank_key_is_a_config_error():
    with pytest.raises(ConfigError, match="blank"):
        ReActTextParser(action_keys=[" "])


@pytest.mark.parametrize("name", PARSERS[1:])
def test_each_system_prompt_holds_its_contract(name):
    protocol = create("protocol", create("parser", name).protocol)
    stem = protocol.id.removesuffix("_v1").removesuffix("_text").upper()
    prompt = render_prompt(getattr(prompts, f"{stem}_SYSTEM_PROMPT"), {"tool_schema": "TOOLS"})
    assert protocol.contract in prompt
    assert "TOOLS" in prompt


def test_render_prompt_fills_known_names_once():
    rendered = render_prompt('{a} {"b": {b}} {c} {}', {"a": "{b}\\1", "b": 2})
    assert rendered == '{b}\\1 {"b": 2} {c} {}'


@dataclass
class Place:
    city: str


GridPlace = make_dataclass("Place", [("row", int)])


def visit(place: Place):
    """Goes to a city."""


def move(place: GridPlace):
    """Goes to a row."""


@pytest.mark.parametrize(
    ("reply", "is_valid"),
    [
        ({"thought": "a", "action": {"name": "visit", "args": {"place": {"city": "Rome"}}}}, True),
        ({"actions": [{"name": "move", "args": {"place": {"row": 1}}}]}, True),
        ({"final_answer": "six"}, True),
        ({"action": {"name": "visit", "args": {"place": {"row": 1}}}}, False),
        ({"action": {"name": "move", "args": {"place": {"row": 1}, "fast": True}}}, False),
        ({"action": {"name": "fly", "args": {}}}, False),
        ({"thought": "a"}, False),
    ],
)
def test_the_response_schema_admits_only_valid_replies(reply, is_valid):
    tools = [FunctionTool(visit).spec, FunctionTool(move).spec]
    schema = create("protocol", "json_decision_v1").response_schema(tools)
    jsonschema.Draft202012Validator.check_schema(schema)
    assert jsonschema.Draft202012Validator(schema).is_valid(reply) == is_valid


def test_the_terminus_schema_admits_what_the_protocol_writes():
    protocol = create("protocol", "terminus_json_v1")
    keys = {"name": "send_terminal_keys", "args": {"keystrokes": "ls\n", "duration_sec": 1.0}}
    validator = jsonschema.Draft202012Validator(protocol.response_schema([]))
    for decision in (Decision.act([keys], rationale="Look."), Decision.final("Done.")):
        validator.validate(json.loads(protocol.write(decision)))
    assert not validator.is_valid({"analysis": "", "plan": "", "commands": [{"duration": 1}]})
