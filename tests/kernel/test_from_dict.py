"""``from_dict`` names whatever it drops, changes or cannot give its type."""

import enum
from collections import Counter, deque
from dataclasses import dataclass, field
from datetime import UTC, date, datetime
from decimal import Decimal
from pathlib import Path
from typing import Literal

import pytest
from pydantic import BaseModel, Field, field_validator

from qitos import StateSchema, Task, TaskBudget
from qitos.core.env import EnvSpec
from qitos.core.task import TaskResource


class Size(enum.Enum):
    BIG = "big"


class Price(BaseModel):
    cents: int = Field(0, alias="Cents")


class Scaled(BaseModel):
    amount: int

    @field_validator("amount")
    @classmethod
    def in_cents(cls, amount):
        return amount * 100


@dataclass
class Shop(StateSchema):
    mood = "calm"

    size: Size | None = None
    opened: datetime | None = None
    days: dict[int, date] = field(default_factory=dict)
    price: Price | None = None
    scaled: Scaled | None = None
    logo: bytes = b""
    pair: tuple[Decimal, Path] | None = None
    tags: set[str] = field(default_factory=set)
    seen: Counter[str] = field(default_factory=Counter)
    queue: deque[Size] = field(default_factory=deque)
    mode: Literal["a", "b"] = "a"
    ratio: float = 1


def test_what_to_dict_gave_comes_back_in_silence(caplog):
    shop = Shop(size=Size.BIG, opened=datetime(2030, 1, 2, tzinfo=UTC), days={1: date(2030, 1, 3)})
    shop.price, shop.logo, shop.pair = Price(Cents=5), b"abc", (Decimal("1.10"), Path("a"))
    shop.tags, shop.seen, shop.queue = {"x"}, Counter("aab"), deque([Size.BIG])
    shop.mood, shop.added = "busy", [1]
    task = Task(7, "Go.", {"a": [1]}, [TaskResource("file", "a")], EnvSpec("host"))
    task.budget = TaskBudget(max_runtime_seconds=5)

    assert vars(Shop.from_dict(shop.to_dict())) == vars(shop)
    assert Shop.from_dict({"price": {"Cents": 5}, "days": {1: "2030-01-03"}}).days == shop.days
    assert Task.from_dict(task.to_dict()) == task
    assert caplog.text == ""


@pytest.mark.parametrize(
    ("payload", "said"),
    [
        ({"input": {}}, 'input is left out: Task has no such field. Did you mean "inputs"?'),
        ({"budget": {"max_step": 3}}, "budget.max_step is left out"),
        ({"resources": [{"kind": "file", "mount": "a"}]}, "resources[0].mount is left out"),
        ({"env_spec": "host"}, 'env_spec stays "host", which cannot be read as EnvSpec'),
    ],
)
def test_a_tasks_loss_is_named(payload, said, caplog):
    Task.from_dict({"id": "a", "objective": "Go.", **payload})
    [message] = caplog.messages
    assert message.startswith(f"Task.from_dict: {said}")


@pytest.mark.parametrize(
    ("payload", "said"),
    [
        ({"size": "huge"}, 'size stays "huge"'),
        ({"days": {"1": "soon"}}, "days['1'] stays"),
        ({"days": {"1": "2030-01-01", "01": "2030-01-02"}}, "days was"),
        ({"price": {"cents": 1, "euros": 2}}, "price.euros is left out"),
        ({"scaled": {"amount": 200}}, "scaled.amount was 200, and is now 20000"),
        (Shop(logo=b"\xff\xfe").to_dict(), "logo holds only the size"),
        ({"validate": True}, "validate is left out"),
    ],
)
def test_a_states_loss_is_named(payload, said, caplog):
    Shop.from_dict(payload)
    [message] = caplog.messages
    assert message.startswith(f"Shop.from_dict: {said}")
