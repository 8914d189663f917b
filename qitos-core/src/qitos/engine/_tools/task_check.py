"""Checks that a task can start, and puts its resources in the workspace."""

from __future__ import annotations

import os
import shutil
from pathlib import Path

from qitos.core.errors import QitosRuntimeError
from qitos.core.task import Task


class InvalidTask(QitosRuntimeError):
    """The task cannot start."""


def prepare_task(task: Task, workspace: str | None, keeps_files: bool) -> None:
    """With ``keeps_files``, a resource that is already in its place is left as it is."""
    if problems := task.problems(workspace):
        raise InvalidTask(" ".join(problems))
    for resource in task.resources:
        if resource.mount_to and (source := resource.locate(workspace)):
            target = _place_of(resource.mount_to, workspace)
            if not (target.exists() and (keeps_files or target.samefile(source))):
                _copy(source, target)


def _place_of(mount_to: str, workspace: str | None) -> Path:
    target = Path(os.path.realpath(Path(workspace or ".", mount_to)))
    if not workspace or not target.is_relative_to(workspace):
        raise InvalidTask(f'mount_to "{mount_to}" must be a place inside the run\'s workspace.')
    return target


def _copy(source: str, target: Path) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    if os.path.isdir(source):
        shutil.copytree(source, target, symlinks=True, dirs_exist_ok=True)
    else:
        shutil.copy(source, target)
