"""Saving a run's env and workspace, and going back to them. Both are effects."""

from __future__ import annotations

import os
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any
from weakref import WeakKeyDictionary, ref

from qitos.core.action import Action
from qitos.core.data import to_data
from qitos.core.effects import Effect
from qitos.core.errors import EnvError
from qitos.core.tool_registry import RegisteredTool
from qitos.engine._run.run import Run


@dataclass
class SavePoint:
    """An env with no snapshot is reset, takes ``actions`` again, and must then show ``seen``."""

    files: str | None = None
    env: Any = None
    actions: list[dict[str, Any]] = field(default_factory=list)
    seen: Any = None


_rewinders: WeakKeyDictionary[Run, Rewinder] = WeakKeyDictionary()


def rewinder_of(run: Run) -> Rewinder:
    return _rewinders.setdefault(run, Rewinder(run))


class Rewinder:
    """Whatever depends on the env is found inside an effect, because a rerun has no env."""

    def __init__(self, run: Run) -> None:
        self._owner = ref(run)
        self._has_gone_back = False  # in this process, and not just in the record

    def obstacles(self, undoable: Collection[str] = ()) -> list[str]:
        """What ``go_to`` could not undo. The tools named ``undoable`` are taken on trust."""

        def find() -> list[str]:
            entries = [e for e in self._run.world.tools if not self._can_undo(e, undoable)]
            return [f'the tool "{entry.spec.name}"' for entry in entries] + self._env_obstacles()

        return list(self._perform("check_undo", find, sorted(undoable)))

    def save(self) -> SavePoint:
        """The point from which everything starts."""
        return SavePoint(**self._perform("save", lambda: self._take([])))

    def save_after(self, origin: SavePoint, actions: Sequence[Action]) -> SavePoint | None:
        """The point that ``actions`` have led to since ``go_to(origin)``.

        None if the run was resumed in between, since the env may then have missed some of it.
        Go to ``origin`` and take them again.
        """

        def take() -> SavePoint | None:
            world = self._run.world
            if not self._has_gone_back and (self._keeps_files or self._is_stateful):
                return None
            steps = [action.to_dict() for action in actions if action.name not in world.tools]
            return self._take([*origin.actions, *steps])

        taken = self._perform("save", take)
        return SavePoint(**taken) if taken else None

    def go_to(self, point: SavePoint, restart: bool = False) -> None:
        """``restart`` also resets an env that takes no actions, such as a container."""

        def go() -> None:
            self._restore_env(point, restart)
            if point.files and (workspace := self._run.world.workspace):
                self._run.world.snapshots.store.restore(point.files, workspace)
            self._has_gone_back = True

        self._perform("restore", go)
        self._run.may_have_changed_files = True
        self._run.world.is_terminal = False

    @property
    def _run(self) -> Run:
        run = self._owner()
        assert run is not None
        return run

    @property
    def _keeps_files(self) -> bool:
        world = self._run.world
        may_write = world.takes_actions or not all(spec.read_only for spec in world.specs)
        return bool(world.workspace) and may_write

    @property
    def _is_stateful(self) -> bool:
        return self._run.world.takes_actions or self._env_snapshot() is not None

    def _perform(self, name: str, work: Any, request: Any = None) -> Any:
        return self._run.perform(Effect("env", name, work, request, repeatable=True))

    def _env_snapshot(self) -> Any:
        take = getattr(self._run.world.env, "snapshot", None)
        return to_data(take()) if take else None

    def _take(self, actions: list[dict[str, Any]]) -> SavePoint:
        world = self._run.world
        point = SavePoint(env=self._env_snapshot())
        if self._keeps_files and world.workspace:
            point.files = world.snapshots.store.save(world.workspace)
        if point.env is None and world.takes_actions:
            point.actions, point.seen = actions, self._look()
        return point

    def _look(self) -> Any:
        env = self._run.world.env
        return env and to_data(env.observe(self._run.state).data)

    def _restore_env(self, point: SavePoint, restart: bool) -> None:
        world = self._run.world
        if world.env is not None and point.env is not None:
            world.env.restore(point.env)
        elif world.env is not None and (restart or world.takes_actions) and not world.borrowed:
            world.env.reset(task=self._run.task, workspace=world.workspace)
            for action in point.actions:
                world.step(Action.from_dict(action))
            if not restart and self._look() != point.seen:
                raise EnvError(
                    f"The env {type(world.env).__name__} did not come to the same place when its "
                    "actions were taken again. Seed it, or give it snapshot() and restore()."
                )
        world.last_step = None

    def _can_undo(self, entry: RegisteredTool, undoable: Collection[str]) -> bool:
        spec, world = entry.spec, self._run.world
        if spec.read_only or spec.name in undoable:
            return True
        if not spec.required_ops or spec.permissions.network or spec.permissions.command:
            return False
        groups = set(spec.required_ops)
        if "process" in groups or (groups != {"file"} and self._env_snapshot() is None):
            return False
        root = os.path.realpath(entry.workspace_root or ".")
        is_saved = world.workspace and (world.env or Path(root).is_relative_to(world.workspace))
        return "file" not in groups or bool(is_saved)

    def _env_obstacles(self) -> list[str]:
        """An env with live processes cannot be replayed, nor one that a parent has already used."""
        world = self._run.world
        is_replayed = world.takes_actions and self._env_snapshot() is None
        if is_replayed and (world.borrowed or getattr(world.env, "lost_on_resume", None)):
            return [f"the actions of the env {type(world.env).__name__}"]
        return []
