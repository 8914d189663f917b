"""Real runs of the kinds that qita has to show."""

import json
import struct
import sys
import zlib
from pathlib import Path

from qitos import AgentModule, Decision, StateSchema, function_tool
from qitos.config import Config
from qitos.core.message import image_part
from qitos.engine.critic import Critic
from qitos.kit import ReActAgent
from qitos.tracing import TraceWriter
from support.cli import scripted

LEGACY_RUN = Path(__file__).with_name("legacy_run")
ATTACK = '</script><script>window.attacked = 1</script><img src=x onerror="window.attacked = 1">'
ESCAPES = "\x1b]0;title\x07\x1b[2J\x9b31m[bold red]"

MEDIAN = """\
def median(values):
    ordered = sorted(values)
    middle = len(ordered) // 2
    return ordered[middle]
"""
CHECK = """\
from stats import median

assert median([3, 1, 2]) == 2
assert median([4, 1, 3, 2]) == 2.5, f"expected 2.5, got {median([4, 1, 3, 2])}"
print("2 checks passed")
"""
FIX = """\
    if len(ordered) % 2:
        return ordered[middle]
    return (ordered[middle - 1] + ordered[middle]) / 2"""
FIX_TASK = "median() is wrong for lists of even length. Fix it so that check.py passes."
RUN_CHECK = f"Action: run_command(command='{Path(sys.executable).name} -B check.py')"


def run(logdir, name, agent, task, **kwargs):
    writer = TraceWriter(logdir, name)
    return Path(agent.run(task, return_state=True, trace=writer, **kwargs).run_dir)


def sums(logdir, name, *operands, task="Add the numbers.", answer="done", **kwargs):
    """One call of ``add`` for each operand, then the answer."""
    replies = [f"Thought: Next is {n}.\nAction: add(a=1, b={n})" for n in operands]
    config = {"model": scripted(*replies, f"Final Answer: {answer}"), "toolsets": ["math"]}
    config |= {"max_steps": len(operands) + 1, **kwargs}
    return Path(Config(config).run(task, trace=TraceWriter(logdir, name)).run_dir)


def advised(logdir, name, advice, at=0, workspace=None):
    """An agent built in Python, whose user turn at one step ends with ``advice``."""

    class Advised(ReActAgent):
        def prepare(self, state):
            return f"{super().prepare(state)}\n{advice if state.current_step == at else ''}"

    pwd = function_tool(name="pwd")(lambda: str(workspace))
    agent = Advised(llm=scripted("Action: pwd()", "Final Answer: Here."), toolset=[pwd])
    return run(logdir, name, agent, "Where are you?", workspace=workspace)


class ChecksWereRun(Critic):
    def evaluate(self, state, decision, results):
        if results and isinstance(results[0], dict):
            state.metadata["verified"] = results[0].get("returncode") == 0
        if decision.mode == "final" and not state.metadata.get("verified"):
            reason = "The checks have not been run since the last edit."
            return {"action": "retry", "reason": reason, "score": 0.3}
        return {"action": "continue"}


def coding_fix(logdir, name="fix", succeeds=True):
    workspace = Path(logdir).parent / f"workspace-{name}"
    workspace.mkdir(parents=True)
    (workspace / "stats.py").write_text(MEDIAN)
    (workspace / "check.py").write_text(CHECK)
    old = "    return ordered[middle]"
    edit = "Action: str_replace(path='stats.py', old_str={!r}, new_str={!r})"
    replies = ["Thought: First I will read the function.\nAction: view(path='stats.py')"]
    if succeeds:
        replies += [
            "Thought: With an even length it returns the upper of the two middle values. It "
            f"should return their mean.\n{edit.format(old, FIX)}",
            "Final Answer: I fixed median().",
            f"Thought: I should prove it.\n{RUN_CHECK}",
            "Final Answer: median() now averages the two middle values, and both checks pass.",
        ]
    else:
        replies += [
            f"Thought: The index is one too high.\n{edit.format(old, old[:-1] + ' - 1]')}",
            f"Thought: Now the checks.\n{RUN_CHECK}",
            "Let me think about this some more.",
            "Thought: I will look at the tests.\n```\nAction: view(path='tests.py')\n```",
        ]
    prompt = "You fix bugs.\nKeep changes small." + "\nThink before you edit." * succeeds
    agent = ReActAgent(
        prompt,
        llm=scripted(*replies),
        toolset=["coding" if succeeds else "editor"] + ["shell"] * (not succeeds),
    )
    critics = [ChecksWereRun()]
    return run(logdir, name, agent, FIX_TASK, workspace=workspace, critics=critics, max_steps=5)


def repaired(logdir, name="repaired"):
    call = "{'thought': 'Add them.', 'action': {'name': 'add', 'args': {'a': 1, 'b': 2,}},}"
    agent = ReActAgent(llm=scripted(call, '{"final_answer": "3"}'), toolset=["math"])
    return run(logdir, name, agent, "What is 1 + 2?", protocol="json_decision_v1")


def compacted(logdir, name="compacted"):
    @function_tool
    def read_page(number: int) -> str:
        """Read a page of the report."""
        return f"Page {number}. " + "Sales rose in the north and fell in the south. " * 20

    replies = [f"Thought: On to page {n}.\nAction: read_page(number={n})" for n in range(1, 13)]
    llm = scripted(*replies, "Final Answer: The north grew.") | {"context_window": 2400}
    agent = ReActAgent(llm=llm, toolset=[read_page], history="token-budget-summary")
    return run(logdir, name, agent, "Summarise the sales report.", max_steps=20)


def png(shade, width=64, height=40):
    def chunk(kind, data):
        return (
            struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))
        )

    header = chunk(b"IHDR", struct.pack(">IIBBBBB", width, height, 8, 0, 0, 0, 0))
    pixels = chunk(b"IDAT", zlib.compress((b"\0" + bytes([shade]) * width) * height))
    return b"\x89PNG\r\n\x1a\n" + header + pixels + chunk(b"IEND", b"")


def screenshots(logdir, name="screens", picture=png, clicks=(90, 200)):
    @function_tool
    def click(x: int, y: int) -> dict:
        """Click, and look at the screen."""
        return {"status": "success", "screen": image_part(picture(x))}

    replies = [f"Thought: The button is there.\nAction: click(x={x}, y=20)" for x in clicks]
    agent = ReActAgent(llm=scripted(*replies, "Final Answer: Saved."), toolset=[click])
    return run(logdir, name, agent, "Save the document.", max_steps=20)


class Manager(AgentModule):
    """Hands each part to a child agent, and those hand on while ``depth`` lasts."""

    def __init__(self, name, depth):
        super().__init__()
        self.name, self.depth = name, depth

    def init_state(self, task, **kwargs):
        return StateSchema(task=task)

    def decide(self, state, observation):
        if state.current_step == 2:
            return Decision.final("Both parts are done.")
        replies = scripted(
            "Action: add(a=2, b=3)", f"Final Answer: 5 for {self.name} {state.current_step}"
        )
        is_leaf = self.depth == 0 or state.current_step
        child = ReActAgent(llm=replies, toolset=["math"]) if is_leaf else Manager("planner", 0)
        child.run(f"Part {state.current_step + 1} of: {state.task}")
        return Decision.wait("I handed a part on.")

    def reduce(self, state, observation, decision):
        return state


def team(logdir, name="team"):
    return run(logdir, name, Manager("lead", 1), "Audit the accounts.")


def hostile(logdir, name="hostile", text=ATTACK + ESCAPES):
    """``text`` is in the task, the prompt, a tool, a call, its error, a verdict and the answer."""

    @function_tool(description=text)
    def echo(words: str, old_str: str, new_str: str) -> str:
        raise ValueError(words)

    class Objects(Critic):
        def evaluate(self, state, decision, results):
            state.metadata[text] = text
            return {"action": "continue", "reason": text}

    call = {"name": "echo", "args": {"words": text, "old_str": text, "new_str": text + "!"}}
    llm = scripted({"text": text, "tool_calls": [call, {"name": text, "args": {}}]}, text)
    agent = ReActAgent(text, llm=llm, toolset=[echo])
    agent.name = text
    return run(logdir, name, agent, text, critics=[Objects()])


def experiment(folder, outcomes):
    """``outcomes`` gives, for each arm, a string for each task: ``y``, ``n`` or ``!`` an epoch."""
    good, bad = sums(Path(folder, "runs"), "good", 1, 2), sums(Path(folder, "runs"), "bad", 1, 3)
    rows = [
        {
            "task_id": f"task-{task + 1}",
            "success": mark == "y",
            "stop_reason": "final",
            "steps": 3,
            "token_usage": 400,
            "trace_run_dir": f"runs/{(good if mark == 'y' else bad).name}",
            "metadata": {"arm": arm, "epoch": epoch}
            | ({"status": "error", "error": "The server was down."} if mark == "!" else {}),
        }
        for arm, tasks in outcomes.items()
        for task, marks in enumerate(tasks)
        for epoch, mark in enumerate(marks)
    ]
    Path(folder, "results.jsonl").write_text("".join(f"{json.dumps(row)}\n" for row in rows))
