"""A task with its resources and budget, and how it ended."""

from __future__ import annotations

import dataclasses
import logging
import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from qitos.core._images import load_image
from qitos.core._revive import revive
from qitos.core.data import to_data
from qitos.core.env import EnvSpec
from qitos.core.errors import ConfigError
from qitos.core.message import split_images

log = logging.getLogger("qitos")


@dataclass
class TaskBudget:
    """Limits for one task. Each limit that is set overrides the engine's for this task."""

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
    metadata: dict[str, Any] = field(default_factory=dict)

    def locate(self, workspace: str | None) -> str | None:
        """Where the resource is on this machine, if it has a path and is there."""
        path = self.path and os.path.join(workspace or ".", os.path.expanduser(self.path))
        return path if path and os.path.exists(path) else None


@dataclass
class Task:
    """What an agent is asked to do, with its inputs, resources, env and budget.

    Each of ``images`` is a path, a URL, bytes or an image part. They are read at once.
    """

    id: str
    objective: str
    inputs: dict[str, Any] = field(default_factory=dict)
    resources: list[TaskResource] = field(default_factory=list)
    env_spec: EnvSpec | None = None
    constraints: dict[str, Any] = field(default_factory=dict)
    success_criteria: list[str] = field(default_factory=list)
    budget: TaskBudget = field(default_factory=TaskBudget)
    metadata: dict[str, Any] = field(default_factory=dict)
    images: list[Any] = field(default_factory=list)

    def __post_init__(self) -> None:
        given = self.images if isinstance(self.images, list | tuple) else [self.images]
        self.images = [load_image(image) for image in given]

    def details(self) -> dict[str, Any]:
        """What a model is told beside the objective, by label, with a placeholder for an image."""
        return {label: split_images(value, []) for label, value in self._details().items()}

    def image_parts(self) -> list[dict[str, Any]]:
        """What a model is shown: ``images``, and then the image parts among the details."""
        parts = [load_image(image) for image in self.images]
        split_images(self._details(), parts)
        return parts

    def showing_resources(self, workspace: str | None) -> Task:
        """The task with its resources of the kind ``image`` among its ``images``."""
        images = list(self.images)
        for resource in self.resources:
            if resource.kind == "image" and (source := resource.locate(workspace) or resource.uri):
                try:
                    images.append(load_image(source))
                except ConfigError as error:  # a tool may still read it
                    log.warning("A resource is not shown to the model. %s", error)
        return dataclasses.replace(self, images=images) if images != self.images else self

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

    def _details(self) -> dict[str, Any]:
        labels = ("Inputs", "Constraints", "Success criteria")
        values = (self.inputs, self.constraints, self.success_criteria)
        return {label: to_data(value) for label, value in zip(labels, values, strict=True) if value}

    def _blank(self, name: str) -> bool:
        return not str(getattr(self, name) or "").strip()


def objective_of(task: str | Task) -> str:
    return task.objective if isinstance(task, Task) else task


@dataclass
class TaskResult:
    """How a task ended.

    ``success`` says that the run ended with an answer, not that the answer is right.
    """

    task_id: str
    success: bool
    stop_reason: str | None
    final_result: Any
    metrics: dict[str, Any] = field(default_factory=dict)
