"""Which env a run works in."""

from __future__ import annotations

import dataclasses
import logging
import os
from typing import Any

from qitos.core.env import Env, EnvSpec
from qitos.core.task import Task
from qitos.engine._parts import Settings
from qitos.plugins import create
from qitos.plugins._factory import is_spec, split_spec
from qitos.plugins._registry import normalize_name

log = logging.getLogger("qitos")


def choose_env(task: Task, settings: Settings) -> tuple[Env | None, str | None]:
    """A run's env and workspace. An env's own root, if it has chosen one, wins."""
    spec = _with_own_env(task, settings.env)
    if spec is None and settings.workspace:
        spec = "host"
    env = create("env", spec, workspace_root=settings.workspace)
    root = getattr(env, "workspace_root", None)
    is_other = root is not None and root != settings.workspace
    has_own = is_other and os.path.realpath(str(root)) != os.path.realpath(".")
    return env, None if has_own else settings.workspace


def with_env_spec(task: Task, settings: Settings) -> Task:
    """``task``, naming the host env if that is what a workspace alone has given it."""
    if task.env_spec or settings.env is not None or not settings.workspace:
        return task
    host = EnvSpec("host", {"workspace_root": settings.workspace})
    return dataclasses.replace(task, env_spec=host)


def _with_own_env(task: Task, given: Any) -> Any:
    """The task's env, under the options that the run gives for that kind. Another replaces it."""
    if (own := task.env_spec) is None or not (given is None or is_spec(given)):
        return given
    name, options = split_spec("env", given or own.type)
    if normalize_name(name) == normalize_name(own.type):
        return {"use": name, **own.config, **options}
    if "inside" in options:
        return {"use": name, **options, "inside": _with_own_env(task, options["inside"])}
    log.warning('The env "%s" replaces the task\'s own env, "%s".', name, own.type)
    return given
