"""A value reaches a tool in its schema's type, and text keeps its spelling, in every format."""

from datetime import timedelta
from decimal import Decimal
from pathlib import Path
from typing import Annotated, Literal

import pytest
from pydantic import BaseModel, Field

import qitos
from qitos import Action, Decision
from qitos.config import load_config
from qitos.config._documents import parse_yaml
from qitos.core.tool import FunctionTool
from qitos.plugins import create
from support.agents import manifest_of, native, react, run

XML, MINIMAX, NATIVE = "xml_decision_v1", "minimax_tool_call_v1", "native_tools_v1"


def received(function, reply, protocol, **options):
    """What the engine calls ``function`` with, for one reply."""
    agent = react(reply, toolset=[FunctionTool(function, "f", **options)])
    return run(agent, protocol=protocol, max_steps=1, trace=False).records[0].action_results[0]


def markups(**values):
    xml = "".join(f"<{k}>{v}</{k}>" for k, v in values.items())
    minimax = "".join(f'<parameter name="{k}">{v}</parameter>' for k, v in values.items())
    qwen = "".join(f"<parameter={k}>\n{v}\n</parameter>" for k, v in values.items())
    return [
        (f'<action name="f">{xml}</action>', XML),
        (f'<minimax:tool_call><invoke name="f">{minimax}</invoke></minimax:tool_call>', MINIMAX),
        (f"<tool_call><function=f>{qwen}</function></tool_call>", NATIVE),
    ]


def pin(tags: list[str], ratio: float, loose=None, wait: timedelta = timedelta()):
    return repr([tags, ratio, loose, type(loose).__name__, wait.total_seconds()])


NUMBERS = '{"tags": [1.20, 2e3, 7], "ratio": 0.50, "loose": 1.10, "wait": 1.50}'


@pytest.mark.parametrize(
    ("reply", "protocol"),
    [
        ("Action: f(tags=[1.20, 2e3, 7], ratio=0.50, loose=1.10, wait=1.50)", "react_text_v1"),
        (f'{{"action": {{"name": "f", "args": {NUMBERS}}}}}', "json_decision_v1"),
        (f'<tool_call>{{"name": "f", "arguments": {NUMBERS}}}</tool_call>', NATIVE),
        (native(("f", NUMBERS)), NATIVE),
        (
            '<action name="f"><tags>[1.20, 2e3, 7]</tags><ratio>0.50</ratio>'
            '<loose encoding="json">1.10</loose><wait encoding="json">1.50</wait></action>',
            XML,
        ),
    ],
)
def test_a_number_keeps_its_digits_only_where_text_is_wanted(reply, protocol):
    assert received(pin, reply, protocol) == repr([["1.20", "2e3", "7"], 0.5, 1.1, "float", 1.5])


def test_the_record_and_a_decimal_get_every_digit():
    def dial(phone: str, price: Decimal):
        return str(price)

    agent = react("Action: dial(phone=+4722, price=0.12345678901234567890123)", toolset=[dial])
    record = run(agent, protocol="react_text_v1", max_steps=1, trace=False).records[0]
    assert record.decision.actions[0].args["phone"] == "+4722"
    assert record.action_results == ["0.12345678901234567890123"]


def unions(a: dict[str, int] | str, b: str | None, c: list[int] | str, d: str, e: list[str] | str):
    return [a, b, c, d, e]


@pytest.mark.parametrize(
    ("reply", "protocol"),
    markups(a='{"x": 1}', b="null", c='["x"]', d="[1]", e="<item>p</item><item>q</item>"),
)
def test_json_wins_over_text_only_where_the_schema_allows_it(reply, protocol):
    assert received(unions, reply, protocol) == [{"x": 1}, None, '["x"]', "[1]", ["p", "q"]]


@pytest.mark.parametrize("name", [XML, MINIMAX, "json_decision_v1", "react_text_v1"])
@pytest.mark.parametrize("value", ["null", ' ["<a>"] ', "{}", "<item>a</item>", ["a"], {}, None])
def test_a_string_that_looks_like_data_is_written_so_that_it_stays_one(name, value):
    def keep(value: list[str] | dict | str | None):
        return [value]

    reply = create("protocol", name).write(Decision.act([Action("f", {"value": value})]))
    assert received(keep, reply, name) == [value]


GIVEN = {
    "type": "object",
    "properties": {
        "view": {"allOf": [{"$ref": "#/definitions/View"}, {"properties": {"zip": {}}}]},
        "level": {"enum": [1, 2]},
        "pair": {"type": "array", "prefixItems": [{"type": "string"}, {"type": "number"}]},
        "again": {"$ref": "#/properties/level"},
        "loop": {"$ref": "#/definitions/Loop"},
    },
    "definitions": {
        "View": {"type": "object", "properties": {"wide": {"type": "boolean"}}},
        "Loop": {"oneOf": [{"$ref": "#/definitions/Loop"}, {"const": True}]},
    },
}


@pytest.mark.parametrize(
    ("reply", "protocol"),
    markups(
        view="<wide>false</wide><zip>007</zip>",
        level="2",
        pair="<item>1</item><item>1.50</item>",
        again="1",
        loop="true",
    ),
)
def test_markup_follows_a_given_schema(reply, protocol):
    assert received(lambda **args: args, reply, protocol, parameters=GIVEN) == {
        "view": {"wide": False, "zip": "007"},
        "level": 2,
        "pair": ["1", 1.5],
        "again": 1,
        "loop": True,
    }


def test_a_prompt_shows_what_a_given_schema_combines():
    assert FunctionTool(print, "f", parameters=GIVEN).spec.signature() == (
        "f(view?: {zip: any, wide: boolean}, level?: 1 | 2, pair?: array, again?: 1 | 2, "
        "loop?: true)"
    )


class Note(BaseModel):
    kind: Literal["note"]
    body: str


class Poll(BaseModel):
    kind: Literal["poll"]
    body: list[str]


def publish(
    posts: list[Annotated[Note | Poll, Field(discriminator="kind")]] | None = None,
    grid: list[list[int]] | None = None,
):
    return [[post.body for post in posts], grid]


@pytest.mark.parametrize(
    ("reply", "protocol"),
    markups(
        posts="<post><kind>note</kind><body>[]</body></post>"
        "<post><kind>poll</kind><body><option>yes</option></body></post>",
        grid="<row><cell>1</cell></row>",
    ),
)
def test_nested_tags_follow_references_and_tags(reply, protocol):
    assert received(publish, reply, protocol) == [["[]", ["yes"]], [[1]]]


def test_a_prompt_shows_the_members_of_a_tagged_union():
    members = '{kind: "note", body: string} | {kind: "poll", body: [string]}'
    assert members in FunctionTool(publish).spec.signature()


AGENT = """
from qitos.kit import ReActAgent
from qitos.plugins import create

def build(llm, tag: str, more: dict[str, list[str]] = {}, heat: float = 0, loose=None):
    return ReActAgent(llm=llm, system_prompt=repr([tag, more, heat, loose]))

def around(inner: dict):
    return create("critic", inner)

def label(text: str):
    return [text]
"""
MODEL = {"use": "scripted", "replies": ["Final Answer: ok"]}


@pytest.fixture
def prompt_of(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    (tmp_path / "spelling_agent.py").write_text(AGENT)

    def load(name, text, *overrides):
        (tmp_path / name).write_text(text)
        config = load_config(tmp_path / name, [*overrides, "agent.use=spelling_agent:build"])
        result = config.with_overrides({"model": MODEL}).run("Go.")
        assert qitos.rerun(result.run_dir).matched
        return Path(result.run_dir, "events.jsonl").read_text(), manifest_of(result.run_dir)

    return load


def test_yaml_scalars_keep_their_spelling_in_the_run_and_its_record(prompt_of):
    events, manifest = prompt_of(
        "a.yaml",
        "max_steps: 012\nagent:\n  tag: 2.50\n  heat: 0.70\n  loose: [0.10, 0x10]\n"
        "  more: {1.10: [007, 1:30, 0b11, +1, 2_0]}\n",
    )
    assert "['2.50', {'1.10': ['007', '1:30', '0b11', '+1', '2_0']}, 0.7, [0.1, 16]]" in events
    assert (manifest["config"]["agent"]["heat"], manifest["budget"]["max_steps"]) == (0.7, 12)


@pytest.mark.parametrize(
    ("name", "text", "overrides"),
    [
        ("a.toml", "[agent]\ntag = 2.50\nmore = {a = [1.0e1]}", []),
        ("a.json", '{"agent": {"tag": 2.50, "more": {"a": [1.0e1]}}}', []),
        ("a.yaml", "", ["agent.tag=2.50", "agent.more={a: [1.0e1]}"]),
    ],
)
def test_other_formats_and_overrides_keep_their_spelling(prompt_of, name, text, overrides):
    assert "['2.50', {'a': ['1.0e1']}" in prompt_of(name, text, *overrides)[0]


def test_a_spec_inside_an_option_keeps_its_spelling(prompt_of):
    spec = "{use: 'spelling_agent:around', inner: {use: 'spelling_agent:label', text: 1.10}}"
    assert create("critic", parse_yaml(spec)) == ["1.10"]
