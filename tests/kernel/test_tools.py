import asyncio
import copy
import datetime
import enum
import json
import sys
import threading
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import pydantic
import pytest

import qitos
from qitos import (
    Action,
    BaseTool,
    ConfigError,
    Decision,
    ToolError,
    ToolRegistry,
    function_tool,
    tool,
)
from qitos.core.effects import sleep
from qitos.core.tool import ToolPermission
from qitos.kit.tool import EditorToolSet
from qitos.plugins import register
from support.agents import CallsInOrder, react, run, run_tools


@tool(name="add", description="Add two integers.")
def add(a: int, b: int) -> int:
    return a + b


class Colour(enum.Enum):
    RED = "red"


class Point(pydantic.BaseModel):
    x: int


@function_tool
def plot(
    points: list[Point],
    colour: Colour = Colour.RED,
    mode: Literal["a", "b"] = "a",
    json: str = "",
    size: int | None = None,
):
    """Draw points.

    Args:
        points: Where to draw.
    """
    return [points[0].x, colour, mode, json, size]


def test_a_schema_comes_from_hints_and_the_docstring():
    spec = plot.spec
    assert (spec.description, spec.parameters["required"]) == ("Draw points.", ["points"])
    assert spec.parameters["properties"]["points"]["description"] == "Where to draw."
    assert spec.signature().startswith(
        'plot(points: [{x: integer}], colour?: "red", mode?: "a" | "b"'
    )


def test_arguments_are_converted():
    assert ToolRegistry().register(add).call("add", a="1", b="2") == 3
    assert add("1", "2") == "12"  # the function itself is untouched
    converted = plot.run(points='[{"x": "4"}]', colour="red", json="[1]", size="null")
    assert converted == [4, Colour.RED, "a", "[1]", None]


def test_failures_go_back_as_short_messages():
    def explode():
        raise OSError("boom " * 100_000)

    def leave():
        sys.exit(3)

    calls = [("ad", {}), ("add", {"a": "x", "c": 1}), ("explode", {}), ("leave", {})]
    errors = [result["error"] for result in run_tools([add, explode, leave], *calls)]
    assert 'Did you mean "add"?' in errors[0]
    assert all(
        part in errors[1]
        for part in ("valid integer", 'unknown argument "c"', 'missing argument "b"')
    )
    assert errors[2].startswith("OSError: boom") and len(errors[2]) < 5000
    assert errors[3] == "SystemExit: 3"


class Bundle:
    name, version = "myset", "1"

    def __init__(self):
        self.events = []

    def setup(self, context):
        self.events.append("setup")

    def teardown(self, context):
        self.events.append("teardown")

    def tools(self):
        return [tool(name="ping")(lambda: "pong")]


def test_namespaces_bare_names_and_clashes():
    registry = ToolRegistry().register_toolset(Bundle())
    assert (registry.list_tools(), registry.call("ping")) == (["myset.ping"], "pong")
    registry.register_toolset(Bundle(), namespace="util")
    with pytest.raises(ToolError, match=r"myset\.ping or util\.ping"):
        registry.call("ping")
    with pytest.raises(ConfigError, match=r'Two tools are named "util\.ping"'):
        registry.register_toolset(Bundle(), namespace="util")


def test_teardown_follows_setup_even_if_a_later_setup_fails():
    class Broken(Bundle):
        def setup(self, context):
            raise OSError("no socket")

    good = Bundle()
    registry = ToolRegistry().register_toolset(good).register_toolset(Broken(), "b")
    result = run(CallsInOrder([], tool_registry=registry))
    assert good.events == ["setup", "teardown"]
    assert "no socket" in result.error


def test_methods_classes_coroutines_and_kwargs():
    class Maths:
        bias = 3

        @tool(name="add_bias")
        def add_bias(self, a: int) -> int:
            return a + self.bias

        @function_tool
        async def later(self, a: int) -> int:
            await asyncio.sleep(0)
            return a * self.bias

    class Shout(BaseTool):
        def run(self, text: str):
            return text.upper()

    def anything(name: str, **kwargs):
        return [name, kwargs]

    calls = [
        ("add_bias", {"a": "1"}),
        ("later", {"a": 2}),
        ("Shout", {"text": 5}),
        ("anything", {"name": "n", "self": 1}),
    ]
    assert run_tools([Maths(), Shout(), anything], *calls) == [4, 6, "5", ["n", {"self": 1}]]


def test_ops_are_injected_and_hidden_from_the_model():
    @tool(required_ops=["file"], permissions=ToolPermission(filesystem_read=True), read_only=True)
    def peek(path: str, file_ops, ops, env, runtime_context):
        return [file_ops.read(path), list(ops), type(env).__name__, runtime_context["step_id"]]

    Path("a.txt").write_text("hello")
    assert run_tools(peek, ("peek", {"path": "a.txt"}), workspace=".") == [
        ["hello", ["file"], "HostEnv", 0]
    ]
    registry = ToolRegistry().register(peek)
    assert list(registry.describe_tool("peek")["parameters"]["properties"]) == ["path"]
    (exported,) = registry.export_permissions()
    assert (exported.permissions.filesystem_read, exported.required_ops) == (True, ("file",))
    forged = run_tools(peek, ("peek", {"path": "a.txt", "file_ops": 1}), workspace=".")
    assert 'unknown argument "file_ops"' in forged[0]["error"]


def test_a_root_inside_the_workspace_narrows_it_and_one_outside_is_an_error():
    Path("work/inner").mkdir(parents=True)
    Path("work/top.txt").write_text("top")
    (result,) = run_tools(
        EditorToolSet("work/inner"), ("view", {"path": "../top.txt"}), workspace="work"
    )
    assert result["status"] == "error"
    with pytest.raises(ConfigError, match="outside the run's workspace"):
        run_tools(EditorToolSet("work"), workspace="work/inner")


def test_a_toolset_spec_gets_the_runs_workspace(tmp_path):
    def rooted(workspace_root="."):
        return ToolRegistry().register(lambda: workspace_root, name="where")

    register("toolset", "rooted-for-test", rooted)
    Path("work").mkdir()
    found = run_tools("rooted-for-test", ("where", {}), workspace="work")
    assert found == [str((tmp_path / "work").resolve())]


def test_a_timeout_drops_the_calls_state_changes_and_does_not_retry():
    calls = []

    @tool(timeout_s=0.05, max_retries=2)
    def slow(runtime_context):
        calls.append(1)
        runtime_context["state"].metadata["late"] = True
        sleep(30)

    @tool(timeout_s=0.05)
    async def slow_coroutine():
        await asyncio.sleep(30)

    result = run(
        CallsInOrder([("slow", {}), ("slow_coroutine", {})], toolset=[slow, slow_coroutine])
    )
    assert all(
        "timed out after 0.05" in record.action_results[0]["error"] for record in result.records[:2]
    )
    assert (result.state.metadata, calls) == ({}, [1])


def test_retries():
    outcomes = iter([OSError(), OSError(), "fine"])

    @tool(max_retries=2)
    def flaky():
        if isinstance(outcome := next(outcomes), OSError):
            raise outcome
        return outcome

    assert run_tools(flaky, ("flaky", {})) == ["fine"]


def test_safe_neighbours_run_at_once_and_their_changes_merge_in_order():
    barrier, order = threading.Barrier(3, timeout=20), []

    @tool(concurrency_safe=True)
    def meet(n: int, runtime_context):
        barrier.wait()
        sleep(0.01 * (3 - n))
        order.append(n)
        runtime_context["state"].metadata.setdefault("met", []).append(n)
        return n

    def alone(runtime_context):
        return [len(order), runtime_context["state"].metadata["met"]]

    class Batch(CallsInOrder):
        def decide(self, state, observation):
            return Decision.act([*(Action("meet", {"n": n}) for n in range(3)), Action("alone")])

    result = run(Batch([], toolset=[meet, alone]))
    assert result.records[0].action_results == [0, 1, 2, [3, [0, 1, 2]]]


@dataclass
class Box:
    when: datetime.date


class Hostile:
    def __str__(self):
        raise RuntimeError


def _cycle():
    loop = []
    loop.append(loop)
    return loop


def _deep():
    value = []
    for _ in range(5000):
        value = [value]
    return value


@pytest.mark.parametrize(
    ("make", "expected"),
    [
        (lambda: b"\xff\x00", "<2 bytes of binary data>"),
        (threading.Lock, "<lock>"),
        (lambda: [float("nan"), float("inf")], ["nan", "inf"]),
        (lambda: "a\ud800b", "a\\ud800b"),
        (lambda: "a\u2028b\x85", "a\u2028b\x85"),
        (_cycle, ["<cycle>"]),
        (lambda: {(1, 2): {3, 1}, None: Point(x=1)}, {"[1, 2]": [1, 3], "null": {"x": 1}}),
        (lambda: Box(datetime.date(2020, 1, 2)), {"when": "2020-01-02"}),
        (Hostile, ...),
        (lambda: 10**5000, "<integer of 16610 bits>"),
        (lambda: {"assets": [["x"]], "$message": 1}, {"assets": [["x"]], "$message": 1}),
        (lambda: (n for n in range(3)), [0, 1, 2]),
        (lambda: {"text": "x" * 100_000_000, "status": "ok"}, ...),
        (lambda: list(range(3_000_000)), ...),
        (_deep, ...),
    ],
)
def test_a_tool_may_return_anything(make, expected):
    agent = react("Action: give()", "Final Answer: ok", toolset=[tool(name="give")(lambda: make())])
    result = run(agent)
    assert result.final_result == "ok"
    assert expected is ... or result.records[0].action_results == [expected]
    assert len(agent.llm.said()) < 31_000
    assert sum(f.stat().st_size for f in Path(result.run_dir).rglob("*")) < 5_000_000
    for name in ("events.jsonl", "steps.jsonl"):
        for line in Path(result.run_dir, name).read_text(encoding="utf-8").splitlines():
            json.loads(line, parse_constant=pytest.fail)
    assert qitos.rerun(result.run_dir, agent).matched


def test_parallel_edits_of_one_list_both_hold_and_other_values_keep_their_types():
    @tool("take", "Take an item.", 5, concurrency_safe=True)
    def take(item: str, runtime_context):
        assert copy.deepcopy(runtime_context["state"]).to_dict()["max_steps"] == 1
        runtime_context["state"].metadata["bag"]["queue"].remove(item)

    class Takes(CallsInOrder):
        def init_state(self, task, **kwargs):
            bag = {"queue": ["a", "b", "c"], "tags": {1}, "box": Box(datetime.date.min)}
            return qitos.StateSchema(max_steps=1, metadata={"bag": bag})

        def decide(self, state, observation):
            return Decision.act([Action("take", {"item": item}) for item in "ab"])

    bag = run(Takes([], toolset=[take])).state.metadata["bag"]
    assert bag == {"queue": ["c"], "tags": {1}, "box": Box(datetime.date.min)}
