"""Trying actions and taking them back."""

from __future__ import annotations

import os
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any
from weakref import WeakKeyDictionary, ref

from qitos.core._snapshot import clone
from qitos.core.action import Action
from qitos.core.data import to_data
from qitos.core.decision import Decision
from qitos.core.effects import Effect
from qitos.core.errors import ConfigError, EnvError
from qitos.core.tool_registry import RegisteredTool
from qitos.engine._journal.gate import active_scope
from qitos.engine._prompt.proposals import Turn, propose
from qitos.engine._run.run import Run, active_run
from qitos.engine._tools.environment import RunEnvironment
from qitos.engine._tools.episode import EnvAction


@dataclass
class SavePoint:
    """A place that ``Explorer.go_to`` can bring the env and the workspace back to.

    It is data, so keep it in the state. An env with no snapshot is reset, takes ``actions`` again,
    and must then show ``seen``. For one with a snapshot, ``seen`` is the reward earned so far.
    """

    files: str | None = None
    env: Any = None
    actions: list[dict[str, Any]] = field(default_factory=list)
    seen: Any = None


_explorers: WeakKeyDictionary[Run, Explorer] = WeakKeyDictionary()


def explorer() -> Explorer:
    """The ``Explorer`` of the run in progress. Call it in ``decide``, or in a critic."""
    if (run := active_run()) is None:
        raise ConfigError("explorer() works only in a run.")
    return _explorers.setdefault(run, Explorer(run))


class Explorer:
    """Lets an agent try actions and take them back, as a tree search must.

    All that it does is recorded, so such a run can be rerun, resumed and forked.
    """

    def __init__(self, run: Run) -> None:
        self._owner = ref(run)
        self._has_gone_back = False  # in this process, and not just in the record

    @property
    def can_act(self) -> bool:
        """Whether there is a tool to call, or an env to act in."""
        return bool(self._world.specs) or self._world.is_observable

    @property
    def is_terminal(self) -> bool:
        """Whether the env ended the episode at the last ``act``."""
        return self._world.is_terminal

    def propose(
        self,
        system: str | None,
        messages: str | Sequence[Turn],
        options: Sequence[Mapping[str, Any]] = ({},),
    ) -> list[Decision[Any]]:
        """Ask the run's model for a next decision, once for each entry of ``options``, at once.

        The request has the run's tools and protocol, but none of its history. A message is the
        user's text, a ``TriedStep``, or a dict with ``role`` and ``content``. ``options`` go to
        the model, as ``{"seed": 1}`` does. A reply that cannot be read gives ``wait``.
        """
        turns = [messages] if isinstance(messages, str) else messages
        return propose(self._run, self._run.conversation, system, turns, options)

    def act(self, actions: Sequence[Action]) -> list[Any]:
        """Carry out ``actions`` in order, observe the env, and give each one's result."""
        results = [self._run.tool_runner.carry_out_here(Action.of(action)) for action in actions]
        self._world.observe()
        return results

    # Whatever depends on the env is found inside an effect, because a rerun has no env.

    def obstacles(self, undoable: Collection[str] = ()) -> list[str]:
        """What ``go_to`` could not undo. The tools named ``undoable`` are taken on trust."""

        def find() -> list[str]:
            entries = [e for e in self._world.tools if not self._can_undo(e, undoable)]
            return [f'the tool "{entry.spec.name}"' for entry in entries] + self._env_obstacles()

        return list(self._perform("check_undo", find, sorted(undoable)))

    def save(self) -> SavePoint:
        """The point at which the run stands, before it has tried anything."""
        return SavePoint(**self._perform("save", lambda: self._take([])))

    def save_after(self, origin: SavePoint, actions: Sequence[Action]) -> SavePoint | None:
        """The point that ``actions`` have led to since ``go_to(origin)``.

        None if the run was resumed in between, since the env may then have missed some of it.
        Go to ``origin`` and take them again.
        """

        def take() -> SavePoint | None:
            if not self._has_gone_back and (self._keeps_files or self._is_stateful):
                return None
            steps = [action.to_dict() for action in actions if self._is_envs(action)]
            return self._take([*origin.actions, *steps])

        taken = self._perform("save", take)
        return SavePoint(**taken) if taken else None

    def go_to(self, point: SavePoint, restart: bool = False) -> None:
        """Bring the env and the files back to ``point``.

        ``restart`` also resets an env that takes no actions, such as a container.
        """

        def go() -> float | None:
            reward = self._restore_env(point, restart)
            if point.files and (workspace := self._world.workspace):
                self._world.snapshots.store.restore(point.files, workspace)
            self._has_gone_back = True
            return reward

        self._world.episode.go_to(self._perform("restore", go))
        self._run.position.may_have_changed_files = True
        self._world.is_terminal = False

    @property
    def _world(self) -> RunEnvironment:
        return self._run.environment

    @property
    def _run(self) -> Run:
        run = self._owner()
        assert run is not None
        return run

    @property
    def _keeps_files(self) -> bool:
        world = self._world
        may_write = world.has_actions or not all(spec.read_only for spec in world.specs)
        return bool(world.workspace) and may_write

    @property
    def _is_stateful(self) -> bool:
        return self._world.has_actions or self._env_snapshot() is not None

    def _perform(self, name: str, work: Any, request: Any = None) -> Any:
        return self._run.perform(Effect("env", name, work, request, repeatable=True))

    def _env_snapshot(self) -> Any:
        take = getattr(self._world.env, "snapshot", None)
        return to_data(take()) if take else None

    def _take(self, actions: list[dict[str, Any]]) -> SavePoint:
        world = self._world
        point = SavePoint(env=self._env_snapshot())
        if self._keeps_files and world.workspace:
            point.files = world.snapshots.store.save(world.workspace)
        if point.env is None and world.has_actions:
            point.actions, point.seen = actions, self._look()
        elif point.env is not None:
            point.seen = world.episode.reward
        return point

    def _look(self) -> Any:
        env = self._world.env
        return env and to_data(env.observe(self._run.position.state).data)

    def _restore_env(self, point: SavePoint, restart: bool) -> float | None:
        """Returns the reward that had been earned at ``point``."""
        world, env = self._world, self._world.env
        if env is not None and point.env is not None:
            env.restore(clone(point.env))  # the env may keep its lists, and change them
            return None if point.seen is None else float(point.seen)
        if env is None or world.borrowed or not (restart or world.has_actions):
            return world.episode.reward
        env.reset(task=world.task, workspace=world.workspace)
        for action in point.actions:
            self._take_again(Action.from_dict(action))
        if not restart and self._look() != point.seen:
            raise EnvError(
                f"The env {type(env).__name__} did not come to the same place when its "
                "actions were taken again. Seed it, or give it snapshot() and restore()."
            )
        leaf = active_scope().leaf
        steps = world.episode.steps_in(leaf, env) if leaf else []
        rewards = [step["reward"] for step in steps if step["reward"] is not None]
        return float(sum(rewards)) if rewards else None

    def _is_envs(self, action: Action) -> bool:
        tool = self._world.tools.get(action.name)
        return isinstance(tool, EnvAction) if tool else self._world.takes_any_action

    def _take_again(self, action: Action) -> None:
        try:
            if (tool := self._world.tools.get(action.name)) is None:
                self._world.step(action)
            else:
                tool.invoke(action.args, {})
        except EnvError:
            raise
        except Exception:  # as it may have the first time. Where it has led is checked next.
            return

    def _can_undo(self, entry: RegisteredTool, undoable: Collection[str]) -> bool:
        spec, world = entry.spec, self._world
        if spec.read_only or spec.name in undoable or isinstance(entry.tool, EnvAction):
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
        world = self._world
        is_replayed = world.has_actions and self._env_snapshot() is None
        if is_replayed and (world.borrowed or getattr(world.env, "lost_on_resume", None)):
            return [f"the actions of the env {type(world.env).__name__}"]
        return []
