"""Snapshots of a run: all that it needs to go on from the start of a step.

Forks, later turns and checkpoints all begin by restoring one. Of a component it keeps only
what the run has changed, so that a new setting is not overwritten by the old one.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any

from qitos.core._codec.reading import Reader
from qitos.core._snapshot import clone
from qitos.core.data import to_data, to_old_data
from qitos.core.errors import StateError
from qitos.core.history import HistoryMessage
from qitos.core.state import attributes_of
from qitos.engine._journal.announcer import Announcer
from qitos.engine._journal.meter import Meter
from qitos.engine._journal.modes import Mode
from qitos.engine._parts import Components, Position, RunSetup
from qitos.engine._prompt.conversation import Conversation
from qitos.engine._run.components import Part, restore_component, snapshot_component
from qitos.engine._run.memory import RunMemory
from qitos.engine._state_changes import Restorer, set_field
from qitos.engine._tools.environment import RunEnvironment
from qitos.tracing._delta import diff, is_same
from qitos.tracing._items import pack_changes

_PER_TURN_FIELDS = ("task", "current_step", "max_steps", "final_result", "stop_reason")


def next_turn(snapshot: Mapping[str, Any], notes: Sequence[str] = ()) -> dict[str, Any]:
    """The start of the next turn: the same conversation and state, with fresh counters."""
    progress, steps = snapshot["progress"], snapshot["step"]
    carried = {**progress["carried"], "task_is_sent": False, "unreadable_replies": 0}
    carried["wrong_answers"] = 0
    carried["notes"] = [*carried["notes"], *notes]
    messages = [dataclasses.replace(m, step_id=m.step_id - steps) for m in progress["messages"]]
    parts = _of_history(progress["parts"])
    changed = [name for name in progress["changed"] if name not in _PER_TURN_FIELDS]
    kept = {
        "state": {name: progress["state"][name] for name in changed},
        "window": progress["window"],
    }
    if "types" in progress:
        kept["types"] = {name: part for name, part in progress["types"].items() if name in changed}
        kept["typed_parts"] = _of_history(progress["typed_parts"])
    fresh = {"carried": carried, "messages": messages, "parts": parts, "changed": changed}
    meter = {"elapsed": 0.0, "usage": {}, "answered": snapshot["meter"]["answered"]}
    return {**snapshot, "step": 0, "progress": kept | fresh, "meter": meter}


def _of_history(parts: Mapping[str, Any]) -> dict[str, Any]:
    return {key: part for key, part in parts.items() if key.startswith("history")}


class Snapshots:
    """``state`` is the state as readable data. A snapshot's ``types`` make that exact."""

    def __init__(
        self,
        setup: RunSetup,
        position: Position,
        mode: Mode,
        announcer: Announcer,
        meter: Meter,
        environment: RunEnvironment,
        components: Components,
        conversation: Conversation,
        memory: RunMemory,
    ) -> None:
        self._setup, self._position, self._mode, self._announcer = setup, position, mode, announcer
        self._meter, self._environment, self._history = meter, environment, components.history
        self._conversation, self._memory = conversation, memory
        self.state: dict[str, Any] = {}
        self.latest: dict[str, Any] | None = None
        self._written: dict[str, Any] | None = None
        is_old = mode.format_version == 1
        self._reader = Reader("state", self._note_unstored, to_old_data if is_old else to_data)
        self._types: dict[str, Any] = {}
        self._changed: list[str] = []
        self._warnings: dict[tuple[str, str], str | None] = {}  # None once it has been given
        self._parts: dict[str, Part] = {}
        for role, component in components.by_role():
            key = f"{role}:{type(component).__qualname__}"
            while key in self._parts:
                key += "+"
            self._parts[key] = Part(component, self._note_unstored)

    def start_from_state(self) -> None:
        self.state, self._types = self._reader.read(attributes_of(self._position.state))

    def read_state(self) -> dict[str, Any]:
        """Bring ``state`` up to date, and return what it was."""
        before, types = self.state, self._types
        self.start_from_state()
        newly_changed = [
            name
            for name in self._reader.renewed
            if name not in self._changed
            and not (
                is_same(self.state[name], before.get(name))
                and self._types.get(name) == types.get(name)
            )
        ]
        self._changed = self._changed + newly_changed if newly_changed else self._changed
        return before

    def take(self, step: int) -> tuple[list[Any], dict[str, Any]]:
        """The changes since the last snapshot written, and a live one for the start of ``step``."""
        at, environment, progress = self._position, self._environment, self._capture()
        written = self._mode.stored_progress() if self._written is None else self._written
        self._written = {**progress, "memory": self._memory.for_the_trace(progress["memory"])}
        changes = diff(written, self._written)
        self._give_warnings()
        self.latest = {"step": step, "progress": progress, "meter": self._meter.read()}
        self.latest |= {"task": at.objective, "results": at.results}
        self.latest |= {"env": environment.saved_env, "files": environment.files}
        return pack_changes(changes, self._mode.journal.refer_to_message), self.latest

    def restore(self, snapshot: Mapping[str, Any]) -> None:
        at, environment, progress = self._position, self._environment, snapshot["progress"]
        self._changed = list(progress["changed"])
        self._restore_state(progress)
        self.start_from_state()
        for key, part in self._parts.items():
            typed = self._attributes(part, progress.get("typed_parts", {}).get(key, {}))
            saved = progress["parts"].get(key, {}) | typed
            is_history = part.component is self._history
            messages = {"messages": list(progress["messages"])} if is_history else {}
            if saved or messages:
                self._restore_part(part.component, part.pristine, saved, messages)
        vars(at.carried).update(clone(progress["carried"]))
        self._conversation.window.learned = clone(progress["window"])
        at.step_id, at.results = snapshot["step"], clone(snapshot.get("results", []))
        at.has_answered, at.critic_action = progress.get("answered", False), progress.get("verdict")
        at.observed = clone(progress.get("observed", {}))
        at.talk = None if at.talk is None else clone(progress.get("talk", []))
        self._meter.restore(snapshot["meter"])
        self._memory.rewind(progress.get("memory"))
        environment.saved_env, environment.files = snapshot.get("env"), snapshot.get("files")
        environment.is_terminal = progress.get("terminal", False)
        if not environment.borrowed:
            environment.episode.go_to(**progress.get("episode", {}))

    def _restore_state(self, progress: Mapping[str, Any]) -> None:
        state, types, mode = self._position.state, progress.get("types"), self._mode
        is_replay = mode.stands_in_for_unstored
        restorer = Restorer(state, "state", is_turn=mode.is_turn, is_replay=is_replay)
        for name, data in progress["state"].items():
            if name == "max_steps":  # the budget now in force decides that
                continue
            if types is None:  # format version 1 has only the type hints to go by
                set_field(state, name, data)
            else:
                setattr(state, name, restorer.value(name, data, types.get(name)))

    def _attributes(self, part: Part, typed: Mapping[str, Any]) -> dict[str, Any]:
        """A component may well make a client on first use, so what it cannot get back stays new."""
        restorer, values = Restorer(part.component, part.name, is_turn=self._mode.is_turn), {}
        for name, (data, overlay) in typed.items():
            try:
                values[name] = restorer.value(name, data, overlay)
            except StateError:
                self._warnings[f"{part.name}.{name}", ""] = (
                    f"{part.name}.{name} could not be restored, and is as it was before the first "
                    "step. To keep it, override snapshot and restore."
                )
        return values

    def _note_unstored(self, place: str, node: Mapping[str, Any]) -> None:
        self._warnings.setdefault(
            (place.partition("[")[0], node["type"]),
            f"{place} holds {node['type']}, which cannot be stored. A fork or a checkpoint gets "
            "the one that is made at the start of a run, or is refused if there is none. Keep "
            "data in a dataclass or a pydantic model, and a lock or a client on the agent.",
        )

    def _give_warnings(self) -> None:
        for key, message in self._warnings.items():
            if message and (self._mode.journal.run_dir or self._setup.settings.checkpoint_store):
                self._warnings[key] = None
                self._announcer.warn(message)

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
        at, episode = self._position, self._environment.episode
        parts: dict[str, Any] = {}
        typed_parts: dict[str, Any] = {}
        messages: list[HistoryMessage] = []
        for key, part in self._parts.items():
            if part.is_stateless:
                continue
            now = snapshot_component(part.component)
            if part.component is self._history:
                messages = now.pop("messages", [])
            plain, typed = part.changes(now)
            parts |= {key: plain} if plain else {}
            typed_parts |= {key: typed} if typed else {}
        rare: dict[str, Any] = {"talk": at.talk} if at.talk else {}
        if episode.last or episode.reward is not None:
            rare["episode"] = {"reward": episode.reward, "last": episode.last}
        return {
            "state": self.state,
            "changed": self._changed,
            "messages": messages,
            "parts": parts,
            "carried": vars(at.carried) | {"notes": list(at.carried.notes)},
            "window": clone(self._conversation.window.learned),
            "memory": self._memory.snapshot(),
            "observed": at.observed,
            "terminal": self._environment.is_terminal,
            "answered": at.has_answered,
            "verdict": at.critic_action,
            "types": self._types,
            "typed_parts": typed_parts,
        } | rare
