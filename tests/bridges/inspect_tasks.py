"""Tasks for test_inspect.py, written as Inspect's users write them. None mentions QitOS."""

from inspect_ai import Task, task
from inspect_ai.agent import react
from inspect_ai.dataset import Sample
from inspect_ai.model import ChatMessageAssistant, ChatMessageUser
from inspect_ai.scorer import Score, accuracy, choice, includes, match, scorer
from inspect_ai.solver import basic_agent, generate, multiple_choice, system_message, use_tools
from inspect_ai.tool import ToolError, bash, tool
from inspect_ai.util import sandbox


@tool
def divide():
    async def execute(a: int, b: int):
        """Divide two numbers.

        Args:
            a: The dividend.
            b: The divisor.
        """
        if not b:
            raise ToolError("Nothing divides by zero.")
        return a // b

    return execute


@scorer(metrics=[accuracy()])
def copied():
    async def score(state, target):
        found = await sandbox().exec(["cat", "copy.txt"])
        return Score(value="C" if found.stdout == target.text else "I")

    return score


@task
def sandboxed():
    samples = [
        Sample(name, target="42", id=name, files={"given.txt": "42"}, metadata={"kind": name[0]})
        for name in ("copy", "guess", "outage")
    ]
    steps = [system_message("Mind ${{HOME}}."), use_tools(bash(), divide()), generate()]
    return Task(samples, solver=steps, scorer=[copied(), includes()], sandbox="local", epochs=2)


@task
def limited():
    samples = [Sample(name, target="42", id=name) for name in ("dither", "splurge")]
    return Task(samples, setup=use_tools(divide()), scorer=match(), token_limit=1000)


@task
def timed():
    return Task([Sample("hang", target="42")], scorer=match(), time_limit=4)


@task
def chosen():
    sample = Sample("pick", choices=["red", "blue"], target="B")
    return Task([sample], solver=multiple_choice(), scorer=choice())


@task
def chat():
    turns = [ChatMessageUser(content="I am Ada."), ChatMessageAssistant(content="Hello.")]
    return Task([Sample([*turns, ChatMessageUser(content="recall")], target="Ada")], scorer=match())


@task
def reacting():
    samples = [Sample(name, target="42", id=name) for name in ("hand-in", "say", "retry")]
    return Task(samples, solver=react(tools=[divide()], attempts=2), scorer=match(location="exact"))


@task
def basic():
    return Task(
        [Sample("hand-in", target="42")], solver=basic_agent(tools=[divide()]), scorer=match()
    )
