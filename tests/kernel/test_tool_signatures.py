"""A tool's schema and call come from the real callable, whatever stands in front of it."""

import collections
import dataclasses
import enum
import functools
import inspect
import sqlite3
from typing import Annotated, Any, Generic, Literal, NotRequired, Protocol, TypedDict, TypeVar

import pytest
from pydantic import BaseModel, Field, create_model

from qitos import ConfigError, ToolError, ToolRegistry, function_tool, tool
from qitos.core.env import Env
from qitos.core.tool import FunctionTool
from qitos.plugins import create
from support.agents import run_tools

T = TypeVar("T")


def shown(function):
    return FunctionTool(function).spec.parameters["properties"]


def logged(function):
    @functools.wraps(function)
    def wrapper(*args, **kwargs):
        return function(*args, **kwargs)

    return wrapper


def purge(bucket: str, days: int, dry_run: bool = False, **labels):
    """Delete old files.

    Args:
        days: The age.
    """
    return [bucket, days, dry_run]


@pytest.mark.parametrize(
    "bound",
    [
        functools.partial(purge, "logs", dry_run=True),
        functools.partial(functools.partial(purge, bucket="logs"), dry_run=True),
        functools.partial(logged(purge), "logs", dry_run=True),
        logged(functools.partial(purge, "logs", dry_run=True)),
        functools.update_wrapper(functools.partial(purge, "logs", dry_run=True), purge),
        functools.partial(function_tool(purge), "logs", dry_run=True),
    ],
)
def test_what_a_partial_binds_is_hidden_and_refused(bound):
    bound = FunctionTool(bound, "purge" if inspect.isfunction(bound) else None)
    spec = bound.spec
    assert spec.describe() == "- purge(days: integer): Delete old files.\n    days: The age."
    calls = [{"days": "3"}, {"days": 3, "dry_run": False}, {"days": 3, "bucket": "photos"}]
    done, *refused = run_tools([bound], *(("purge", args) for args in calls))
    assert done == ["logs", 3, True]
    assert all("unknown argument" in result["error"] for result in refused)


def test_a_partial_keeps_the_marks_of_its_function():
    schema = {"properties": {"to": {"type": "string"}, "key": {}}, "required": ["to", "key"]}

    @tool(name="wire", needs_approval=True, parameters=schema)
    def send(**fields):
        return fields

    wire = FunctionTool(functools.partial(send, key="k"))
    assert (wire.spec.signature(), wire.spec.needs_approval) == ("wire(to: string)", True)
    assert wire.run(to="Ada") == {"to": "Ada", "key": "k"}


def test_a_config_may_still_replace_what_a_factorys_partial_binds(monkeypatch):
    def build(size: int = Field(2, le=9), depth: int = 1):
        return [size, depth]

    monkeypatch.setattr(functools, "made", functools.partial(build, depth=5), raising=False)
    assert create("critic", "functools:made") == [2, 5]
    assert create("critic", {"use": "functools:made", "depth": "6"}) == [2, 6]


def test_a_callable_object_is_named_and_described():
    @dataclasses.dataclass
    class Scale:
        factor: int

        def __call__(self, grams: int):
            """Weigh it.

            Args:
                grams: The load.
            """
            return grams * self.factor

    class Bare:
        def __call__(self): ...

    scale = FunctionTool(Scale(3))
    assert scale.spec.describe() == "- Scale(grams: integer): Weigh it.\n    grams: The load."
    assert scale.run(grams="2") == 6
    assert FunctionTool(Bare()).spec.describe() == "- Bare()"


def test_positional_parameters_are_given_by_name():
    def join(first: int, second: int = 7, /, mark: str = "-", *rest: int, runtime_context):
        return mark.join(map(str, (first, second, *rest)))

    joiner = FunctionTool(join)
    assert joiner.spec.signature() == (
        "join(first: integer, second?: integer, mark?: string, rest?: [integer])"
    )
    assert joiner.run(first="1") == "1-7"
    assert joiner.run(first=1, rest=["2", 3]) == "1-7-2-3"
    assert FunctionTool(divmod).run(x=7, y=2) == (3, 1)
    assert shown(lambda *args, **kwargs: None) == {}


def test_a_field_gives_default_bounds_and_alias():
    @function_tool
    def page(
        start: str = Field(alias="from", description="Where."),
        size: int = Field(5, le=20),
        seen: list[str] = Field(default_factory=list),  # noqa: B008
        after: int = Field(None),
        *,
        order: Annotated[str, Field(default="asc")],
    ):
        seen.append(start)
        return [size, seen, after, order]

    assert page.spec.parameters["required"] == ["from"]
    assert page.spec.parameters["properties"]["size"] == {
        "type": "integer",
        "maximum": 20,
        "default": 5,
    }
    assert [page.run(**{"from": "a"}) for _ in "12"] == [[5, ["a"], None, "asc"]] * 2
    with pytest.raises(ToolError, match=r'size: .* less than or equal to 20.*argument "from"'):
        page.run(size=21)


class Stage(enum.Enum):
    LIVE = "live"


@pytest.mark.parametrize(
    ("name", "hint", "value"),
    [
        ("env", Stage, "live"),
        ("env", Literal["dev", "live"] | None, "dev"),
        ("env", dict, {"A": "1"}),
        ("env", list[str] | None, ["A=1"]),
        ("env", create_model("Variables", path=(str, "")), {"path": "/bin"}),
        ("ops", list[dict[str, Any]], [{"op": "add"}]),
        ("ops", dict[str, int], {"add": 1}),
        ("ops", int, 4),
        ("file_ops", list[str], ["copy"]),
    ],
)
def test_a_reserved_name_with_a_data_type_is_an_ordinary_argument(name, hint, value):
    echo = eval(f"lambda {name}=None: {name}")
    echo.__annotations__[name] = hint
    echoing = FunctionTool(echo)
    assert list(shown(echo)) == [name] and not echoing.spec.required_ops
    assert echoing.run() is None and echoing.run(**{name: value})


def test_reserved_names_with_the_engines_types_are_filled_in():
    @dataclasses.dataclass
    class Maze(Env):
        width: int = 1

    def look(env: Maze | None, ops: dict[str, Any], runtime_context: dict[str, object]): ...
    def confused(runtime_context: str): ...

    assert shown(look) == {}
    with pytest.raises(ConfigError, match="Rename the parameter"):
        shown(confused)


class Leg(TypedDict):
    miles: int
    then: NotRequired["Leg"]


class Labelled(TypedDict, Generic[T], total=False):
    value: T


@dataclasses.dataclass
class Trip:
    legs: list[Leg]
    log: sqlite3.Connection | None = None


def test_typed_dicts_are_checked_at_any_depth():
    @function_tool
    def plan(trip: Trip, extra: dict[str, Labelled[int]] | None = None):
        return trip, extra

    assert "miles: integer" in plan.spec.signature()
    legs = [{"miles": "1", "then": {"miles": "2"}}]
    assert plan.run(trip={"legs": legs}, extra={"a": {"value": "3"}, "b": {}}) == (
        Trip([{"miles": 1, "then": {"miles": 2}}]),
        {"a": {"value": 3}, "b": {}},
    )
    with pytest.raises(ToolError, match="miles: Field required"):
        plan.run(trip={"legs": [{}]})


def test_data_does_not_pass_for_a_protocol():
    class Queue(Protocol):
        def pop(self): ...

    @function_tool
    def take(queue: Queue):
        return queue.pop()

    assert (take.run(queue=collections.deque([1])), take.run(queue=[2])) == (1, 2)
    with pytest.raises(ToolError, match="instance of Queue"):
        take.run(queue="jobs")


def test_types_of_one_name_keep_their_own_schemas():
    def boxed(*words):
        return create_model("Box", size=(enum.StrEnum("Size", words), ...))

    def pack(hats: list[boxed("s", "m")], shoes: list[boxed("eu", "us")]): ...

    assert FunctionTool(pack).spec.signature() == (
        'pack(hats: [{size: "s" | "m"}], shoes: [{size: "eu" | "us"}])'
    )


def test_annotations_describe_parameters_inside_optionals_too():
    class Place(BaseModel):
        """For programmers."""

    def route(
        speed: Annotated[float, "In knots."] | None = None,
        depth: Annotated[int, Field(description="In metres.")] | None = None,
        port: Place | None = None,
    ): ...

    lines = FunctionTool(route).spec.describe().split("\n")
    assert lines[1:] == ["    speed: In knots.", "    depth: In metres."]


GOOGLE = """Move money.

Args:
    amount: In cents.

Check the balance
first.

Keyword Arguments:
    urgent (bool): Costs more.

Returns:
    The receipt.

Example:
```python
# The receipt is printed.

move(5)
```

Warning:
    It is final.
"""
NUMPY = """Move money.

Parameters
----------
amount : int
    In cents.

Check the balance
first.

Other Parameters
----------------
urgent : bool
    Costs more.

Returns
-------
list of str
    The receipt.

Warnings
--------
It is final.
"""
SPHINX = """Move money.

:param amount: In cents.
:keyword urgent: Costs more.
:returns: The
:class:`receipt`.

Check the balance
first.

:warning: It is final.
"""


@pytest.mark.parametrize("docstring", [GOOGLE, NUMPY, SPHINX])
def test_all_prose_of_a_docstring_is_shown_once(docstring):
    def move(amount: int, urgent: bool = False): ...

    move.__doc__ = docstring
    text = ToolRegistry().register(move).get_tool_descriptions()
    for words in ("Move money.", "Check the balance\nfirst.", "It is final.", "Costs more."):
        assert text.count(words) == 1, text
    assert text.endswith("    amount: In cents.\n    urgent: Costs more.")
    assert "receipt" not in text


def test_keywords_that_only_kwargs_takes_are_described():
    def draw(shape: str, **style):
        """Draw.

        Args:
            shape: Its name.

        Keyword Args:
            colour: A CSS name.
        """

    assert "colour: A CSS name." in FunctionTool(draw).spec.description
