"""Chooses what of an experiment's folder is packed, and gives each file as it is to be stored."""

from __future__ import annotations

import json
import logging
import os
import re
import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import Any

from qitos.bench._analysis.archive import LEFT_OUT
from qitos.bench._analysis.results import GIT_SNAPSHOTS, RUNS, SNAPSHOTS, WORKSPACES
from qitos.bench._execution.rescoring import PREVIOUS_RESULTS
from qitos.bench._packing.masking import MEMORIES, Mask
from qitos.bench._packing.project import Project
from qitos.bench._why import search as why
from qitos.sdk import RunFolder, TraceError

# No machine has this folder, so a run is found to have moved, and its config's folder with it.
NOWHERE = PurePosixPath("/qitos-pack")
_FORKS_WORKSPACE = "workspace"
_VARIABLES = re.compile(r"\.env(\..*)?|.*\.env")

log = logging.getLogger("qitos")


@dataclass
class Entry:
    """A file with its ``content``, a ``link`` to one, or with neither an empty folder."""

    name: PurePosixPath
    content: bytes | None = None
    link: str | None = None
    is_executable: bool = False


class Contents:
    """``manifests`` has that of each run to be packed, by folder, and ``records`` their files."""

    def __init__(self, folder: Path, workspaces: bool, forks: bool) -> None:
        self._folder, self._has_workspaces, self._has_forks = folder, workspaces, forks
        self.manifests: dict[Path, dict[str, Any]] = {}
        self.records = [path for path in [folder / PREVIOUS_RESULTS] if path.exists()]
        self._snapshots: list[Path] = []
        self._workspaces: list[Path] = []
        self._add_runs(folder / RUNS)
        self._workspaces += _inside(folder / WORKSPACES)
        self._workspaces += _inside(folder / RUNS / ".workspaces") if forks else []

    def entries(self, project: Project, mask: Mask) -> Iterator[Entry]:
        for name, file in sorted(project.files.items()):
            yield from _users_file(name, file, mask, is_worth_a_notice=True)
        for file in self.records:
            name = self._name_of(file.with_name(mask.name_of(file.name)))
            if file.name == RunFolder.MANIFEST and (manifest := self.manifests.get(file.parent)):
                yield Entry(name, mask.clean(_moved(manifest, name.parent, project.config_dir)))
            else:
                yield Entry(name, mask.record(file))
        for store in self._snapshots if self._has_workspaces else ():
            yield from self._snapshots_in(store, mask)
        for workspace in self._workspaces:
            run_dir = self._folder / RUNS / workspace.name
            note = run_dir / LEFT_OUT
            if self._has_workspaces:
                yield from self._files_in(workspace, workspace, mask)
            elif run_dir in self.manifests and _inside(workspace) and not note.exists():
                yield Entry(self._name_of(note), b"")

    def _name_of(self, path: Path) -> PurePosixPath:
        return PurePosixPath(path.relative_to(self._folder))

    def _add_runs(self, folder: Path, are_children: bool = False) -> None:
        """In the order of their tasks, since the trials of one task have most in common."""
        self.records += _inside(folder / MEMORIES)
        for run_dir in sorted(_inside(folder), key=lambda path: path.name.partition(".")[2]):
            if (run_dir / RunFolder.MANIFEST).is_file():  # or else it ended before it began
                manifest = RunFolder(run_dir).manifest()
                is_fork = (manifest.get("parent") or {}).get("relation") == "fork"
                if self._has_forks or are_children or not is_fork:
                    self._add_run(run_dir, manifest)

    def _add_run(self, run_dir: Path, manifest: dict[str, Any]) -> None:
        if RunFolder(run_dir).is_alive():
            raise TraceError(f"The run {run_dir} is still running. Pack it when it has ended.")
        self.manifests[run_dir] = manifest
        self._snapshots += filter(Path.is_dir, [run_dir / SNAPSHOTS, run_dir / GIT_SNAPSHOTS])
        self._workspaces += filter(Path.is_dir, [run_dir / _FORKS_WORKSPACE])
        examined = run_dir / why.FOLDER
        files = [*_inside(run_dir), *_inside(run_dir / RunFolder.ASSETS), examined / why.RESULT]
        if self._has_forks:
            files.append(examined / why.LOG)
            self._add_runs(examined / RUNS)
            self._workspaces += _inside(examined / WORKSPACES)
        self.records += [file for file in files if file.is_file() and file.suffix != ".partial"]
        self._add_runs(run_dir / RunFolder.CHILDREN, are_children=True)

    def _snapshots_in(self, store: Path, mask: Mask) -> Iterator[Entry]:
        """They name each other by their hashes, so they go as they are or not at all."""
        files = sorted(filter(Path.is_file, store.rglob("*")))
        stored = (file for file in files if file.parent != store and file.suffix != ".partial")
        if store.name == GIT_SNAPSHOTS or not all(_is_clean(file, mask) for file in stored):
            log.warning("%s is left out: it may hold a path of yours or a secret.", store)
        else:
            yield from (Entry(self._name_of(file), file.read_bytes()) for file in files)

    def _files_in(self, path: Path, workspace: Path, mask: Mask) -> Iterator[Entry]:
        name = self._name_of(path)
        if path.is_symlink():
            target = os.readlink(path)
            reaches = (os.path.normpath(path.parent / target), os.path.realpath(path))
            if os.path.isabs(target) or not all(Path(p).is_relative_to(workspace) for p in reaches):
                log.warning("%s is left out: it is an absolute link, or leads outside.", path)
            else:
                yield Entry(name, link=target)
        elif path.is_file():
            yield from _users_file(name, path, mask)
        elif not path.is_dir():
            log.warning("%s is left out: it is no file, folder or link.", path)
        elif children := _inside(path):
            for child in children:
                yield from self._files_in(child, workspace, mask)
        else:
            yield Entry(name)


def _inside(folder: Path) -> list[Path]:
    return sorted(folder.iterdir()) if folder.is_dir() else []


def _users_file(
    name: PurePosixPath, file: Path, mask: Mask, is_worth_a_notice: bool = False
) -> Iterator[Entry]:
    if _VARIABLES.fullmatch(file.name):
        log.warning("%s is left out: such a file is for secrets.", file)
        return
    content = file.read_bytes()
    cleaned = mask.clean(content)
    if len(cleaned) != len(content) and b"\0" in content:
        log.warning("%s is left out: it holds a path of yours or a secret, and is no text.", file)
        return
    if cleaned != content and is_worth_a_notice:
        log.warning("%s holds a path of yours or a secret, which is hidden in its copy.", file)
    yield Entry(name, cleaned, is_executable=bool(file.stat().st_mode & 0o100))


def _is_clean(stored: Path, mask: Mask) -> bool:
    try:
        content = zlib.decompress(stored.read_bytes())
    except zlib.error as error:
        raise TraceError(f"{stored}: damaged: {error}") from error
    return mask.clean(content) == content


def _moved(manifest: dict[str, Any], run_dir: PurePosixPath, config_dir: PurePosixPath) -> bytes:
    places = {
        "config_dir": manifest.get("config_dir") and str(NOWHERE / config_dir),
        "location": {"run_dir": str(NOWHERE / run_dir), "inodes": {}},
    }
    return f"{json.dumps(manifest | places, separators=(',', ':'))}\n".encode()
