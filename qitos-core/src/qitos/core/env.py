"""The world that an agent acts in."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from qitos.core.action import Action
from qitos.core.effects import current_scope

if TYPE_CHECKING:
    from qitos.core.task import Task


@dataclass
class EnvSpec:
    """An env by plugin name, with its options.

    A run warns if its env lacks a group of ops in ``capabilities``, or if it has no tool of a name
    in ``required_tools``. ``metadata`` is yours, and is only recorded.
    """

    type: str
    config: dict[str, Any] = field(default_factory=dict)
    capabilities: list[str] = field(default_factory=list)
    required_tools: list[str] = field(default_factory=list)
    metadata: dict[str, Any] = field(default_factory=dict)


@dataclass
class EnvObservation:
    """What an env shows. The agent sees ``data``. ``metadata`` is for the trace alone."""

    data: dict[str, Any] = field(default_factory=dict)
    metadata: dict[str, Any] = field(default_factory=dict)


@dataclass
class EnvStepResult:
    """The outcome of an action. ``done`` ends the run, and ``reward`` adds to its reward.

    The model reads all of it, or only ``text`` if that is given and there is no ``error``.
    """

    observation: EnvObservation = field(default_factory=EnvObservation)
    done: bool = False
    reward: float | None = None
    info: dict[str, Any] = field(default_factory=dict)
    error: str | None = None
    text: str | None = None


class Env:
    """The world that an agent acts in: it offers *ops* to tools, and may have actions of its own.

    A constructor must not start or check anything, because a rerun builds the env and never uses
    it. Start in ``reset``, raise ``EnvError`` there for a missing program, and undo it all in
    ``close``, which may be called twice and may be followed by another ``reset``.
    """

    workspace_root: str | None = None
    """The folder on this machine that holds the env's files, if there is one."""
    lost_on_resume: str | None = None
    """What a resumed agent is told, if part of this env dies with the process."""
    isolated: bool | None = None
    """Whether all that is done in this env stays in it, so that a fork may do it again.

    With None, an env that declares its actions counts as isolated, and any other is repeated only
    on request.
    """

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        if cls.step is not Env.step and not hasattr(cls.step, "_tells_the_run"):
            cls.step = _telling_the_run(cls.step)  # type: ignore[method-assign]

    def reset(
        self, task: Task | None = None, workspace: str | None = None, **kwargs: Any
    ) -> EnvObservation:
        """Start, or start afresh. ``workspace``, when given, replaces ``workspace_root``."""
        if workspace is not None:
            self.workspace_root = workspace
        return self.observe()

    def observe(self, state: Any = None) -> EnvObservation:
        return EnvObservation()

    def declare_actions(self) -> Iterable[Any]:
        """The actions that the model is shown as tools. It is asked once, after ``reset``.

        Each is a ``ToolSpec``, whose calls go to ``step``, or a typed function or method that
        returns an ``EnvStepResult``.
        """
        return ()

    def step(self, action: Action, state: Any = None) -> EnvStepResult:
        """Take a declared action. With none declared, it gets each call that names no tool."""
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


def _telling_the_run(step: Callable[..., EnvStepResult]) -> Callable[..., EnvStepResult]:
    """A step counts whoever takes it, so a tool that forwards to it keeps its ``done``."""

    @functools.wraps(step)
    def told(env: Env, *arguments: Any, **keywords: Any) -> EnvStepResult:
        outcome = step(env, *arguments, **keywords)
        is_outermost = type(env).step is told  # and not reached through super()
        if is_outermost and (scope := current_scope()) and scope.leaf:
            scope.leaf.env_steps.append((env, outcome))
        return outcome

    vars(told)["_tells_the_run"] = True
    return told
