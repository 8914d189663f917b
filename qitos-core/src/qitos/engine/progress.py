"""Snapshots of a run: all that it needs to go on from the start of a step.

Forks, later turns and checkpoints all begin by restoring one. Of a component it keeps only
what the run has changed, so that a new setting is not overwritten by the old one.
"""

from __future__ import annotations

import copy
import dataclasses
from collections import deque
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from qitos.core.history import HistoryMessage
from qitos.core.model import Model, as_model
from qitos.core.snapshot import Snapshotting, clone
from qitos.engine.state_changes import StateReader, private_copy, set_field
from qitos.tracing.delta import diff
from qitos.tracing.items import pack

if TYPE_CHECKING:
    from qitos.engine.run import Run

_PER_TURN_FIELDS = ("task", "current_step", "max_steps", "final_result", "stop_reason")
_ABSENT = object()


def snapshot_component(component: Any) -> dict[str, Any]:
    method = getattr(type(component), "snapshot", Snapshotting.snapshot)
    return dict(method(component))


def restore_component(component: Any, snapshot: Mapping[str, Any]) -> None:
    getattr(type(component), "restore", Snapshotting.restore)(component, snapshot)


def own_copy(component: Any) -> Any:
    """A copy for one run, with a plain callable ``llm`` put behind the gate."""
    twin = copy.copy(component)
    if not hasattr(twin, "__dict__"):
        return twin
    containers = {k: v for k, v in vars(twin).items() if isinstance(v, dict | list | set | deque)}
    vars(twin).update(private_copy(containers))
    restore_component(twin, snapshot_component(component))
    llm = vars(twin).get("llm")
    if callable(llm) and not isinstance(llm, Model):
        vars(twin)["llm"] = as_model(llm)
    return twin


def next_turn(snapshot: Mapping[str, Any], notes: Sequence[str] = ()) -> dict[str, Any]:
    """The start of the next turn: the same conversation and state, with fresh counters."""
    progress, steps = snapshot["progress"], snapshot["step"]
    carried = {**progress["carried"], "task_is_sent": False, "unreadable_replies": 0}
    carried["notes"] = [*carried["notes"], *notes]
    messages = [dataclasses.replace(m, step_id=m.step_id - steps) for m in progress["messages"]]
    parts = {key: part for key, part in progress["parts"].items() if key.startswith("history")}
    changed = [name for name in progress["changed"] if name not in _PER_TURN_FIELDS]
    kept = {
        "state": {name: progress["state"][name] for name in changed},
        "window": progress["window"],
    }
    fresh = {"carried": carried, "messages": messages, "parts": parts, "changed": changed}
    meter = {"elapsed": 0.0, "usage": {}, "answered": snapshot["meter"]["answered"]}
    return {**snapshot, "step": 0, "progress": kept | fresh, "meter": meter}


class Progress:
    def __init__(self, run: Run) -> None:
        self._run = run
        self.state: dict[str, Any] = {}
        self.latest: dict[str, Any] | None = None
        self.written: dict[str, Any] | None = {}  # None: whatever the record has come to
        self._reader = StateReader()
        self._changed: list[str] = []
        self._parts: dict[str, Any] = {}
        for role, component in run.stateful_components():
            key = f"{role}:{type(component).__qualname__}"
            while key in self._parts:
                key += "+"
            self._parts[key] = component
        self._pristine = {key: snapshot_component(part) for key, part in self._parts.items()}

    def start_from_state(self) -> None:
        self.state = self._reader.read(self._run.state)

    def read_state(self) -> dict[str, Any]:
        """Bring ``state`` up to date, and return what it was."""
        before, self.state = self.state, self._reader.read(self._run.state)
        self._changed = self._changed + [
            name
            for name, value in self.state.items()
            if name not in self._changed and value != before.get(name)
        ]
        return before

    def take(self, step: int) -> tuple[list[Any], dict[str, Any]]:
        """The changes since the last snapshot written, and a live one for the start of ``step``."""
        run, progress = self._run, self._capture()
        if self.written is None:
            assert run.replay is not None
            self.written = run.replay.trace.latest["progress"]
        changes, self.written = diff(self.written, progress), progress
        world = run.world
        self.latest = {"step": step, "progress": progress, "meter": run.meter.read()}
        self.latest |= {"task": run.task.objective}
        self.latest |= {"results": run.results, "env": world.saved_env, "files": world.files}
        return pack(changes, run.journal.refer_to_message), self.latest

    def restore(self, snapshot: Mapping[str, Any]) -> None:
        run, progress = self._run, snapshot["progress"]
        self._changed = list(progress["changed"])
        for name, data in progress["state"].items():
            if name != "max_steps":  # the budget now in force decides that
                set_field(run.state, name, data)
        self.start_from_state()
        for key, component in self._parts.items():
            saved = progress["parts"].get(key, {})
            messages = {"messages": list(progress["messages"])} if component is run.history else {}
            if saved or messages:
                self._restore_part(component, self._pristine[key], saved, messages)
        vars(run.conversation.carried).update(clone(progress["carried"]))
        run.conversation.window.learned = clone(progress["window"])
        run.step_id, run.results = snapshot["step"], clone(snapshot.get("results", []))
        run.has_answered, run.verdict = progress.get("answered", False), progress.get("verdict")
        run.meter.restore(snapshot["meter"])
        run.recall.rewind(progress.get("memory"))
        run.world.saved_env, run.world.files = snapshot.get("env"), snapshot.get("files")
        run.world.observed = clone(progress.get("observed", {}))
        run.world.is_terminal = progress.get("terminal", False)

    @staticmethod
    def _restore_part(
        component: Any, pristine: dict[str, Any], saved: dict[str, Any], messages: dict[str, Any]
    ) -> None:
        if messages and "messages" not in pristine:  # a history that keeps them in its own way
            for message in () if saved else messages["messages"]:
                component.append(message)
            messages = {}
        if saved or messages:
            restore_component(component, {**pristine, **clone(saved), **messages})

    def _capture(self) -> dict[str, Any]:
        run, parts = self._run, {}
        messages: list[HistoryMessage] = []
        for key, component in self._parts.items():
            now, pristine = snapshot_component(component), self._pristine[key]
            if component is run.history:
                messages = now.pop("messages", [])
            if changed := {k: v for k, v in now.items() if v != pristine.get(k, _ABSENT)}:
                parts[key] = changed
        return {
            "state": self.state,
            "changed": self._changed,
            "messages": messages,
            "parts": parts,
            "carried": clone(dict(vars(run.conversation.carried))),
            "window": clone(run.conversation.window.learned),
            "memory": run.recall.snapshot(),
            "observed": run.world.observed,
            "terminal": run.world.is_terminal,
            "answered": run.has_answered,
            "verdict": run.verdict,
        }
