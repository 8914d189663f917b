"""A run directory, in either format, and finding the runs below a folder."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator
from typing import Any

from qitos.bench._analysis.archive import as_unpacked
from qitos.qita.legacy import LegacySource
from qitos.qita.reading import IMAGE_ASSET, damage_named
from qitos.qita.source import JournalSource, Pool, Source
from qitos.qita.step import ModelCall, Step
from qitos.qita.summary import is_legacy, summarise
from qitos.sdk import PathLike, RunFolder, TraceError

_MAX_DEPTH = 8
_NEVER_RUNS = ("workspaces", "node_modules", "__pycache__")


def is_run(folder: PathLike) -> bool:
    return os.path.isfile(f"{folder}/{RunFolder.EVENTS}") or os.path.isfile(
        f"{folder}/{RunFolder.MANIFEST}"
    )


def walk(folder: str, depth: int = 0) -> list[tuple[str, bool]]:
    """Each folder from this one down, and whether it is a run. Links are not followed."""
    if os.path.isfile(f"{folder}/{RunFolder.EVENTS}"):
        return [(folder, True)]
    names = subfolders(folder) if depth < _MAX_DEPTH else []
    below = [found for name in names for found in walk(f"{folder}/{name}", depth + 1)]
    # A lone manifest is what is left of a run, unless there are runs below: other tools write them.
    return [(folder, is_run(folder) and not any(has_run for _, has_run in below)), *below]


def subfolders(folder: str) -> list[str]:
    try:
        names = [entry.name for entry in os.scandir(folder) if entry.is_dir(follow_symlinks=False)]
    except (PermissionError, FileNotFoundError, NotADirectoryError):
        return []  # somebody else's folder, or one that has just been removed
    return sorted(name for name in names if name[0] != "." and name not in _NEVER_RUNS)


def find_runs(paths: Iterable[PathLike]) -> Iterator[RunDir]:
    """Each path is a run, or a folder with runs below it."""
    for path in paths:
        yield from map(RunDir, run_folders(path))


def run_folders(path: PathLike) -> list[str]:
    if not (found := [folder for folder, has_run in walk(_folder(path)) if has_run]):
        raise TraceError(f"There is no run in {path}.")
    return found


def real_path(path: PathLike) -> str:
    """Where a path that the user gave is read. It may be, or lead into, a packed experiment."""
    return os.path.realpath(as_unpacked(os.path.expanduser(path)))


def _folder(path: PathLike) -> str:
    if not os.path.isdir(folder := real_path(path)):
        raise TraceError(f"{path} is not a folder.")
    return folder


class RunDir:
    def __init__(self, path: PathLike) -> None:
        self.path = _folder(path)
        if not is_run(self.path):
            files = f"{RunFolder.MANIFEST} or {RunFolder.EVENTS}"
            raise TraceError(f"{path} is not a run directory: it has no {files}.")
        self.row, self.manifest = summarise(self.path)
        self.is_legacy = is_legacy(self.manifest)
        self.source: Source = (
            LegacySource(self.path, self.row["model"] or "model")
            if self.is_legacy
            else JournalSource(self.path)
        )

    def sound_steps(self) -> Iterator[Step]:
        """Every step, for uses in which damage must not pass unnoticed."""
        if self.row["problem"]:
            raise TraceError(f"{self.path}: {self.row['problem']}")
        with damage_named(self.path):
            for step in self.source.steps():
                for note in step.notes:
                    if note.label == "Damage":
                        raise TraceError(f"{self.path}/{note.text}")
                yield step

    def image_url(self, image: str) -> str:
        """An image that a step or message names, as a URL that needs no other file."""
        if not IMAGE_ASSET.fullmatch(image):
            return image
        holder = {"image": image, RunFolder.ASSETS: [["image"]]}
        return str(RunFolder(self.path).restore_assets(holder, self.path)["image"])


def messages_of(call: ModelCall, pool: Pool) -> list[Any]:
    return [pool.messages[n] for first, end in call.messages for n in range(first, end)]
