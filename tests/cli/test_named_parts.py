"""Plain functions, stop criteria and branch selectors, chosen by name."""

import sys
import textwrap

import pytest

import qitos
import qitos.kit
from qitos import ConfigError, Decision
from qitos.config import Config
from support.agents import CallsInOrder, react, run

HARBOUR = '''
from __future__ import annotations
from os.path import join
from qitos import ToolRegistry, tool

CALLS = []

def depth(berth: int) -> float:
    """The depth at a berth."""
    return berth * 1.5

def sound_horn(times=1):
    CALLS.append(times)
    return f"sounded {times}"

def berths() -> list[int]:
    CALLS.append("berths")
    return [1, 2]

def _private(x): ...
'''
FACTORIES = """
from __future__ import annotations
from qitos import ToolRegistry, tool

class Crane:
    @tool
    def lift(self) -> str:
        return "up"

def bare():
    return [Crane()]

def typed() -> Crane:
    return Crane()

def with_option(port: str) -> ToolRegistry:
    return ToolRegistry().register(lambda: port, name="lift")

def clock():
    return str(12)
"""


@pytest.fixture
def configure(tmp_path):
    (tmp_path / "harbour.py").write_text(textwrap.dedent(HARBOUR))
    (tmp_path / "factories.py").write_text(textwrap.dedent(FACTORIES))

    def configure(toolset, *replies):
        model = {"use": "scripted", "replies": [*replies, "Final Answer: ok"]}
        return Config({"model": model, "toolsets": [toolset]}, base_dir=tmp_path)

    yield configure
    for name in ("harbour", "factories"):
        sys.modules.pop(name, None)


@pytest.mark.parametrize(
    ("spec", "call", "result"),
    [
        ("harbour:depth", "depth(berth=2)", 3.0),
        ("harbour:sound_horn", "sound_horn(times=2)", "sounded 2"),
        ("harbour:berths", "berths()", [1, 2]),
        ({"use": "harbour:depth", "namespace": "port"}, "port.depth(berth=4)", 6.0),
        ("harbour", "depth(berth=2)", 3.0),
        ("factories:bare", "lift()", "up"),
        ("factories:typed", "lift()", "up"),
        ({"use": "factories:with_option", "port": "Brest"}, "lift()", "Brest"),
    ],
)
def test_a_toolset_may_be_a_function_a_module_or_a_factory(configure, spec, call, result):
    done = configure(spec, f"Action: {call}").run("Go.", workspace=".")
    assert done.records[0].action_results == [result]
    assert qitos.rerun(done.run_dir).matched


def test_a_module_gives_its_own_public_functions_and_calls_none(configure):
    tools = configure("harbour").check().tool_registry
    assert tools.list_tools() == ["depth", "sound_horn", "berths"]
    assert tools.get("berths").function.__globals__["CALLS"] == []


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        ("factories:with_option", 'missing option "port"'),
        ("factories:clock", "mark it with @tool"),
        ({"use": "harbour", "deep": True}, "takes no options"),
        ("os", 'no toolset named "os"'),
    ],
)
def test_a_toolset_spec_that_cannot_work_says_why(configure, spec, message):
    with pytest.raises(ConfigError, match=message):
        configure(spec).check()


def test_stop_criteria_by_name_are_recorded_for_a_rerun():
    agent = react("Action: add(a=1, b=2)")
    result = run(agent, stop_criteria=[{"use": "max-steps", "max_steps": 2}])
    assert (result.stop_reason, result.step_count) == ("max_steps", 2)
    assert qitos.rerun(result.run_dir, agent).matched


def test_an_unknown_stop_criterion_is_refused_before_any_call():
    agent = react("Action: add(a=1, b=2)")
    with pytest.raises(ConfigError, match='Did you mean "stagnation"'):
        run(agent, stop_criteria=["stagnant"])
    assert not agent.llm.requests


def test_a_branch_selector_is_chosen_by_name(tmp_path, monkeypatch):
    (tmp_path / "choosing.py").write_text(
        "class Last:\n    def select(self, candidates, state, obs): return candidates[-1]"
    )
    monkeypatch.syspath_prepend(tmp_path)

    class Branches(CallsInOrder):
        def decide(self, state, observation):
            return Decision.branch([Decision.final("a"), Decision.final("b")])

    assert Branches([]).run("Go.", branch_selector="first") == "a"
    result = run(Branches([]), branch_selector="choosing:Last")
    assert result.final_result == "b" and qitos.rerun(result.run_dir, Branches([])).matched


def test_the_kit_exports_every_preset():
    presets = set(qitos.kit.toolset.__all__)
    assert presets <= set(qitos.kit.__all__)
    assert all(getattr(qitos.kit, name) for name in qitos.kit.__all__)
