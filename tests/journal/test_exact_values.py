"""A value in the state comes back equal and of the same types, or is refused by its name."""

import dataclasses
import datetime as dt
import enum
import ipaddress
import json
import random
import re
import threading
import uuid
from collections import Counter, OrderedDict, defaultdict, deque
from dataclasses import dataclass, field
from decimal import Decimal
from fractions import Fraction
from functools import cached_property
from pathlib import Path
from types import SimpleNamespace
from typing import Any, Generic, Literal, NamedTuple, TypeVar
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import pydantic
import pytest
from pydantic import BaseModel, ConfigDict, Field, PrivateAttr, computed_field, field_validator

import qitos
from qitos import Action, AgentModule, Decision, Engine, StateSchema, tool
from qitos.checkpoint import CheckpointConfig, InMemoryCheckpointStore, SqliteCheckpointStore
from qitos.core.errors import StateError
from qitos.core.secrets import register_secret
from qitos.engine.critic import Critic
from qitos.engine.search import search_branch
from qitos.kit.planning.search import DynamicTreeSearch
from qitos.tracing import Trace

T = TypeVar("T")


class Suit(enum.Enum):
    CLUBS = 1
    HEARTS = "hearts"


class Level(enum.IntEnum):
    LOW = 1


class Access(enum.Flag):
    READ = 1
    WRITE = 2


@dataclass
class Shipped:
    item: Any
    kind: Literal["shipped"] = "shipped"


@dataclass
class Returned:
    item: Any
    kind: Literal["returned"] = "returned"


@dataclass(frozen=True, slots=True)
class Cell:
    row: int
    label: Any = None


@dataclass
class Doubled:
    amount: int
    note: Any = field(default=None, compare=False)

    def __post_init__(self):
        self.amount *= 2

    @cached_property
    def lock(self):
        return threading.Lock()


class Pair(NamedTuple):
    left: Any
    right: Any


class Price(BaseModel):
    model_config = ConfigDict(extra="allow")
    cents: int = Field(0, alias="inCents")
    hidden: Any = Field(None, exclude=True)
    _source: Any = PrivateAttr(None)

    @field_validator("cents")
    @classmethod
    def to_cents(cls, value):
        return value * 100


class Offer(Price):
    model_config = ConfigDict(extra="forbid", strict=True, frozen=True)
    until: dt.date = dt.date(2031, 1, 1)

    @computed_field
    def label(self) -> str:
        return f"{self.cents}c"


class Boxed(BaseModel, Generic[T]):
    content: T


class Names(pydantic.RootModel[list[str]]):
    pass


class Sku(str):
    pass


class Basket(list):
    pass


def priced(inner):
    price = Price(inCents=3, hidden=inner, coupon=(1, 2))
    price._source = inner
    return price


def basket(inner):
    items = Basket([inner])
    items.owner = Sku("me")
    return items


KEYS = [
    *("a", "$", "=", "#", "$set", "$float", "1", "", 1, 2.5, None, (1, "a"), b"\xfe"),
    *(Suit.CLUBS, Cell(1), frozenset({3}), dt.date(2030, 5, 17), Sku("k")),
]
LEAVES = [
    *KEYS,
    *(True, False, 0, 1.0, -0.0, 2**70, 7**4000, float("inf"), float("nan"), 1 + 2j),
    *("é\u2028", "\udcff.txt", "2030-05-17", b"", b"text", Decimal("1.10"), Fraction(1, 3)),
    *(Suit.HEARTS, Level.LOW, Access.READ | Access.WRITE, uuid.UUID(int=7), Path("a/b")),
    dt.datetime(2030, 10, 27, 2, 30, tzinfo=ZoneInfo("Europe/Oslo"), fold=1),
    dt.datetime(2030, 1, 2, 3, 4, 5, 6, dt.timezone(dt.timedelta(hours=-3), "BRT")),
    pydantic.TypeAdapter(dt.datetime).validate_python("2030-01-02T03:04:05+05:30"),
    *(dt.time(1, 2), dt.timedelta(-1, 2, 3), range(1, 9, 2), re.compile("a+", re.I)),
    *(ipaddress.ip_network("10.0.0.0/8"), pydantic.HttpUrl("https://example.org/a")),
]
WRAPPERS = [
    *(Shipped, Returned, priced, basket),
    lambda inner: Cell(2, inner),
    lambda inner: Doubled(4, inner),
    lambda inner: Pair(inner, 0),
    lambda inner: Offer(inCents=2, hidden=inner),
    lambda inner: Boxed[Any](content=inner),
    lambda inner: SimpleNamespace(inner=inner, names=Names(["x"]), raw=bytearray(b"\xff")),
    lambda inner: defaultdict(list, {3: [inner]}),
    lambda inner: {"$": "tuple", "=": [inner]},
    lambda inner: {"$message": inner},
]


def draw(rng, depth=3):
    def several():
        return [draw(rng, depth - 1) for _ in range(rng.randrange(4))]

    def keys():
        return rng.sample(KEYS, 3)

    makers = [
        lambda: rng.choice(LEAVES),
        lambda: rng.choice(WRAPPERS)(draw(rng, depth - 1)),
        lambda: rng.choice(WRAPPERS)(draw(rng, depth - 1)),
        lambda: rng.choice([list, tuple, deque, lambda items: deque(items, 5)])(several()),
        lambda: rng.choice([dict, OrderedDict])(zip(keys(), several(), strict=False)),
        lambda: dict(zip(rng.sample("abc", 3), several(), strict=False)),
        lambda: rng.choice([set, frozenset, Counter])(keys()),
    ]
    return rng.choice(makers if depth else makers[:1])()


def anatomy(value):
    """Equal only for values that are the same in every type, order and hidden attribute."""
    if isinstance(value, BaseModel):
        inside = [
            vars(value),
            value.model_fields_set,
            value.model_extra,
            value.__pydantic_private__,
        ]
    elif dataclasses.is_dataclass(value):
        inside = [getattr(value, f.name) for f in dataclasses.fields(value)]
    elif isinstance(value, SimpleNamespace):
        inside = [vars(value)]
    elif isinstance(value, dict):
        inside = [*value.items(), getattr(value, "default_factory", None)]
    elif isinstance(value, list | tuple | deque):
        inside = [*value, getattr(value, "maxlen", None), getattr(value, "owner", None)]
    elif isinstance(value, set | frozenset):
        inside = sorted(value, key=repr)
    else:
        return type(value), repr(value)
    return type(value), [anatomy(part) for part in inside]


@dataclass
class State(StateSchema):
    parcel: Shipped | Returned | Price | str | None = None
    items: list = field(default_factory=list)


class Editor(AgentModule):
    """Takes a step for each edit of the state, in a tool or in ``reduce``, and then answers."""

    def __init__(self, *edits, by_tool=True, first=None):
        self.edits, self.by_tool, self.first, self.made = edits, by_tool, first, []

        @tool(concurrency_safe=True)
        def edit(step: int, part: int, runtime_context):
            self.made.append(step)
            self._parts(step)[part](runtime_context["state"])

        super().__init__(toolset=[edit])

    def _parts(self, step):
        return self.edits[step] if isinstance(self.edits[step], list) else [self.edits[step]]

    def init_state(self, task, **kwargs):
        return State(task=task, max_steps=50, metadata=self.first() if self.first else {})

    def decide(self, state, observation):
        step = state.current_step
        if state.task != "edit" or step >= len(self.edits):
            return Decision.final("done")
        parts = range(len(self._parts(step)) if self.by_tool else 0)
        calls = [Action("edit", {"step": step, "part": part}) for part in parts]
        return Decision.act(calls) if calls else Decision.wait()

    def reduce(self, state, observation, decision):
        assert all(result is None for result in observation["action_results"])
        if decision.mode == "wait":
            self.edits[state.current_step](state)
        return state


def put(name, value):
    return lambda state: state.metadata.update({name: value})


def every_way(agent):
    """The last state of a live run, and of each way to come by it again."""
    steps, store = len(agent.edits), SqliteCheckpointStore("checkpoints.db")
    live = agent.run("edit", return_state=True, checkpoint_store=store)
    assert live.final_result == "done", live.error
    assert qitos.rerun(live.run_dir, agent).matched
    cut = agent.run("edit", max_steps=steps, return_state=True)
    agent.made.clear()
    store.close()
    engine = Engine(agent, checkpoint_store=SqliteCheckpointStore("checkpoints.db"))
    earlier = engine.checkpoint_store.list(CheckpointConfig(live.run_id))[1].config
    results = {
        "live": live,
        "resume": qitos.resume(cut.run_dir, agent, max_steps=steps + 1),
        "fork": qitos.fork(live.run_dir, agent, step=steps),
        "checkpoint": engine.run("edit", checkpoint_config=earlier),
        "turn": agent.run("more", return_state=True, continue_from=live),
        "stored turn": agent.run("more", return_state=True, continue_from=live.run_dir),
    }
    engine.checkpoint_store.close()
    assert not agent.made and all(r.final_result == "done" for r in results.values())
    return {way: result.state for way, result in results.items()}


def drawn_edits(seed):
    def edit(state):
        rng = random.Random(f"{seed} {state.current_step}")
        state.parcel = rng.choice([Shipped, Returned, priced, lambda _: "2030-05-17"])(draw(rng))
        state.items.insert(rng.randint(0, len(state.items)), draw(rng))
        state.metadata.update({name: draw(rng) for name in rng.sample("abcd", 2)})
        state.metadata.pop(rng.choice("abcd"), None)

    return [edit] * 4


@pytest.mark.parametrize("seed", range(16))
def test_drawn_state_is_the_same_whichever_way_it_comes_back(seed, caplog):
    expected, edits = State(), drawn_edits(seed)
    for expected.current_step, edit in enumerate(edits):
        edit(expected)
    for way, state in every_way(Editor(*edits, by_tool=seed % 3 > 0)).items():
        for name in ("parcel", "items", "metadata"):
            assert anatomy(getattr(state, name)) == anatomy(getattr(expected, name)), (way, name)
    assert "stored" not in caplog.text


@pytest.mark.parametrize("by_tool", [True, False])
def test_a_change_that_equality_overlooks_is_kept(by_tool):
    def first():
        values = {"flags": [1, 1], "sum": Decimal("1.0"), "order": {"a": 1, "b": 2}}
        return values | {"deep": [{"n": 0}, Doubled(1)], "raw": [bytearray(b"a")]}

    def edit(state):
        values = state.metadata
        values["flags"][:] = [True, 1.0]
        values["sum"], values["order"]["a"] = Decimal("1.00"), values["order"].pop("a")
        values["deep"][0]["n"], values["deep"][1].note, values["raw"][0][0] = False, "seen", 0

    expected = State(metadata=first())
    edit(expected)
    for way, state in every_way(Editor(edit, by_tool=by_tool, first=first)).items():
        assert anatomy(state.metadata) == anatomy(expected.metadata), way


def test_local_classes_come_back():
    @dataclass
    class Ticket:
        colour: Any

    ticket = Ticket(enum.Enum("Colour", "RED").RED)
    assert all(s.metadata == {"t": ticket} for s in every_way(Editor(put("t", ticket))).values())


@pytest.mark.parametrize("by_tool", [True, False])
def test_arrays_and_tables_keep_their_dtypes_and_their_changes_in_place(by_tool):
    def first():
        days = pd.date_range("2030-01-01", periods=2, tz="Asia/Tokyo", name="day")
        columns = {"n": [1, 2], "text": ["a", None], "any": [(1,), Decimal(2)], "at": days}
        columns |= {"some": pd.array([1, None]), "kind": pd.Categorical(["x", "y"], ordered=True)}
        table = pd.DataFrame(columns, index=days)
        arrays = [np.eye(2, dtype="f4"), np.array(["2030-05-17"], "M8[ns]"), np.array(["ab", "c"])]
        arrays += [np.array([(1, 2.5)], [("a", "i2"), ("b", "f8")]), np.float32(0.1), np.True_]
        return {"table": table, "arrays": arrays, "sums": table.groupby(["kind", "n"]).size()}

    def edit(state):
        state.metadata["arrays"][0][0, 1] = 7
        state.metadata["table"].iloc[0, 0] = 9
        state.metadata["last"] = state.metadata["table"].index[-1]

    expected = State(metadata=first())
    edit(expected)
    for state in every_way(Editor(edit, by_tool=by_tool, first=first)).values():
        pd.testing.assert_frame_equal(state.metadata["table"], expected.metadata["table"])
        pd.testing.assert_series_equal(state.metadata["sums"], expected.metadata["sums"])
        for name in ("arrays", "last"):
            assert anatomy(state.metadata[name]) == anatomy(expected.metadata[name])


def test_parallel_calls_merge_typed_values():
    def first():
        return {"seen": {(0, 0)}, "at": (0, 0), "by_id": {1: []}, "jobs": [Shipped(0), Shipped(1)]}

    def edit(n):
        def apply(state):
            values = state.metadata
            values["seen"].add((n, n))
            values["by_id"][1].append(Suit.CLUBS if n == 1 else b"\xff")
            values["at"], values["jobs"][2 - n].item = (n, -n), Decimal(n)

        return apply

    expected = {
        "seen": {(0, 0), (1, 1), (2, 2)},
        "at": (2, -2),
        "by_id": {1: [Suit.CLUBS, b"\xff"]},
    }
    expected["jobs"] = [Shipped(Decimal(2)), Shipped(Decimal(1))]
    for way, state in every_way(Editor([edit(1), edit(2)], first=first)).items():
        assert anatomy(state.metadata) == anatomy(expected), way


def test_a_lock_from_init_state_is_warned_of_once_and_stops_nothing(caplog):
    def first():
        return {"lock": threading.Lock(), "counts": defaultdict(lambda: 10)}

    def count(state):
        with state.metadata["lock"]:
            state.metadata["counts"]["a"] += 1

    agent = Editor(count, count, first=first)
    agent.run("edit")
    assert caplog.text.count("state.metadata['lock'] holds an object of type lock") == 1
    for state in every_way(agent).values():
        assert not state.metadata["lock"].locked()
        assert (state.metadata["counts"]["a"], state.metadata["counts"]["b"]) == (12, 10)


def test_an_object_from_a_tool_stays_itself_and_is_refused_by_name_once_it_is_gone():
    client = threading.Lock()
    agent = Editor(put("client", [client]))
    live = agent.run("edit", return_state=True)
    turn = agent.run("more", return_state=True, continue_from=live)
    assert live.state.metadata["client"][0] is turn.state.metadata["client"][0] is client
    assert qitos.rerun(live.run_dir, agent).matched and qitos.rerun(turn.run_dir, agent).matched
    with pytest.raises(StateError, match=r"state.metadata\['client'\]\[0\] held .* lock"):
        qitos.fork(live.run_dir, agent, step=1)
    cut = agent.run("edit", max_steps=1, return_state=True)
    resumed = qitos.resume(cut.run_dir, agent, max_steps=2)
    assert resumed.final_result == "done"
    with pytest.raises(StateError, match="client"):
        resumed.state.metadata["client"][0].acquire()


def test_a_value_that_holds_itself_runs_and_is_refused_by_name():
    def edit(state):
        state.parcel = Shipped([])
        state.parcel.item.append(state.parcel)

    live = Editor(edit).run("edit", return_state=True)
    assert live.state.parcel.item[0] is live.state.parcel
    with pytest.raises(StateError, match=r"state\.parcel held a Shipped that contains itself"):
        qitos.fork(live.run_dir, Editor(edit), step=1)


def test_a_secret_from_a_tool_stays_in_the_state_and_out_of_the_trace():
    secret = "sk-exact-4f9a8b7c6d5e"
    register_secret(secret)
    values = {"text": secret, "raw": b"\xff" + secret.encode(), secret: np.array([secret])[0]}
    agent = Editor(put("keys", values), put("other", 1))
    live = agent.run("edit", return_state=True)
    assert live.state.metadata["keys"] == values and qitos.rerun(live.run_dir, agent).matched
    kept = qitos.fork(live.run_dir, agent, step=2).state.metadata["keys"]
    assert kept == {"text": "[redacted]", "raw": b"\xff[redacted]", "[redacted]": "[redacted]"}


@pytest.mark.parametrize("name", ["this:Cell2", "subprocess:Popen", "builtins:print"])
def test_a_trace_cannot_name_what_is_imported_or_called(name, capsys):
    agent = Editor(put("cell", Cell(1)), by_tool=False)
    events = Path(agent.run("edit", return_state=True).run_dir, "events.jsonl")
    events.write_text(events.read_text().replace(f"{__name__}:Cell", name))
    with pytest.raises(StateError, match=r"state\.metadata cannot be restored: .* not loaded"):
        qitos.fork(events.parent, agent, step=1)
    assert capsys.readouterr().out == ""


def test_the_trace_and_the_diff_stay_readable():
    live = Editor(put("order", Shipped((1, dt.date(2030, 5, 17))))).run("edit", return_state=True)
    plain = {"order": {"item": [1, "2030-05-17"], "kind": "shipped"}}
    assert Trace(live.run_dir).latest["progress"]["state"]["metadata"] == plain
    assert live.records[0].state_diff["metadata"]["after"] == plain
    assert json.loads(json.dumps(live.state.to_dict()))["metadata"] == plain


def test_an_edit_of_a_checkpoints_data_takes_effect():
    values = {"due": dt.date(2030, 1, 1), "order": Shipped("hat"), "pair": (1, 2)}
    store = InMemoryCheckpointStore()
    engine = Engine(Editor(put("v", values)), checkpoint_store=store)
    saved = store.list(CheckpointConfig(engine.run("edit").run_id))[-1].checkpoint.copy(
        run_dir=None
    )
    saved.state_data["metadata"]["v"] |= {"due": "never"}
    saved.state_data["metadata"]["v"]["order"]["item"] = "cap"
    result = engine.run("edit", checkpoint_config=store.put(CheckpointConfig("edited"), saved))
    assert result.state.metadata["v"] == {"due": "never", "order": Shipped("cap"), "pair": (1, 2)}


def test_every_attribute_that_a_critic_changes_survives_a_fork(caplog):
    class Keeper(Critic):
        def __init__(self):
            self.lock, self.best, self.counts, self.last = threading.Lock(), 0.0, Counter(), None

        def evaluate(self, state, decision, results):
            state.metrics["before"] = (self.best, dict(self.counts), self.last)
            self.counts[state.current_step] += 1
            self.best, self.last = float("-inf"), Cell(state.current_step)
            return {"action": "continue"}

    agent = Editor(put("a", 1), put("b", 2))
    live = agent.run("edit", return_state=True, critics=[Keeper()])
    forked = qitos.fork(live.run_dir, agent, step=2, critics=[Keeper()])
    assert forked.state.metrics["before"] == (float("-inf"), {0: 1, 1: 1}, Cell(1))
    assert "stored" not in caplog.text


def test_a_client_that_a_critic_makes_on_first_use_is_made_again(caplog):
    class Lazy(Critic):
        client = None

        def evaluate(self, state, decision, results):
            self.client = self.client or threading.Lock()
            with self.client:
                return {"action": "continue"}

    agent = Editor(put("a", 1))
    live = agent.run("edit", return_state=True, critics=[Lazy()])
    assert qitos.fork(live.run_dir, agent, step=1, critics=[Lazy()]).final_result == "done"
    assert "Lazy.client could not be restored" in caplog.text


def test_a_search_goes_back_to_exact_values():
    search, state = DynamicTreeSearch(), State(items=[(1, b"\xff")])
    search_branch(search, state, None, Decision.branch([Decision.final("a"), Decision.final("b")]))
    state.items = []
    assert search.backtrack(state).items == [(1, b"\xff")]


def test_an_exact_effect_keeps_its_types_and_another_warns(caplog):
    def edit(state):
        state.parcel = qitos.effect("price", lambda: priced(b"\xff"), exact=True)
        state.items = [qitos.effect("day", lambda: dt.date(2030, 5, 17))]

    for state in every_way(Editor(edit, by_tool=False)).values():
        assert (anatomy(state.parcel), state.items) == (anatomy(priced(b"\xff")), ["2030-05-17"])
    assert 'effect "day"' in caplog.text and "price" not in caplog.text
