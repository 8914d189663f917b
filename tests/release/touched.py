"""Programs that met a fault of the release, whose fix may change a prompt, a call or the state.

A rerun of one either matches or names both versions. Each must still resume and fork.
"""

import functools
import typing
from dataclasses import dataclass, field, make_dataclass
from datetime import date, datetime
from decimal import Decimal
from typing import Annotated, Any, Literal

import numpy
import pandas
from pydantic import BaseModel, ConfigDict, Field, create_model
from release.parts import Coded, Line, Lock, Size, by_turn, page, pay, price
from release.scene import CALLS, Scene, action, call, script
from release.untouched import DONE, PAGES, PAY, PAYMENTS, SUMMARISER, is_right, react, second_try

import qitos
from qitos import Action, AgentModule, AgentRegistry, AgentSpec, Decision, StateSchema, tool
from qitos.core.tool import FunctionTool
from qitos.kit import ReActAgent
from qitos.recipes.reflexion import ReflexionAgent


def noted(name, result="Noted."):
    CALLS.append(name)
    return result


def charge(amount: int, tenant: str, dry_run: bool = True) -> str:
    """Charge a card."""
    return noted("charge", f"Charged {amount} to {tenant}.")


class Printer:
    """Prints a label."""

    def __call__(self, text: str) -> str:
        return noted("print")


def count(limit: int):
    """Count upwards."""
    yield from range(limit)


def lease(days: int = Field(3, le=7, description="For how long.")) -> str:
    """Lease a van."""
    return noted("lease")


def install(version: str, also: list[str] | None = None) -> str:
    """Install a release."""
    return noted("install", version)


def label(names: list[str] | str, note: str | None = None) -> str:
    """Label parcels."""
    return noted("label", repr((names, note)))


def sales(rows):
    return pandas.DataFrame({"sum": range(rows), "note": ["a long note " * 9] * rows})


def table(rows: int):
    """Read the sales."""
    days = numpy.array(["2024-02-29"], dtype="datetime64[ns]")
    frame = sales(rows)
    return noted("table", {"frame": frame, "sums": frame["sum"].head(2), "days": days})


def launch(program: str, env: dict[str, str] | None = None, ops: list[str] | None = None) -> str:
    """Launch a program."""
    return noted("launch")


def with_a_local_type():
    class Seat(BaseModel):
        row: int

    def book(seat: "Seat") -> str:
        """Book a seat."""
        return noted("book", Seat.__name__)

    return book


class Guest(typing.TypedDict):
    name: str


def greet(guest: Guest) -> str:
    """Greet a guest."""
    return noted("greet")


Source, Target = create_model("Place", city=(str, ...)), create_model("Place", zip=(int, ...))


def move(source: Source, target: Target) -> str:
    """Move house."""
    return noted("move")


class Cat(BaseModel):
    kind: Literal["cat"]
    lives: int = 9


class Dog(BaseModel):
    kind: Literal["dog"]


def adopt(pet: Annotated[Cat | Dog, Field(discriminator="kind")], friend: Cat | None = None) -> str:
    """Adopt a pet."""
    return noted("adopt")


def weigh(grams: Annotated[int, "Without the box."]) -> str:
    """Weigh a parcel."""
    return noted("weigh")


@tool(needs_approval=True)
def wire(amount: int, **options) -> str:
    """Wire money.

    Args:
        amount: In cents.

    Keyword Args:
        urgent: Whether it must arrive today.

    Note:
        The bank keeps no record of a transfer that it has refused, and it answers slowly on the
        first and the last day of each month, so a missing receipt proves nothing either way.

    Never call this twice for one bill. Ask the user first if the amount is over a thousand.
    """
    return noted("wire")


def total(first: int, /, *others: int, unit: str = "kg") -> str:
    """Add weights."""
    return noted("total")


async def fetch(key: str) -> str:
    """Fetch a value."""
    return noted("fetch")


@tool(composite=True, timeout_s=600)
def settle(amount: int, runtime_context) -> dict:
    """Settle a bill."""
    return runtime_context["registry"].call("pay", amount=amount)


SETTINGS = {
    "type": "object",
    "properties": {"mode": {"$ref": "#/definitions/Mode"}, "level": {"enum": [1, 2]}},
    "definitions": {"Mode": {"type": "object", "properties": {"quiet": {"type": "boolean"}}}},
}
YES = {"approve": lambda request: True}


def xml(name, inside):
    return f'<action name="{name}">{inside}</action>'


def using(function, reply, protocol="react_text_v1", **scene):
    """The killed run dies just after the second call, and so must use both results."""
    last = {"xml_decision_v1": "<final_answer>Done.</final_answer>", "native_tools_v1": "Done."}
    replies = reply, reply, reply, last.get(protocol, DONE)
    return react(*replies, tools=[function, pay], first={"protocol": protocol}, **scene)


def in_xml(function, inside, name=None):
    return using(function, xml(name or function.__name__, inside), "xml_decision_v1")


def bound():
    return functools.partial(charge, tenant="acme", dry_run=False)


def charging_in_code(agent, state):
    if state.current_step == 3:
        return Decision.final("Done.")
    return Decision.act([Action(agent.tool_registry.list_tools()[0], {"amount": 5})])


def wiring():
    return ReActAgent(llm=by_turn(*[action("wire", amount=1)] * 2, DONE), toolset=[wire])


def team_that_wires():
    registry = AgentRegistry()
    registry.register(AgentSpec("clerk", "Wires money.", wiring()))
    return registry.get_delegate_tools(["clerk"])


def reading(window, history):
    """With so little room, a longer description moves the step at which the history is cut."""
    llm = script(*PAGES, context_window=window)
    history = {"use": history, "llm": SUMMARISER}
    return Scene(ReActAgent(llm=llm, toolset=[page, wire], history=history))


TOOLS = {
    "partial": lambda: using(
        FunctionTool(bound(), name="charge"), call("charge", amount=5), "native_tools_v1"
    ),
    "nameless-partial": lambda: react(
        *[action("FunctionTool", amount=5)] * 2, PAYMENTS[0], DONE, tools=[bound(), pay]
    ),
    "nameless-object": lambda: react(
        action("FunctionTool", text="a"), *PAYMENTS[:2], DONE, tools=[Printer(), pay]
    ),
    "partial-in-code": lambda: Scene(Coded(charging_in_code, toolset=[bound()])),
    "generator": lambda: using(count, action("count", limit=3)),
    "field-as-default": lambda: using(lease, action("lease", days=2)),
    "number-for-text": lambda: using(install, "Action: install(version=3.10, also=[1.20])"),
    "number-for-text-in-json": lambda: react(
        *['{"action": {"name": "install", "args": {"version": 3.10}}}'] * 3,
        '{"final_answer": "Done."}',
        tools=[install],
        first={"protocol": "json_decision_v1"},
        kill_after="intent",
    ),
    "xml-union": lambda: in_xml(label, '<names>["a", "b"]</names><note>null</note>'),
    "xml-given-schema": lambda: in_xml(
        FunctionTool(lambda **given: noted("set"), name="set", parameters=SETTINGS),
        "<mode><quiet>false</quiet></mode><level>2</level>",
        "set",
    ),
    "xml-nested-tags": lambda: in_xml(
        adopt, "<pet><kind>cat</kind><lives>3</lives></pet><friend><kind>cat</kind></friend>"
    ),
    "dataframe": lambda: using(table, action("table", rows=70)),
    "parameter-named-env": lambda: using(launch, action("launch", program="ls")),
    "local-type": lambda: using(with_a_local_type(), action("book", seat={"row": 1})),
    "typed-dict": lambda: using(greet, action("greet", guest={"name": "Ann"})),
    "types-of-one-name": lambda: using(
        move, call("move", source={"city": "Rome"}, target={"zip": 1}), "native_tools_v1"
    ),
    "one-of": lambda: using(adopt, action("adopt", pet={"kind": "dog"})),
    "annotated-text": lambda: using(weigh, action("weigh", grams=5)),
    "docstring": lambda: using(wire, action("wire", amount=5), always=YES),
    "positional-only": lambda: react(
        action("total", first=1), *PAYMENTS[:2], DONE, tools=[total, pay]
    ),
    "coroutine": lambda: using(fetch, action("fetch", key="a")),
    "composite-timeout": lambda: using(settle, action("settle", amount=5)),
    "awaiting-approval": lambda: using(
        wire, action("wire", amount=5), stop="approval_required", later=YES
    ),
    "in-a-child": lambda: react(
        *[action("delegate_to_clerk", task="Wire.")] * 3, DONE, tools=team_that_wires(), always=YES
    ),
    **{
        f"{history}-{window}": functools.partial(reading, window, history)
        for history in ("compact", "token-budget-summary")
        for window in (1100, 1250)
    },
}


@dataclass
class Paid:
    code: int = 0


@dataclass
class Declined:
    code: int = 0


class Account(BaseModel):
    limit_cents: int = Field(0, alias="limitCents")


class Savings(Account):
    rate: float = 0.0


class Strict(BaseModel):
    model_config = ConfigDict(strict=True)
    day: date


class Keeper(AgentModule):
    """Keeps ``value`` in its state, put there by a tool or by ``reduce``, and shows it."""

    name = "keeper"

    def __init__(self, hint, value, by_tool):
        def keep(runtime_context) -> str:
            """Keep it."""
            if by_tool:
                runtime_context["state"].kept = value
            return noted("keep")

        super().__init__(llm=script(action("keep"), *PAYMENTS, DONE), toolset=[keep, pay])
        self.value, self.by_tool = value, by_tool
        self.state_class = make_dataclass("Kept", [("kept", hint, None)], bases=(StateSchema,))

    def init_state(self, task, **kwargs):
        return self.state_class(task=task)

    def build_system_prompt(self, state):
        return f"You keep a value while you pay the bills, and it is now {state.kept!r}."

    def reduce(self, state, observation, decision):
        if state.current_step == 0 and not self.by_tool:
            state.kept = self.value
        return state


LOOSE = [(1, 2), {3}, {4: Size.SMALL}, datetime(2024, 2, 29), Decimal("1.10"), Line("tea")]
VALUES = {
    "union": (Paid | Declined | None, Declined(51)),
    "alias": (Account | None, Account(limitCents=250)),
    "bytes": (bytes | None, b"\xff\x00\xfe"),
    "subclass": (Account | None, Savings(limitCents=1, rate=0.5)),
    "strict-model": (Strict | None, Strict(day=date(2024, 2, 29))),
    "text-or-date": (str | date | None, date(2024, 2, 29)),
    "untyped": (Any, LOOSE),
}


@dataclass
class Sale(StateSchema):
    outcome: Paid | Declined | None = None
    recent: list[int] = field(default_factory=list)


def try_card(runtime_context) -> str:
    """Try the card."""
    runtime_context["state"].outcome = Declined(51)
    return noted("try_card")


class Seller(AgentModule):
    """The release took its declined card for a paid one, and made calls that it would not now."""

    name = "seller"

    def init_state(self, task, **kwargs):
        return Sale(task=task)

    def decide(self, state, observation):
        if state.current_step == 0:
            return Decision.act([Action("try_card", {})])
        if state.current_step == 4:
            return Decision.final("Done.")
        return Decision.act([Action("pay", {"amount": 1 + isinstance(state.outcome, Paid)})])

    def reduce(self, state, observation, decision):
        state.recent = [state.current_step, *state.recent][:3]
        state.metadata["is_paid"] = isinstance(state.outcome, Paid)
        return state


def answering_with_a_table(agent, state):
    state.log.append(sales(70) if state.current_step == 0 else state.current_step)
    return Decision.final("Done.") if state.current_step == 3 else paying_with("Ann")


def paying_with(payee):
    return Decision.act([Action("pay", {"amount": 1, "payee": payee})])


STATES = {
    **{
        f"{name}-{'by-tool' if by_tool else 'by-reduce'}": (
            lambda given=(hint, value, by_tool): Scene(Keeper(*given))
        )
        for name, (hint, value) in VALUES.items()
        for by_tool in (True, False)
    },
    "other-calls": lambda: Scene(Seller(toolset=[try_card, pay])),
    "dataframe-in-state": lambda: Scene(Coded(answering_with_a_table, toolset=[pay])),
}

KEY = "sk-t0uched-5b1e9c7d3a8f2046"
LINES = """-----BEGIN KEY-----
MIIcorpusAq7Zk29fLw0xT4bVn8sD1
Hc6uYe3Rm5oPj7gKa2iNd9Qz
-----END KEY-----"""
WORD, PASSWORD = "shippedAtNoon", "c0rpusPa55w0rd9"


def with_secret(variables, files, *replies, **scene):
    tools = ["codebase", "editor", "shell", pay]
    replies = *replies, *PAYMENTS[:2], DONE
    return react(*replies, tools=tools, files=files, variables=variables, **scene)


def paying_a_word(agent, state):
    state.log.append(WORD)
    return Decision.final("Done.") if state.current_step == 3 else paying_with(f"{WORD} Ltd")


class Keyed(qitos.Model):
    def __init__(self, api_key):
        self.api_key = api_key

    def generate(self, messages, **options):
        return by_turn(*[action("pay", amount=1, payee=self.api_key)] * 2, DONE)(messages)


class Aware(ReActAgent):
    def build_system_prompt(self, state):
        return f"You pay bills, and your window holds {self.llm.profile.context_window} tokens."


def from_yaml(scene, keywords):
    with open("agent.yaml", "w") as file:
        file.write(
            f"agent: {{use: react, system_prompt: 3.10}}\ntoolsets: ['{PAY}']\n"
            f"model: {{use: scripted, replies: {[*PAYMENTS, DONE]}}}\n"
        )
    qitos.config.load_config("agent.yaml").run(scene.task, **keywords)


class Forgetful(Lock):
    snapshot, restore = qitos.Env.snapshot, qitos.Env.restore


def editing_dotenv():
    first = by_turn(action("write_file", path=".env", content="KEY=none"), "Final Answer: wrong")
    llm = second_try(first, by_turn(action("list_files"), "Final Answer: right"))
    return ReflexionAgent(llm, toolset=["codebase"], evaluator=is_right)


JOURNAL = {
    "rewritten-secret": lambda: with_secret(
        {"TOUCHED_API_KEY": KEY},
        {".env": f"KEY={KEY}\n"},
        action("read_file", path=".env"),
        action("write_file", path=".env", content="KEY=[redacted]\nDEBUG=1\n"),
    ),
    "reset-dotenv": lambda: Scene(
        editing_dotenv(), files={".env": f"KEY={KEY}\n"}, variables={"TOUCHED_API_KEY": KEY}
    ),
    "odd-files": lambda: with_secret(
        {},
        {"git~1": "a", "private/key": "b"},
        action("run_command", command="chmod 700 private; chmod 600 private/key"),
        first={"snapshots": True},
    ),
    "unused-keyword": lambda: react(*PAYMENTS, DONE, first={"permisions": {"deny": ["pay"]}}),
    "ordinary-word": lambda: react(
        *[action("pay", amount=1, payee=WORD)] * 3,
        DONE,
        task=f"Pay {WORD}.",
        variables={"SORT_KEY": WORD},
    ),
    "ordinary-word-in-code": lambda: Scene(
        Coded(paying_a_word, toolset=[pay]), variables={"SORT_KEY": WORD}
    ),
    "multiline-secret": lambda: with_secret(
        {"TOUCHED_PRIVATE_KEY": LINES}, {"key.pem": LINES}, action("view", path="key.pem")
    ),
    "cut-secret": lambda: with_secret(
        {"TOUCHED_API_KEY": KEY},
        {"long": "x" * (6002 - len(KEY)) + KEY + "y" * 9000},
        action("run_command", command="cat long"),
    ),
    "model-key": lambda: Scene(
        ReActAgent(llm=Keyed("sk-p1ugin-7c2f8e4a6b9d1035"), toolset=[pay, price])
    ),
    "password-in-a-url": lambda: with_secret(
        {"TOUCHED_DATABASE_URL": f"postgres://ann:{PASSWORD}@db/shop"},
        {"dsn": f"postgres://ann:{PASSWORD}@db/shop"},
        *(action("read_file", path="dsn"), action("pay", amount=1, payee=PASSWORD)),
    ),
    "env-with-no-snapshot": lambda: react(
        *(PAYMENTS[0], action("press", key="b"), *PAYMENTS[1:], DONE), always={"env": Forgetful()}
    ),
    "profile": lambda: Scene(
        {
            "agent": "release.touched:Aware",
            "model": script(*PAYMENTS, DONE, context_window=9000),
            "toolsets": [PAY],
        }
    ),
    "yaml-spelling": lambda: Scene({}, prelude=from_yaml),
}

SCENES = TOOLS | STATES | JOURNAL
