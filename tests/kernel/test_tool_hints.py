"""Postponed annotations are resolved wherever their names were defined, or refused by name."""

from __future__ import annotations

import dataclasses
import enum
import functools
from typing import TYPE_CHECKING, Literal, Protocol, TypedDict

import pytest

from qitos import ConfigError, ToolError, ToolRegistry, function_tool, tool
from qitos.core.tool import FunctionTool

if TYPE_CHECKING:
    from collections.abc import Mapping, Sequence
    from fractions import Fraction

    import numpy as np
    import numpy.typing as npt
    from not_installed import Client, RemoteEnv

    Speeds = Sequence[Literal["slow", "fast"]]

    class Box(TypedDict):
        n: int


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
    assert "bound" not in caplog.text and "RemoteEnv" not in caplog.text


def test_a_type_that_only_checkers_can_import_lets_data_through_with_one_warning(caplog):
    @function_tool
    def call(client: Client, spare: list[Client] = ()):
        return client, spare

    assert call.spec.signature() == "call(client: any, spare?: any)"
    assert call.run(client="eu", spare=[{"a": 1}]) == ("eu", [{"a": 1}])
    [first, _] = caplog.messages
    assert '"client" of call is not checked' in first and "not_installed" in first


def test_a_class_for_checkers_with_no_form_in_json_lets_data_through(caplog):
    def mean(values: np.ndarray, weights: npt.ArrayLike):
        return values, weights

    averager = FunctionTool(mean)
    assert averager.run(values=[1, 2], weights=[3]) == ([1, 2], [3])
    assert '"values" of mean is not checked' in caplog.text


@dataclasses.dataclass
class Line:
    share: Fraction
    box: Box


Tree = int | list["Tree"]


def test_names_for_checkers_are_found_in_fields_and_in_classes_of_their_own(caplog):
    def book(line: Line, spare: Optional[Box] = None):  # noqa: F821
        return str(line.share * 2), line.box, spare

    booked = FunctionTool(book).run(line={"share": "1/3", "box": {"n": "1"}}, spare={"n": "2"})
    assert (booked, caplog.text) == (("2/3", {"n": 1}, {"n": 2}), "")


class Countable(Protocol):
    def __len__(self): ...


def test_a_protocol_that_data_can_meet_stays_in_the_schema():
    def count(things: int | Countable):
        return things

    assert FunctionTool(count).spec.signature() == "count(things: integer | any)"


def test_an_alias_may_name_itself():
    def flatten(tree: Tree):
        return tree

    assert FunctionTool(flatten).run(tree=[1, ["2", [3]]]) == [1, [2, [3]]]
    with pytest.raises(ToolError, match="tree"):
        FunctionTool(flatten).run(tree=[["leaf"]])


def test_a_module_without_source_keeps_its_tools(caplog):
    names = {}
    exec("from typing import TYPE_CHECKING\ndef echo(text: 'Unseen'): return text", names)
    assert FunctionTool(names["echo"]).run(text="a") == "a"
    assert "Unseen" in caplog.text


def test_a_missing_type_that_every_call_needs_is_refused_by_name():
    def build():
        class Gone: ...

        def post(parcel: Gone): ...

        def wrap(parcel: Gone = None): ...

        return post, wrap

    with pytest.raises(ConfigError, match=r'"parcel" of post .* "Gone" is not defined'):
        ToolRegistry().register(build()[0])
    with pytest.raises(ToolError, match=r'"parcel" cannot be given.*Gone'):
        FunctionTool(build()[1]).run(parcel={})
