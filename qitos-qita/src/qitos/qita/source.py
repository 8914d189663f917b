"""What the pages, the diff and the exports ask of a recorded run, and the journal's answers."""

from __future__ import annotations

import os
import re
from collections import defaultdict
from collections.abc import Container, Iterator
from dataclasses import dataclass, field
from typing import Any, Protocol

from qitos.qita.journal import DAMAGE, EventReader
from qitos.qita.reading import Json
from qitos.qita.step import Step
from qitos.qita.transcript import build_steps, is_routine
from qitos.sdk import Change, changes_under, clone, is_error, patch, unpack

_DECIDING_CALL = re.compile(r"\d+/decide/(.*/)?model\.\d+")


@dataclass
class Pool:
    """The messages and options that model calls refer to, by id."""

    messages: dict[int, Json] = field(default_factory=dict)
    options: dict[int, Json] = field(default_factory=dict)


@dataclass
class Point:
    """A step on the chart. ``mark`` is ``error``, ``retry`` or ``compaction``."""

    step: int = 0
    tokens: float | None = None
    seconds: float | None = None
    mark: str | None = None


class Source(Protocol):
    def step_count(self) -> int: ...
    def steps(self, first: int = 0, end: int | None = None) -> Iterator[Step]: ...
    def points(self) -> list[Point]: ...
    def pool(self, end: int | None = None) -> Pool: ...
    def changes(self, end: int | None = None) -> dict[int, list[Json]]:
        """For each step, its changes to the state: ``path``, ``verb``, ``before`` and ``after``."""

    def start(self) -> Json:
        """The ``first_step`` that the run took itself, and how it was started."""

    def adjustments(self, end: int | None = None) -> list[tuple[int, Json]]:
        """Each change to its requests that a server asked for, after the step of the first."""

    def traceback(self) -> str | None:
        """That of the exception which ended the run."""

    def workspaces(self) -> list[str]:
        """Each folder that it has worked in, or that the run which it forked did."""


class JournalSource:
    def __init__(self, run_dir: str) -> None:
        self._run_dir, self._journal = run_dir, EventReader(run_dir)

    def step_count(self) -> int:
        count = self._journal.step_count()
        # The last check of the stop criteria is recorded under a step that never begins.
        return count - 1 if count and not any(self.steps(count - 1)) else count

    def steps(self, first: int = 0, end: int | None = None) -> Iterator[Step]:
        # A step's time and images depend on the one before; its notes may come from the next.
        earlier, later = max(first - 1, 0), None if end is None else end + 1
        steps = build_steps(self._journal.events(earlier, later), earlier)
        return (s for s in steps if s.step >= first and (end is None or s.step < end))

    def points(self) -> list[Point]:
        points: defaultdict[int, Point] = defaultdict(Point)
        elapsed = 0.0
        for event in self._read(None, ("result", "decision", "critic", "compaction", "step_end")):
            if event["step"] is None:
                continue
            point, kind, data = points[event["step"]], event["type"], event.get("data", {})
            point.step = event["step"]
            if kind == "step_end":
                now = event["meter"]["elapsed"]
                point.seconds, elapsed = round(max(now - elapsed, 0), 4), now
            elif kind == "compaction":
                point.mark = kind
            elif kind == "critic" and data.get("action") != "continue":
                point.mark = point.mark or "retry"
            elif _went_wrong(event):
                point.mark = "error"
            elif kind == "result" and _DECIDING_CALL.fullmatch(event["path"]):
                point.tokens = event.get("usage", {}).get("prompt_tokens")
        return [p for p in points.values() if p != Point(p.step)]

    def pool(self, end: int | None = None) -> Pool:
        pool = Pool()
        for event in self._read(end, ("message", "options")):
            kept = pool.messages if event["type"] == "message" else pool.options
            kept[event["id"]] = event[event["type"]]
        return pool

    def changes(self, end: int | None = None) -> dict[int, list[Json]]:
        state: Any = {}
        changes: dict[int, list[Json]] = {}
        for event in self._read(end, ("snapshot", "step_end")):
            described = []
            for change in unpack(changes_under("state", event["changes"])):
                if event["type"] == "step_end" and not is_routine(change):
                    described.append(_describe_change(state, change))
                state = patch(state, [change if change[1] else ["set", *change[1:]]])
            if described:
                changes[event["step"]] = described
        return changes

    def start(self) -> Json:
        return next(self._read(0, ("run_start",)), {})

    def adjustments(self, end: int | None = None) -> list[tuple[int, Json]]:
        return [(e["step"] or 0, e["data"]) for e in self._read(end, ("model_adjusted",))]

    def traceback(self) -> str | None:
        return (self._journal.end() or {}).get("traceback")

    def workspaces(self) -> list[str]:
        settings = self.start().get("settings", {})
        places = [part.get("workspace") for part in (settings, *self._read(None, ("run_resume",)))]
        places += settings.get("former_workspaces", ())
        return [os.path.normpath(os.path.join(self._run_dir, place)) for place in places if place]

    def _read(self, end: int | None, types: Container[str]) -> Iterator[Json]:
        """Damage is left out here, since the transcript tells of it."""
        return (e for e in self._journal.events(0, end, types) if e["type"] != DAMAGE)


def _went_wrong(event: Json) -> bool:
    if event["type"] == "decision":
        return "parser_error" in event["data"]["meta"]
    value = event.get("value")
    exit_code = isinstance(value, dict) and value.get("returncode")
    return "error" in event or is_error(value) or bool(exit_code)


def _describe_change(state: Any, change: Change) -> Json:
    verb, path, *arguments = change
    described = {"path": ".".join(map(str, path)), "verb": verb}
    if verb not in ("add", "append"):
        before = state
        for part in path:
            before = before[part]
        if verb == "splice":
            before = before[arguments[0] : arguments[0] + arguments[1]]
        described["before"] = clone(before)
    return described | ({"after": arguments[-1]} if arguments else {})
