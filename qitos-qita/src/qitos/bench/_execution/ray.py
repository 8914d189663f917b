"""The ``ray`` executor. A trial's files travel with it, so the machines share no disk."""

from __future__ import annotations

import dataclasses
import io
import os
import tarfile
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from qitos.bench._analysis.rows import Row
from qitos.bench._contracts import Executor, Job, Worker, WorkerLost
from qitos.bench._execution.trial import LocalWorker, mute_failed_runs
from qitos.bench._execution.workspace import remove_files
from qitos.sdk import ConfigError, EnvError


class RayExecutor(Executor):
    """An actor for each worker, spread over a running Ray cluster. It never starts one.

    Args:
        address: The cluster's address. By default, RAY_ADDRESS or the one on this machine.
        num_cpus: What each worker reserves. Ray spreads only workers that reserve some.
        pass_env: Names of variables to send to the workers, such as a model's key.
        runtime_env: Ray's runtime environment, such as working_dir for your own modules.
    """

    def __init__(
        self,
        address: str = "auto",
        num_cpus: float = 0.05,
        pass_env: Sequence[str] = (),
        runtime_env: Mapping[str, Any] | None = None,
    ) -> None:
        if address.strip() in ("", "local"):
            raise ValueError("address must be that of a running cluster. Start one with: ray start")
        if not num_cpus > 0:
            raise ValueError(f"num_cpus must be positive, not {num_cpus}.")
        if unset := [name for name in pass_env if name not in os.environ]:
            raise ValueError(f"pass_env names {unset[0]}, which is not set.")
        self.address, self.num_cpus, self.pass_env = address, num_cpus, tuple(pass_env)
        self.runtime_env = dict(runtime_env or {})
        self._owns_connection = False

    def start(self) -> None:
        if not hasattr(tarfile, "data_filter"):
            raise EnvError(
                "The ray executor needs Python 3.11.4 or newer, to unpack a trial's files safely."
            )
        os.environ.setdefault("RAY_USAGE_STATS_ENABLED", "0")
        import ray

        if ray.is_initialized():
            return
        if self.address == "auto" and os.environ.get("RAY_ADDRESS") == "local":
            raise ConfigError("RAY_ADDRESS must be that of a running cluster.")
        try:
            ray.init(self.address, runtime_env=self.runtime_env or None, logging_level="WARNING")
        except ConnectionError as error:
            raise EnvError(f'No Ray cluster answers at "{self.address}": {error}') from error
        self._owns_connection = True

    def worker(self) -> Worker:
        import ray

        # The second thread takes the call that cancels. Retries are the caller's, not Ray's.
        actor = ray.remote(
            num_cpus=self.num_cpus, scheduling_strategy="SPREAD", max_concurrency=2, max_restarts=0
        )(_TrialActor)
        return _RayWorker(actor.remote({name: os.environ[name] for name in self.pass_env}))

    def close(self) -> None:
        if self._owns_connection:
            import ray

            ray.shutdown()
            self._owns_connection = False


class _RayWorker(Worker):
    def __init__(self, actor: Any) -> None:
        self._actor = actor

    def run(self, job: Job) -> Row | None:
        import ray

        row: Row | None
        try:
            row, files = ray.get(self._actor.run.remote(job, _pack(job)))
        except ray.exceptions.RayError as error:
            raise WorkerLost(f"The Ray worker was lost: {error}") from error
        _unpack(files, job)
        return row

    def cancel(self) -> None:
        self._actor.cancel.remote()

    def close(self) -> None:
        import ray

        if ray.is_initialized():  # or else Ray would start a cluster in order to obey
            ray.kill(self._actor)


class _TrialActor:
    def __init__(self, variables: Mapping[str, str]) -> None:
        os.environ.update(variables)
        mute_failed_runs()
        self._worker = LocalWorker()

    def run(self, job: Job, files: bytes) -> tuple[Row | None, bytes]:
        with tempfile.TemporaryDirectory(prefix="qitos-trial-", ignore_cleanup_errors=True) as here:
            job = dataclasses.replace(job, folder=Path(here))
            _unpack(files, job)
            return self._worker.run(job), _pack(job)

    def cancel(self) -> None:
        self._worker.cancel()


def _pack(job: Job) -> bytes:
    """The trial's trace and workspace, as far as they exist."""
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w:gz", compresslevel=1) as archive:
        for folder in filter(Path.exists, (job.run_dir, job.workspace)):
            name = folder.relative_to(job.folder)
            archive.add(folder, name, filter=lambda member: None if member.isdev() else member)
    return buffer.getvalue()


def _unpack(files: bytes, job: Job) -> None:
    """Unpack beside the folders first, so that a crash cannot leave half a journal in them."""
    with tempfile.TemporaryDirectory(prefix=".arriving-", dir=job.folder) as staging:
        with tarfile.open(fileobj=io.BytesIO(files)) as archive:
            archive.extractall(staging, filter=_as_our_own)
        arrived = dataclasses.replace(job, folder=Path(staging))
        remove_files(job)
        for source, target in ((arrived.workspace, job.workspace), (arrived.run_dir, job.run_dir)):
            if source.exists():
                target.parent.mkdir(exist_ok=True)
                source.rename(target)


def _as_our_own(member: tarfile.TarInfo, folder: str) -> tarfile.TarInfo | None:
    """A symlink may point anywhere, as those of a venv do. Nothing is written through it."""
    check = tarfile.tar_filter if member.issym() else tarfile.data_filter
    return check(member, folder)
