"""A program written against the release, and what can be done with its recorded runs.

A run lies in ``runs/run`` and its workspace in ``work``, both below the current folder.
"""

import json
import os
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import qitos
from qitos.config import Config
from qitos.tracing import Trace, TraceWriter

RUN = Path("runs/run")
RECORDING = "QITOS_CORPUS_RECORDING"

CALLS = []
"""The calls that the programs' own tools and models have really made."""


def is_recording():
    return RECORDING in os.environ


def script(*replies, **options):
    return {"use": "scripted", "replies": list(replies), **options}


def call(name, /, **args):
    return {"tool_calls": [{"name": name, "args": args}]}


def action(name, /, **args):
    return f"Action: {name}({', '.join(f'{key}={value!r}' for key, value in args.items())})"


@dataclass
class Scene:
    """``agent`` is an agent or a config's keys.

    ``first`` are keywords of the recorded run alone, ``always`` those of every use of it too, and
    ``later`` those of a resume or a fork. ``prelude`` makes the run in a way of its own. The
    killed run dies after the middle ``kill_after`` event of its model and tool calls.
    """

    agent: Any
    task: Any = "Do the job."
    stop: str = "final"
    first: dict = field(default_factory=dict)
    always: dict = field(default_factory=dict)
    later: dict = field(default_factory=dict)
    files: dict | None = None
    variables: dict = field(default_factory=dict)
    prelude: Callable | None = None
    kill_after: str = "result"

    def record(self):
        for name, content in (self.files or {}).items():
            path = Path("work", name)
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(content if isinstance(content, bytes) else content.encode())
        keywords = self.first | self.always | self._workspace
        keywords["trace"] = TraceWriter(RUN.parent, RUN.name)
        if self.prelude:
            self.prelude(self, keywords)
        else:
            self.run(self.task, **keywords)

    def run(self, task, **keywords):
        if self._python_agent:
            return self.agent.run(task, return_state=True, **keywords)
        return Config(self.agent).run(task, **keywords)

    def rerun(self, run_dir=RUN):
        return qitos.rerun(run_dir, self._python_agent, **self.always)

    def resume(self):
        return qitos.resume(RUN, self._python_agent, **self.always | self.later | self._workspace)

    def fork(self):
        trace = Trace(RUN)
        has_snapshots = trace.start["settings"]["arguments"]["snapshots"]
        keywords = self.always | self.later | ({} if has_snapshots else self._workspace)
        step = max(trace.step_count // 2, trace.first_step)
        return qitos.fork(RUN, self._python_agent, step=step, **keywords)

    @property
    def _python_agent(self):
        return None if isinstance(self.agent, dict) else self.agent

    @property
    def _workspace(self):
        return {} if self.files is None else {"workspace": os.path.abspath("work")}


def journals(run_dir):
    """The events of a run and of each run below it, read without QitOS."""
    return {
        str(path.parent.relative_to(run_dir)): list(map(json.loads, path.read_text().splitlines()))
        for path in sorted(Path(run_dir).rglob("events.jsonl"))
    }


def is_call(event):
    return event.get("path", "").rpartition("/")[2].startswith(("model.", "tool."))


def outcome(go):
    """How the run that ``go`` returns ended, and which calls it took to get there."""
    CALLS.clear()
    result = go()
    events = [event for journal in journals(result.run_dir).values() for event in journal]
    return {
        "stop_reason": str(result.stop_reason),
        "final_result": json.loads(json.dumps(result.final_result, default=repr)),
        "steps": result.step_count,
        "calls_in_the_trace": sum(e["type"] == "intent" and is_call(e) for e in events),
        "calls_made": sorted(CALLS),
    }
