"""The world that an agent acts in."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from qitos.core.action import Action

if TYPE_CHECKING:
    from qitos.core.task import Task


@dataclass
class EnvSpec:
    """An env by plugin name, with its options."""

    type: str
    config: dict[str, Any] = field(default_factory=dict)


@dataclass
class EnvObservation:
    """The agent sees ``data``. ``metadata`` is for the trace alone."""

    data: dict[str, Any] = field(default_factory=dict)
    metadata: dict[str, Any] = field(default_factory=dict)


@dataclass
class EnvStepResult:
    observation: EnvObservation = field(default_factory=EnvObservation)
    done: bool = False
    reward: float | None = None
    info: dict[str, Any] = field(default_factory=dict)
    error: str | None = None


class Env:
    """An env offers groups of *ops* to tools, and may take actions of its own.

    A constructor must not start or check anything, because a rerun builds the env and never uses
    it. Start in ``reset``, raise ``EnvError`` there for a missing program, and undo it all in
    ``close``, which may be called twice and may be followed by another ``reset``.
    """

    workspace_root: str | None = None
    """The folder on this machine that holds the env's files, if there is one."""
    lost_on_resume: str | None = None
    """What a resumed agent is told, if part of this env dies with the process."""

    def reset(
        self, task: Task | None = None, workspace: str | None = None, **kwargs: Any
    ) -> EnvObservation:
        """Start, or start afresh. ``workspace``, when given, replaces ``workspace_root``."""
        if workspace is not None:
            self.workspace_root = workspace
        return self.observe()

    def observe(self, state: Any = None) -> EnvObservation:
        return EnvObservation()

    def step(self, action: Action, state: Any = None) -> EnvStepResult:
        """Take an action that no tool has the name of."""
        return EnvStepResult(error=f'This environment has no action "{action.name}".')

    def is_terminal(self, state: Any = None, last_result: EnvStepResult | None = None) -> bool:
        return last_result is not None and last_result.done

    def get_ops(self, group: str) -> Any:
        """The ops of ``group``, such as ``file`` or ``process``, or None."""
        return None

    def has_ops(self, group: str) -> bool:
        return self.get_ops(group) is not None

    def snapshot(self) -> Any:
        """JSON data from which ``restore`` can rebuild the live state, or None if it cannot."""
        return None

    def restore(self, snapshot: Any) -> None:
        raise NotImplementedError(f"{type(self).__name__} cannot be restored.")

    def close(self) -> None:
        """Release every process, container and socket."""
