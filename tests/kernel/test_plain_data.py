"""The compiled shortcuts give just what the full conversion gives."""

import collections
import dataclasses
import datetime
import enum
import json
import math
import uuid

import orjson
import pydantic
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from qitos.core._plain_json import encode_line
from qitos.core.data import MAX_DEPTH, to_data
from qitos.sdk import register_secret

SECRETS = ["sk-Zq81kXw93LmN07pRt55Vb", 'pa"ss\\wo\nrd-é-7', "tab\there\x7f\u2028too"]
NO_LIMIT_BUT_THE_LONG_WAY = 10**12


class Colour(enum.Enum):
    RED = (1, math.nan)
    BLUE = "blue"


class Level(enum.IntEnum):
    LOW = 1


@dataclasses.dataclass
class Pair:
    left: object
    _right: object = None


@dataclasses.dataclass
class Listing(list):
    name: str = "a list all the same"


@pydantic.dataclasses.dataclass
class Checked:
    hidden: float = pydantic.Field(exclude=True)


ODD = [
    *(Colour.RED, Colour.BLUE, Level.LOW, uuid.UUID(int=5), datetime.date(2020, 1, 2)),
    *(
        orjson.Fragment("1"),
        Pair,
        Listing(),
        Checked(math.inf),
        {1},
        b"x",
        "\ud800",
        "null",
        "NaN",
        2**64,
        -(2**63) - 1,
    ),
    *(collections.OrderedDict(a=1), collections.namedtuple("Named", "a")(1)),
]
texts = st.text() | st.sampled_from(
    [spelt for s in SECRETS for spelt in (s, json.dumps(s), repr(s), f"a{s[3:]}", s[:17])]
)
values = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | texts | st.sampled_from(ODD),
    lambda inner: (
        st.lists(inner, max_size=3)
        | st.tuples(inner, inner)
        | st.dictionaries(texts | st.integers(0, 1), inner, max_size=3)
        | st.builds(Pair, inner, inner)
    ),
    max_leaves=5,
)


@pytest.fixture(autouse=True, scope="module")
def known_secrets():
    for secret in SECRETS:
        register_secret(secret)


@settings(max_examples=500)
@given(values)
def test_a_value_becomes_the_same_data_by_either_way(value):
    for whole in (value, {"a": value}, [None, value]):
        assert repr(to_data(whole)) == repr(to_data(whole, NO_LIMIT_BUT_THE_LONG_WAY))


@pytest.mark.parametrize("depth", [*range(MAX_DEPTH - 2, MAX_DEPTH + 3), 300])
def test_depth_is_limited_alike(depth):
    value = Colour.BLUE
    for _ in range(depth):
        value = [value]
    assert to_data(value) == to_data(value, NO_LIMIT_BUT_THE_LONG_WAY)


def test_a_values_own_code_may_interrupt_or_change_the_list_that_holds_it():
    @dataclasses.dataclass
    class Lazy:
        action: object

        def __getattribute__(self, name):
            found = super().__getattribute__(name)
            return found() if name == "action" else found

    def interrupt():
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        to_data([Lazy(interrupt)])
    rows = []
    rows += [Lazy(rows.clear), *(Pair(n) for n in range(30_000))]
    assert to_data(rows) == [{"action": None}]


def test_a_cycle_is_named():
    value = {"a": []}
    value["a"].append(value)
    assert to_data(value) == {"a": ["<cycle>"]}


@pytest.mark.parametrize("number", [math.inf, -math.inf, 2**70, 1e-7, 1e16, None])
def test_any_number_in_an_event_is_read_back(number):
    assert json.loads(encode_line({"reward": number})) == {"reward": number}
