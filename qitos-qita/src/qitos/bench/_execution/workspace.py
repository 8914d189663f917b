"""A trial's workspace: laid out from its sample, and kept clear of its tests."""

from __future__ import annotations

import os
import shutil
import stat
from pathlib import Path

from qitos.bench._contracts import Files, Job
from qitos.bench._scorers.command import copy_workspace


def lay_out(job: Job) -> None:
    remove_tree(job.workspace)
    Files(job.sample.files).write(job.workspace)


def remove_files(job: Job) -> None:
    for folder in (job.run_dir, job.workspace, _aside(job)):
        remove_tree(folder)


def set_aside(job: Job) -> None:
    """Keep a copy of the workspace, for ``put_back``. A copy that exists is whole."""
    partial = Path(f"{_aside(job)}.partial")
    remove_tree(partial)
    if job.workspace.is_dir():
        copy_workspace(job.workspace, partial)
        partial.rename(_aside(job))


def put_back(job: Job) -> None:
    """Undo all that has happened in the workspace since ``set_aside``, if that was called."""
    if _aside(job).exists():
        remove_tree(job.workspace)
        _aside(job).rename(job.workspace)


def remove_tree(folder: Path) -> None:
    if not folder.exists():
        return
    for parent, folders, _ in os.walk(folder):  # a read-only folder would keep its files
        for path in (Path(parent, name) for name in folders):
            if not (path.is_symlink() or os.access(path, os.R_OK | os.W_OK | os.X_OK)):
                path.chmod(stat.S_IRWXU)
    shutil.rmtree(folder)


def _aside(job: Job) -> Path:
    return job.workspace.with_name(f".{job.id}")
