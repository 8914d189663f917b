"""An executor supplies workers. Wherever one runs, it ends by calling ``LocalWorker().run``."""

import shutil
from pathlib import Path
from typing import Any

from qitos.bench import Executor, Job, LocalWorker, Worker


class BackupExecutor(Executor):
    """Runs trials on threads, and copies each finished run to a second folder.

    Args:
        folder: Where the copies go, such as a shared disk.
    """

    in_process = True

    def __init__(self, folder: str = "backup") -> None:
        self.folder = Path(folder).absolute()

    def worker(self) -> Worker:
        return _BackupWorker(self.folder)


class _BackupWorker(Worker):
    def __init__(self, folder: Path) -> None:
        self._folder, self._local = folder, LocalWorker()

    def run(self, job: Job) -> dict[str, Any] | None:
        row = self._local.run(job)
        if row is not None and job.run_dir.exists():
            shutil.copytree(job.run_dir, self._folder / job.id, dirs_exist_ok=True)
        return row

    def cancel(self) -> None:
        self._local.cancel()
