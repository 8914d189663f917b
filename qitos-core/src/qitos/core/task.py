"""A task with its resources and budget, and how it ended."""

from __future__ import annotations

import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from qitos.core._revive import revive
from qitos.core.data import to_data
from qitos.core.env import EnvSpec


@dataclass
class TaskBudget:
    """Each limit that is set overrides the engine's for this task."""

    max_steps: int | None = None
    max_runtime_seconds: float | None = None
    max_tokens: int | None = None
    max_cost: float | None = None


@dataclass
class TaskResource:
    """Something the task needs. A relative ``path`` is looked up in the workspace.

    With ``mount_to``, the file or folder is copied to that place in the workspace first.
    """

    kind: str
    path: str | None = None
    uri: str | None = None
    mount_to: str | None = None
    required: bool = True
    description: str = ""

    def locate(self, workspace: str | None) -> str | None:
        """Where the resource is on this machine, if it has a path and is there."""
        path = self.path and os.path.join(workspace or ".", os.path.expanduser(self.path))
        return path if path and os.path.exists(path) else None


@dataclass
class Task:
    id: str
    objective: str
    inputs: dict[str, Any] = field(default_factory=dict)
    resources: list[TaskResource] = field(default_factory=list)
    env_spec: EnvSpec | None = None
    constraints: dict[str, Any] = field(default_factory=dict)
    success_criteria: list[str] = field(default_factory=list)
    budget: TaskBudget = field(default_factory=TaskBudget)
    metadata: dict[str, Any] = field(default_factory=dict)

    def problems(self, workspace: str | None = None) -> list[str]:
        """Why the task cannot start, a sentence each. Empty for a good task."""
        found = [f"The task has no {name}." for name in ("id", "objective") if self._blank(name)]
        for name, limit in vars(self.budget).items():
            if limit is not None and not limit > 0:
                found.append(f"The task's budget.{name} must be positive, not {limit!r}.")
        for index, resource in enumerate(self.resources):
            if not resource.path and not resource.uri:
                found.append(f"The task's resources[{index}] has neither a path nor a uri.")
            elif resource.path and resource.required and not resource.locate(workspace):
                found.append(f'The required resource "{resource.path}" does not exist.')
        return found

    def validate(self, workspace: str | None = None) -> None:
        """Raise ``ValueError`` with all of the task's problems."""
        if problems := self.problems(workspace):
            raise ValueError(" ".join(problems))

    def to_dict(self) -> dict[str, Any]:
        return dict(to_data(self))

    @classmethod
    def from_dict(cls, payload: Mapping[str, Any]) -> Task:
        """A task from ``to_dict``'s form. A warning names whatever it drops or changes."""
        from qitos.core._losses import warn_of_losses

        task: Task = revive(cls, dict(payload))
        warn_of_losses(task, payload)
        return task

    def _blank(self, name: str) -> bool:
        return not str(getattr(self, name) or "").strip()


def objective_of(task: str | Task) -> str:
    return task.objective if isinstance(task, Task) else task


@dataclass
class TaskResult:
    """``success`` says that the run ended with an answer, not that the answer is right."""

    task_id: str
    success: bool
    stop_reason: str | None
    final_result: Any
    metrics: dict[str, Any] = field(default_factory=dict)
