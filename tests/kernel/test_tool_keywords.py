"""A tool's typed ``**kwargs`` are checked and converted, and its values lose nothing."""

import asyncio
import dataclasses
import sqlite3
from collections.abc import Iterable
from concurrent.futures import Future
from contextlib import closing
from datetime import date
from typing import Any, NotRequired, TypedDict, Unpack

import pytest
from pydantic import AliasChoices, BaseModel, Field

from qitos import ToolError, function_tool
from qitos.kit import ReActAgent
from support.agents import run_tools


class Trip(TypedDict):
    day: date
    seats: NotRequired[int]


def taking(hint):
    def take(label: str = "", **rest: hint):
        return rest

    return function_tool(take)


@pytest.mark.parametrize(
    ("hint", "given", "wanted"),
    [
        (int, {"a": "1", "b": 2}, {"a": 1, "b": 2}),
        (list[date], {"a": '["2030-01-02"]'}, {"a": [date(2030, 1, 2)]}),
        (str, {"a": 7}, {"a": "7"}),
        (Any, {"a": "1"}, {"a": "1"}),
        (dict, {"a": "1"}, {"a": "1"}),
        (dict[str, int], {"a": "1"}, {"a": 1}),
        (dict[str, int], {"a": {"b": "1"}}, {"a": {"b": 1}}),
        (Unpack[Trip], {"day": "2030-01-02", "x": "1"}, {"day": date(2030, 1, 2), "x": "1"}),
    ],
)
def test_keywords_get_their_type_under_an_unchanged_schema(hint, given, wanted):
    assert taking(hint).run(label="l", **given) == wanted
    assert taking(hint).spec.parameters == taking(Any).spec.parameters


@pytest.mark.parametrize(
    ("hint", "given", "named"),
    [
        (int, {"a": 1, "size": "big"}, "size: .*integer"),
        (Unpack[Trip], {"seats": 2}, "day: Field required"),
        (Unpack[Trip], {"day": "2030-01-02", "seats": "all"}, "seats: .*integer"),
    ],
)
def test_a_wrong_keyword_is_named(hint, given, named):
    with pytest.raises(ToolError, match=named):
        taking(hint).run(**given)


def test_a_decimal_for_text_is_sent_back_and_not_shortened():
    replies = ["Action: take(python=3.10)", 'Action: take(python="3.10")', "Final Answer: ok"]
    agent = ReActAgent(llm={"use": "scripted", "replies": replies}, toolset=[taking(str)])
    first, second, _ = agent.run("Tag it.", return_state=True, trace=False).records
    assert "in quotes" in first.action_results[0]["error"]
    assert second.action_results == [{"python": "3.10"}]


def test_an_iterable_can_be_read_twice():
    @function_tool
    def span(numbers: Iterable[int] | None):
        return max(numbers) - min(numbers)

    assert span.run(numbers=[4, "9"]) == 5


def test_rows_keep_their_columns_and_a_buried_iterator_is_no_success():
    def rows():
        with closing(sqlite3.connect(":memory:")) as database:
            database.row_factory = sqlite3.Row
            return database.execute("select 'tea' as item, 3 as price").fetchall()

    def buried():
        return [{"names": map(str, range(3))}]

    table, lost = run_tools([rows, buried], ("rows", {}), ("buried", {}))
    assert table == [{"item": "tea", "price": 3}]
    assert lost["status"] == "error" and "map" in lost["error"]


class Paint(BaseModel):
    colour: str = Field("white", validation_alias=AliasChoices("colour", "color"))
    dry_run: bool = Field(False, alias="dryrun")


@dataclasses.dataclass(slots=True)
class Job:
    paints: dict[str, Paint]
    retries: int = 0
    trip: Trip | None = None


@function_tool
def work(jobs: list[Job]):
    return jobs


@pytest.mark.parametrize(
    ("job", "said"),
    [
        ({"paints": {}, "retrie": 1}, r"jobs\[0\].retrie: .*retries"),
        ({"paints": {"door": {"DryRun": True}}}, "paints.door.DryRun: .*dryrun"),
        ({"paints": {}, "trip": {"day": "2030-01-02", "seat": 2}}, "trip.seat: .*seats"),
    ],
)
def test_a_misspelt_field_is_not_dropped_for_its_default(job, said):
    with pytest.raises(ToolError, match=said):
        work.run(jobs=[job])


def test_a_second_alias_and_an_unrelated_key_are_no_misspelling():
    [job] = work.run(jobs=[{"paints": {"door": {"color": "red", "note": "soon"}}}])
    assert job.paints["door"].colour == "red"


class Slotted:
    __slots__ = ("total",)


class Guarded:
    total = property(lambda self: 3)


@dataclasses.dataclass
class Unfinished:
    total: int = dataclasses.field(init=False)


@pytest.mark.parametrize("make", [Slotted, Guarded, Unfinished, Future, lambda: asyncio.sleep(0)])
def test_hidden_data_or_work_in_a_result_is_no_success(make):
    value = make()

    def report():
        return {"parts": [value]}

    [result] = run_tools([report], ("report", {}))
    getattr(value, "close", list)()
    assert result["status"] == "error" and type(value).__name__ in result["error"]


def test_an_error_without_words_is_named_in_a_result():
    def gather():
        return [TimeoutError(), ValueError("No seats.")]

    assert run_tools([gather], ("gather", {})) == [["TimeoutError", "No seats."]]
