"""An env that the trial owns, so that it is set up before the run and still there after it."""

from __future__ import annotations

import shutil
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

from qitos.bench._contracts import Job
from qitos.bench._execution import workspace
from qitos.bench._scorers.command import copy_workspace
from qitos.sdk import Env, EnvError, EnvObservation, create, ending_commands


class LiveEnv:
    """Built at once, and running from the start of a ``with`` block to its end."""

    def __init__(self, job: Job) -> None:
        self._job = job
        with job.config.at("env"):
            self.env: Env = create("env", job.env or "host", workspace_root=str(job.workspace))
        self._first = EnvObservation()
        self._close = ExitStack()
        self.was_used = False

    @property
    def is_restorable(self) -> bool:
        """Whether a resumed run gets all of this env back from its record."""
        has_snapshots = type(self.env).restore is not Env.restore
        return has_snapshots and not (self.env.lost_on_resume or self._job.sample.setup)

    def __enter__(self) -> Env:
        with ExitStack() as stack:
            stack.callback(workspace.put_back, self._job)
            stack.enter_context(ending_commands())
            stack.callback(self.env.close)
            self._mount_resources()
            self._first = self._start()
            self._close = stack.pop_all()
        return self.env

    def __exit__(self, *exception: object) -> None:
        self._close.close()

    @contextmanager
    def lent(self) -> Iterator[Env]:
        """For a run, which finds it started and cannot close it.

        It is the env itself and no wrapper, since tools and the trace know an env by its class.
        """
        env = self.env

        def reset(*arguments: Any, **options: Any) -> EnvObservation:
            if not self.was_used:
                self.was_used = True
                return self._first
            give_back()  # a search is going back to the start
            try:
                return self._start()
            finally:
                lend()

        def lend() -> None:
            vars(env).update(reset=reset, close=lambda: None)

        def give_back() -> None:
            del vars(env)["reset"], vars(env)["close"]

        self.was_used = False
        lend()
        try:
            yield env
        finally:
            give_back()

    def _start(self) -> EnvObservation:
        env, sample = self.env, self._job.sample
        root = getattr(env, "workspace_root", None) or str(self._job.workspace)
        first = env.reset(task=sample.task, workspace=root)
        for number, step in enumerate(sample.setup, 1):
            if failure := step.failure(step.run(env)):
                raise EnvError(f"The task's set-up step {number} {failure}")
        return first

    def _mount_resources(self) -> None:
        """The run does this too, but after the env may have taken its copy of the workspace."""
        root = self._job.workspace.resolve()
        for resource in self._job.sample.task.resources:
            source, target = (
                resource.locate(str(root)),
                (root / (resource.mount_to or "")).resolve(),
            )
            if source and target.is_relative_to(root) and not target.exists():
                target.parent.mkdir(parents=True, exist_ok=True)
                (copy_workspace if Path(source).is_dir() else shutil.copy)(source, target)
