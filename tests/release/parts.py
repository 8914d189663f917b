"""A user's tools, states, agents and envs. Their text is in recorded prompts: change none of it."""

import asyncio
import enum
import json
from dataclasses import dataclass, field
from datetime import date, datetime
from decimal import Decimal
from pathlib import Path
from typing import Annotated, Any, Literal
from uuid import UUID

from pydantic import BaseModel, Field
from release.scene import CALLS, action, is_recording, script

import qitos
from qitos import Action, AgentModule, BaseTool, Decision, Env, StateSchema, ToolSet, tool
from qitos.bench import WorkerLost
from qitos.core import errors
from qitos.core.effects import parallel, sleep
from qitos.core.env import EnvObservation, EnvStepResult
from qitos.core.ops import FileOps
from qitos.engine import Critic, CriticResult, Divergence, DivergenceError
from qitos.kit import ReActAgent


@tool
def pay(amount: int, payee: str = "the shop") -> dict:
    """Pay a bill.

    Args:
        amount: In cents.
        payee: Who gets it.
    """
    CALLS.append("pay")
    return {"paid": amount, "to": payee}


@tool(read_only=True, concurrency_safe=True)
def price(item: str) -> float:
    """Look up what an item costs."""
    CALLS.append("price")
    return {"tea": 3.5, "cake": 4.0}[item]


@tool(needs_approval=True)
def refund(order: int) -> str:
    """Give the money back."""
    CALLS.append("refund")
    return f"Refunded {order}."


@tool(read_only=True)
def page(number: int, lines: int = 12) -> str:
    """Read a page of the log book."""
    CALLS.append("page")
    return "\n".join(f"Page {number}, line {n}: calm sea, naïve 鲸 🐋." for n in range(lines))


@tool(idempotent=True)
def nap() -> str:
    """Wait for the oven."""
    sleep(30 if is_recording() else 0)
    return "Baked."


@tool(timeout_s=0.05)
def dawdle() -> str:
    """Take too long."""
    sleep(30)
    return "Never seen."


@tool
def interrupt() -> str:
    """Be interrupted by the user."""
    if is_recording():
        raise KeyboardInterrupt
    return "Nobody minded."


class Size(enum.Enum):
    SMALL = "small"
    LARGE = "large"


class Floor(enum.IntEnum):
    GROUND = 0
    FIRST = 1


class Address(BaseModel):
    """Where a parcel goes."""

    street: str = Field(description="With its number.")
    floor: Floor = Floor.GROUND
    notes: list[str] = []


@dataclass
class Line:
    item: str
    count: int = 1
    size: Size = Size.SMALL


def order(
    lines: list[Line],
    address: Address,
    day: date,
    speed: Literal["slow", "fast"] = "slow",
    tip: Annotated[float, Field(ge=0, le=5, description="In euros.")] = 0.0,
    window: tuple[int, int] = (9, 17),
    tags: set[str] | None = None,
    extras: dict[str, int] | None = None,
    *,
    gift: bool = False,
) -> Address:
    """Order food.

    It comes by bicycle, in one parcel.

    Args:
        lines: What to bring. Each line is one item,
            and may have a size.
        address (Address): Where to.
        day: When.

    Returns:
        The address, as it was understood.

    Raises:
        ValueError: If the shop is shut.
    """
    CALLS.append("order")
    return address


def convert(value: int | float, unit: Size, when: datetime | None = None) -> Line:
    """Convert a measure.

    Parameters
    ----------
    value : float
        How much.
    unit : Size
        Of what size.

    Returns
    -------
    Line
        The result.
    """
    CALLS.append("convert")
    return Line("cup", int(value), unit)


def archive(path: Path, key: UUID, cost: Decimal, anything: Any = None) -> tuple:
    """File a receipt.

    :param path: Where it lies.
    :param key: Its number.
    :returns: What was filed.
    """
    CALLS.append("archive")
    return str(path), str(key), str(cost)


def untyped(text, times=2, **options):
    CALLS.append("untyped")
    return [text] * times


@qitos.function_tool(name="shout", description="Say it louder.", max_retries=1)
async def louder(text: str) -> str:
    await asyncio.sleep(0)
    CALLS.append("shout")
    return text.upper()


class Stamp(BaseTool):
    name = "stamp"

    def run(self, mark: str, copies: int = 1) -> str:
        """Stamp a form."""
        CALLS.append("stamp")
        return mark * copies


class Notes(ToolSet):
    name = "notes"

    @tool
    def jot(self, text: str, file_ops: FileOps, runtime_context) -> dict:
        """Add a line to the notes."""
        CALLS.append("jot")
        file_ops.append("notes.txt", f"{text}\n".encode())
        runtime_context["state"].metadata["last_note"] = text
        return {"status": "success"}


@tool(composite=True)
def consult(question: str) -> str:
    """Ask a colleague."""
    llm = script(action("pay", amount=1), "Final Answer: Yes.")
    return ReActAgent(llm=llm, toolset=[pay]).run(question)


@dataclass
class Basket(StateSchema):
    lines: list[Line] = field(default_factory=list)
    address: Address | None = None
    size: Size = Size.SMALL
    window: tuple[int, int] = (0, 0)
    tags: set[str] = field(default_factory=set)
    day: date | None = None
    seen: dict[str, datetime] = field(default_factory=dict)
    total: Decimal = Decimal(0)
    by_floor: dict[int, list[float]] = field(default_factory=dict)
    customer: str = ""

    def fill(self, item):
        self.lines.append(Line(item, len(self.lines) + 1, Size.LARGE))
        self.address = Address(street="1 Quay", floor=Floor.FIRST, notes=[item])
        self.size, self.window, self.day = Size.LARGE, (9, 17), date(2024, 2, 29)
        self.tags.add(item)
        self.seen[item] = datetime(2024, 2, 29, 12, 30)
        self.total += Decimal("1.10")
        self.by_floor.setdefault(1, []).append(0.5)

    def describe(self):
        tags = type(self.tags).__name__, sorted(self.tags)
        fields = self.lines, self.address, self.size, self.window, tags, self.day, self.seen
        return repr((*fields, self.total, self.by_floor, self.customer))


@tool
def pick(item: str, runtime_context) -> str:
    """Put an item in the basket."""
    CALLS.append("pick")
    runtime_context["state"].fill(item)
    return item


class Shopper(AgentModule):
    """Shows its state, types and all, in each prompt and in its answer."""

    name = "shopper"

    def init_state(self, task, customer="nobody", **kwargs):
        return Basket(task=task, customer=customer)

    def build_system_prompt(self, state):
        return f"The basket: {state.describe()}"

    def reduce(self, state, observation, decision):
        if decision.mode == "final":
            state.final_result = state.describe()
        elif decision.actions[0].name == "price":
            state.fill(decision.actions[0].args["item"])
        return state


@dataclass
class Log(StateSchema):
    log: list = field(default_factory=list)
    place: int = 0


class Coded(AgentModule):
    """Decides by a function of the agent and its state."""

    name = "coded"

    def __init__(self, choose, **kwargs):
        super().__init__(**kwargs)
        self.choose = choose

    def init_state(self, task, **kwargs):
        return Log(task=task, log=[qitos.effect("ticket", lambda: 7)])

    def decide(self, state, observation):
        return self.choose(self, state)

    def reduce(self, state, observation, decision):
        state.place += decision.meta.get("move", 0)
        return state

    def should_stop(self, state):
        return state.place < -1


def paying(amount=1, **meta):
    return Decision.act([Action("pay", {"amount": amount})], meta=meta)


def walk(agent, state):
    if state.place == 3:
        return Decision.final("Arrived.")
    if state.place > 3:
        return Decision.branch([])
    return Decision.branch([paying(n, move=n, score=n / 10) for n in (1, 2)])


def use_the_outside(agent, state):
    if state.current_step == 2:
        return Decision.final({"log": state.log})
    state.log.append(agent.tool_registry.call("pay", amount=2))
    state.log += parallel(lambda n: agent.llm([{"role": "user", "content": n}]), ["a", "b"])
    state.log.append(qitos.effect("dice", lambda: [4, 2]))
    return Decision.wait("Thinking.")


ERRORS = [
    *(errors.QitosRuntimeError, errors.ConfigError, errors.StateError, errors.TraceError),
    *(errors.ToolError, errors.EnvError, errors.UnknownOutcomeError, errors.ModelError),
    *(errors.ContextOverflowError, errors.ToolsRefusedError, errors.ModelFormatError),
    *(DivergenceError, WorkerLost, KeyError, FileNotFoundError),
]


def catch_errors(agent, state):
    """Each error must come back from the record as the class that was raised."""
    if state.current_step == len(ERRORS):
        return Decision.final(state.log)
    kind = ERRORS[state.current_step]
    try:
        agent.llm([{"role": "user", "content": "Fail."}], at=state.current_step)
    except kind as error:
        state.log.append([type(error).__name__, str(error)[:12]])
    return Decision.wait("Next.")


def failing_model(messages, at, **options):
    kind = ERRORS[at]
    raise kind(Divergence(0, "state", "-a\n+b") if kind is DivergenceError else "It broke.")


class NoGuessing(Critic):
    def __init__(self):
        self.objections = 0

    def evaluate(self, state, decision, results):
        if decision.mode != "final" or self.objections:
            return CriticResult("continue")
        self.objections += 1
        return CriticResult("retry", "You looked nothing up.", instruction_patch="Use price().")


class Lock(Env):
    """Opens to the keys b, a."""

    def reset(self, task=None, workspace=None, **kwargs):
        self.pressed = ""
        return super().reset(task, workspace)

    def observe(self, state=None):
        return EnvObservation({"pressed": self.pressed or "nothing"})

    def step(self, action, state=None):
        CALLS.append("press")
        self.pressed += action.args["key"]
        done = len(self.pressed) == 2
        return EnvStepResult(self.observe(), done, float(self.pressed == "ba") if done else None)

    def snapshot(self):
        return self.pressed

    def restore(self, snapshot):
        self.pressed = snapshot


def turns(messages):
    return sum(message["role"] == "assistant" for message in messages)


def by_turn(*replies):
    """A model that gives the reply for the conversation's length."""

    def model(messages):
        CALLS.append("model")
        reply = replies[min(turns(messages), len(replies) - 1)]
        return reply(messages) if callable(reply) else reply

    return model


def by_cue(*pairs, otherwise):
    """A model that gives the reply of the first cue that is in its prompt."""

    def model(messages):
        CALLS.append("model")
        text = "\n".join(str(message["content"]) for message in messages)
        reply = next((reply for cue, reply in pairs if cue in text), otherwise)
        return reply(messages) if callable(reply) else reply

    return model


def director(messages):
    CALLS.append("model")
    system, is_done = messages[0]["content"], "From clerk" in messages[-1]["content"]
    for cue, reply in (("fact sheet", "GIVEN a bill"), ("numbered plan", "1. Ask the clerk")):
        if cue in system:
            return reply
    if "final answer" in system:
        return "Paid."
    flags = {"is_request_satisfied": is_done, "is_progress_being_made": True, "is_in_loop": False}
    return json.dumps({**flags, "next_speaker": "clerk", "instruction_or_question": "Pay it."})
