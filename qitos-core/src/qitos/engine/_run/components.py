"""A run's own copy of a component, and what the run has changed in it."""

from __future__ import annotations

import copy
from collections import deque
from collections.abc import Callable, Mapping
from typing import Any

from qitos.core._codec.reading import Reader
from qitos.core._snapshot import Snapshotting, is_plain
from qitos.core.history import History
from qitos.core.model import Model, as_model
from qitos.engine._drafts import private_copy
from qitos.tracing._delta import is_same


def snapshot_component(component: Any) -> dict[str, Any]:
    return dict(_snapshot_method(component)(component))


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


class Part:
    """One of a run's components. ``pristine`` is its snapshot before the first step.

    Entries of plain data are stored as they are, and the others as the state's fields are. Those
    include every attribute of a component that does not choose its snapshot itself.
    """

    def __init__(self, component: Any, on_unstored: Callable[[str, dict[str, Any]], None]) -> None:
        self.component, self.name = component, type(component).__name__
        self.pristine = snapshot_component(component)
        self._keeps_all = _snapshot_method(component) in (Snapshotting.snapshot, History.snapshot)
        self._on_unstored, self._is_history = on_unstored, isinstance(component, History)
        self._unstored: list[tuple[str, dict[str, Any]]] = []
        self._reader = Reader(self.name, lambda *found: self._unstored.append(found))
        self._first = self._read(self.pristine)

    @property
    def is_stateless(self) -> bool:
        return self._keeps_all and not (self.pristine or getattr(self.component, "__dict__", None))

    def changes(self, now: dict[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
        """The changed entries of the snapshot ``now``: plain ones, and ``[data, overlay]``."""
        self._unstored.clear()
        if not (others := self._read(now)) and is_same(now, self.pristine):
            return {}, {}
        typed = {k: v for k, v in others.items() if not is_same(v, self._first.get(k))}
        for place, node in self._unstored:
            if place[len(self.name) + 1 :].partition("[")[0].partition(".")[0] in typed:
                self._on_unstored(place, node)
        plain = {k: v for k, v in now.items() if k not in others}
        return {k: v for k, v in plain.items() if not is_same(v, self.pristine.get(k, ...))}, typed

    def _read(self, snapshot: dict[str, Any]) -> dict[str, Any]:
        attributes = getattr(self.component, "__dict__", {}) if self._keeps_all else {}
        if not snapshot and self._is_history and attributes.keys() <= {"messages"}:
            return {}  # the usual case, at every step
        others = {k: v for k, v in attributes.items() if k not in snapshot and not callable(v)}
        others |= {k: v for k, v in snapshot.items() if type(v) is set or not is_plain(v)}
        if self._is_history:  # whose messages are stored apart
            others.pop("messages", None)
        if not others:
            return {}
        data, overlays = self._reader.read(others)
        return {name: [data[name], overlays.get(name)] for name in data}


def _snapshot_method(component: Any) -> Any:
    return getattr(type(component), "snapshot", Snapshotting.snapshot)
