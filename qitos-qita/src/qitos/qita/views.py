"""The data behind the run page, whether it is served or exported."""

from __future__ import annotations

import os
from collections.abc import Iterable
from dataclasses import asdict

from qitos.qita._forks import fork_view
from qitos.qita._requests import Requests
from qitos.qita._why import why_view
from qitos.qita.reading import Json, NotFound, damage_named, is_inside
from qitos.qita.run import RunDir, is_run
from qitos.qita.source import Point
from qitos.qita.step import ModelCall, Step
from qitos.qita.summary import brief
from qitos.sdk import RunFolder

PAGE_STEPS = 30

_BARS = 150
_MAX_TREE = 200
_MARKS = ("error", "compaction", "retry")


class RunViews:
    """The runs at and below ``root``. Nothing outside it is read, whatever an id or link says."""

    def __init__(self, root: str) -> None:
        self.root = root

    def folder(self, run_id: str) -> str:
        folder = os.path.normpath(os.path.join(self.root, run_id))
        if "\0" not in run_id and os.path.isdir(folder):
            parts = (".", RunFolder.MANIFEST, RunFolder.EVENTS, RunFolder.ASSETS)
            if all(is_inside(f"{folder}/{part}", self.root) for part in parts):
                return os.path.realpath(folder)
        raise NotFound(f"There is no {run_id} in the log directory.")

    def open(self, run_id: str) -> RunDir:
        if not is_run(folder := self.folder(run_id)):
            raise NotFound(f"{run_id} is not a run.")
        return RunDir(folder)

    def id_of(self, folder: str) -> str:
        return os.path.relpath(folder, self.root)

    def header(self, run: RunDir) -> Json:
        with damage_named(run.path):
            start, manifest = run.source.start(), run.manifest
            spec = {} if run.row["problem"] else manifest.get("run_spec") or {}
            parent = manifest.get("parent") if run.row["parent"] else None
            return run.row | {
                "id": self.id_of(run.path),
                "step_count": (count := run.source.step_count()),
                "ends_with_answer": any(s.mode == "final" for s in run.source.steps(count - 1)),
                "first_step": start.get("first_step", 0),
                "parent_step": parent and parent.get("step"),
                "protocol": spec.get("prompt_protocol"),
                "tools": [tool["name"] for tool in spec.get("tool_manifest") or ()],
                "budget": manifest.get("budget"),
                "config": manifest.get("config"),
                "is_legacy": run.is_legacy,
                **fork_view(run),
                "why": why_view(run, self.root),
                "traceback": run.source.traceback(),
                "user": None if run.row["problem"] else _user(manifest),
                "size": os.path.getsize(f"{run.path}/{RunFolder.EVENTS}"),
                "tree": self._tree(run),
            }

    def steps(self, run: RunDir, first: int, end: int | None) -> list[Json]:
        with damage_named(run.path):
            return [self._step(run, step) for step in run.source.steps(first, end)]

    def inspection(self, run: RunDir, step_id: int | None = None) -> Json:
        """The messages, options, models' settings and state changes of one step, or of all."""
        with damage_named(run.path):
            end = None if step_id is None else step_id + 1
            pool, changes = run.source.pool(end), run.source.changes(end)
            requests = Requests(run.source.start(), run.source.adjustments(end))
            steps = list(run.source.steps(step_id or 0, end))
            sent = {
                s.step: [requests.around(s, c, pool.options.get(c.options, {})) for c in _calls(s)]
                for s in steps
            }
            if step_id is None:
                return {**vars(pool), "sent": sent, "changes": changes}
            calls = [call for step in steps for call in _calls(step)]
            spans = [span for call in calls for span in call.messages]
            return {
                "messages": {
                    n: message
                    for n, message in pool.messages.items()
                    if any(first <= n < last for first, last in spans)
                },
                "options": {call.options: pool.options.get(call.options) for call in calls},
                "sent": sent,
                "changes": {step_id: changes.get(step_id, [])},
            }

    def chart(self, run: RunDir) -> list[Json]:
        """A long run gets one bar for several steps: the highest, so that no peak is lost."""
        with damage_named(run.path):
            points = run.source.points()
            size = max(-(-len(points) // _BARS), 1)
            return [_bar(points[n : n + size]) for n in range(0, len(points), size)]

    def children(self, run: RunDir) -> Iterable[RunDir]:
        folder = f"{run.path}/{RunFolder.CHILDREN}"
        if os.path.isdir(folder) and not os.path.islink(folder):
            names = [e.name for e in os.scandir(folder) if e.is_dir(follow_symlinks=False)]
            for name in sorted(names, key=_in_step_order):
                if child := self._child(run, f"{RunFolder.CHILDREN}/{name}"):
                    yield child

    def _child(self, run: RunDir, folder: str) -> RunDir | None:
        try:
            return self.open(f"{self.id_of(run.path)}/{folder}")
        except NotFound:
            return None  # it is only starting, or it belongs to the run that this one forked

    def _step(self, run: RunDir, step: Step) -> Json:
        data = asdict(step)
        for child in data["children"]:
            if found := self._child(run, child.pop("folder")):
                child |= {key: found.row[key] for key in ("outcome", "error")}
                child["id"] = self.id_of(found.path)
        return data

    def _tree(self, run: RunDir) -> list[Json]:
        """The whole family, from the topmost agent down, in depth-first order."""
        top = run
        while (
            top.path != self.root
            and os.path.basename(os.path.dirname(top.path)) == RunFolder.CHILDREN
        ):
            if (above := self._child(top, "../..")) is None:
                break
            top = above
        nodes: list[Json] = []

        def add(member: RunDir, name: str | None, depth: int) -> None:
            place = {"id": self.id_of(member.path), "agent": name, "depth": depth}
            nodes.append(brief(member.row) | place)
            for child in self.children(member):
                if len(nodes) == _MAX_TREE:
                    break
                add(child, _name_given(member, child), depth + 1)

        add(top, top.row["agent"], 0)
        return nodes if len(nodes) > 1 else []


def _calls(step: Step) -> list[ModelCall]:
    return [*step.model_calls, *step.user_calls]


def _user(manifest: Json) -> Json | None:
    """The simulated user, with what it has said and cost if the run has ended."""
    if not (user := manifest.get("user")):
        return None
    totals = (manifest.get("summary") or {}).get("user") or {}
    about = {"model": (user.get("model") or {}).get("name"), "persona": user.get("persona")}
    return about | {key: totals.get(key) for key in ("turns", "cost")}


def _name_given(parent: RunDir, child: RunDir) -> str:
    """What the parent called it, such as "researcher". The child knows only its kind of agent."""
    step = child.manifest["parent"].get("step") if child.row["parent"] else None
    for found in parent.source.steps(step, step + 1) if isinstance(step, int) else ():
        for started in found.children:
            if child.path == f"{parent.path}/{started['folder']}":
                return str(started["agent"])
    return str(child.row["agent"] or child.row["run_id"])


def _in_step_order(name: str) -> list[str]:
    return [part.zfill(9) for part in name.replace(".", "_").split("_")]


def _bar(points: list[Point]) -> Json:
    marks = {point.mark for point in points}
    return {
        "step": points[0].step,
        "last": points[-1].step,
        "tokens": max(point.tokens or 0 for point in points),
        "seconds": max(point.seconds or 0 for point in points),
        "mark": next((mark for mark in _MARKS if mark in marks), None),
    }
