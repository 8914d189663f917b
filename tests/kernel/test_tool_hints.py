"""Postponed annotations are resolved wherever their names were defined, or refused by name."""

from __future__ import annotations

import dataclasses
import enum
import functools
from typing import TYPE_CHECKING, Literal, TypedDict

import pytest

from qitos import ConfigError, ToolError, ToolRegistry, function_tool, tool
from qitos.core.tool import FunctionTool

if TYPE_CHECKING:
    from collections.abc import Mapping, Sequence

    from not_installed import Client, RemoteEnv

    Speeds = Sequence[Literal["slow", "fast"]]


def test_local_types_outlive_the_function_that_defined_them():
    def build():
        class Unit(enum.Enum):
            KG = "kg"

        class Amount(TypedDict):
            unit: Unit

        @dataclasses.dataclass
        class Load:
            amount: Amount

        @tool
        def lift(loads: list[Load]):
            return loads[0].amount["unit"].name

        return lift

    registry = ToolRegistry().register(build())
    assert registry.call("lift", loads=[{"amount": {"unit": "kg"}}]) == "KG"


def test_local_imports_and_closures_serve_a_function_that_was_never_marked():
    def build():
        from datetime import date

        class Mood(enum.Enum):
            CALM = "calm"

        def note(day: date, mood: Mood):
            return day.year, mood is Mood.CALM

        return functools.partial(note)

    assert FunctionTool(build()).run(day="2021-03-04", mood="calm") == (2021, True)


class Lamp:
    class Mode(enum.Enum):
        DIM = "dim"

    @tool
    def list(self, modes: list[Mode]):
        return modes


def test_a_method_sees_the_types_of_its_class():
    assert ToolRegistry().include(Lamp()).call("list", modes=["dim"]) == [Lamp.Mode.DIM]


def test_names_for_type_checkers_are_imported_when_a_tool_needs_them():
    @function_tool
    def race(speeds: Speeds, env: Mapping[str, int] | None = None):
        return speeds, env

    assert race.spec.signature() == 'race(speeds: ["slow" | "fast"], env?: object | null)'
    assert race.run(speeds='["slow"]', env={"laps": "2"}) == (["slow"], {"laps": 2})


def test_a_missing_type_does_no_harm_where_the_model_gives_no_value(caplog):
    def ping(host: str, env: RemoteEnv, bound: Client, client: Client | None = None) -> Client:
        return client or host

    pinger, own = FunctionTool(functools.partial(ping, bound=1)), object()
    assert (pinger.run(host="a"), pinger.run(host="a", client=own)) == ("a", own)
    assert '"client" of ping cannot be given' in caplog.text
    with pytest.raises(ToolError, match=r'"client" cannot be given.*Client'):
        pinger.run(host="a", client={"url": "b"})


def test_a_missing_type_that_every_call_needs_is_refused_by_name():
    def build():
        class Gone: ...

        def post(parcel: Gone): ...

        return post

    def call(client: Client): ...

    with pytest.raises(ConfigError, match=r'"parcel" of post .* "Gone" is not defined'):
        ToolRegistry().register(build())
    with pytest.raises(ConfigError, match=r'"client" of call .*Client.*not_installed'):
        ToolRegistry().register(call)
