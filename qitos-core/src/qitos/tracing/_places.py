"""Finds a run's folders again after they have moved together with its trace."""

from __future__ import annotations

import logging
import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

log = logging.getLogger("qitos")


def location_of(run_dir: str | None, folders: Iterable[str | None]) -> dict[str, Any] | None:
    """What a manifest keeps for ``relocated``."""
    if run_dir is None:
        return None
    inodes = {path: str(os.stat(path).st_ino) for path in folders if path and os.path.isdir(path)}
    return {"run_dir": os.path.realpath(run_dir), "inodes": inodes}


def relocated(folder: str, manifest: Mapping[str, Any], run_dir: Path) -> str:
    """Where a recorded ``folder`` is now, if that is certain. Otherwise, where it was."""
    location = manifest.get("location")
    if not location:
        return folder
    then, now = Path(location["run_dir"]), run_dir.resolve()
    project = Path(os.path.commonpath([then, os.path.realpath(folder)]))
    tail = then.relative_to(project).parts
    if then == now or not tail or now.parts[-len(tail) :] != tail:
        return folder
    inside = Path(os.path.realpath(folder)).relative_to(project)
    candidate = now.parents[len(tail) - 1] / inside
    if not candidate.is_dir():
        return folder
    if os.path.isdir(folder):
        if inside.parts:
            log.warning(
                "The run's trace has moved, but it still uses %s, not %s.", folder, candidate
            )
        return folder
    is_same = str(candidate.stat().st_ino) == location["inodes"].get(folder)
    moved_with_project = inside.parts and not project.exists()  # to another disk, say
    return str(candidate) if is_same or moved_with_project else folder
