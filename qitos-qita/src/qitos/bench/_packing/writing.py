"""Writes the archive."""

from __future__ import annotations

import importlib.util
import io
import json
import logging
import lzma
import os
import tarfile
import zipfile
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any

from qitos import __version__
from qitos.bench._analysis import archive
from qitos.bench._analysis.results import RECORD, RESULTS, read_record, read_results
from qitos.bench._experiment import folder as folders
from qitos.bench._packing.contents import NOWHERE, Contents, Entry
from qitos.bench._packing.masking import Mask
from qitos.bench._packing.project import Project
from qitos.bench._whole_file import replacing
from qitos.sdk import ConfigError, PathLike, TraceError

# A quick search, over a window that holds hundreds of traces.
_XZ = [{"id": lzma.FILTER_LZMA2, "preset": 3, "dict_size": 16 << 20}]

log = logging.getLogger("qitos")


@dataclass
class Packed:
    """What went into an archive. ``project`` names the configs, task files and code in it."""

    trials: int
    project: list[str]
    size: int


def pack_experiment(
    folder: PathLike,
    output: PathLike,
    *,
    workspaces: bool = False,
    forks: bool = False,
    include: Iterable[PathLike] = (),
    experiment: PathLike | None = None,
) -> Packed:
    """Write an experiment's output folder as one ZIP file, with no secret or path of yours.

    Args:
        workspaces: Pack the trials' files and their snapshots too.
        forks: Pack the runs that were forked from trials too.
        include: More files and folders that the experiment needs, such as data that a tool reads.
        experiment: The experiment file, if it has moved.
    """
    real, output = Path(folder).resolve(), Path(output)
    if read_record(real) is None:
        raise TraceError(f"{folder} is not an output folder of qitos bench run.")
    if output.suffix.lower() != ".zip":
        raise ConfigError(f"The archive's name must end in .zip, and {output} does not.")
    with folders.locked(real):
        record = read_record(real) or {}
        trials = sum(len(arm.trials) for arm in read_results(real).arms.values())
        contents = Contents(real, workspaces, forks)
        manifests = list(contents.manifests.values())
        source = _experiment_file(experiment, real / record["source"], manifests)
        configs = {json.dumps(m.get("config")): m.get("config") for m in manifests}
        project = Project(source, [*record["arms"].values(), *configs.values()], include)
        places = {os.path.abspath(folder), *project.folders, *_recorded_folders(manifests)}
        mask = Mask(places, contents.records)
        record |= {"source": str(project.source)}
        plain = {
            RECORD: mask.clean(f"{json.dumps(record, indent=2)}\n".encode()),
            RESULTS: mask.clean(b"".join(map(folders.line_of, folders.stored_rows(real)))),
        }
        header = {"workspaces": workspaces, "forks": forks, "versions": _versions(manifests)}
        _write(output, header, plain, contents.entries(project, mask))
    if needed := sorted(filter(_is_someone_elses, project.missing_modules)):
        log.warning("A rerun needs modules that are not in the archive: %s.", ", ".join(needed))
    return Packed(trials, sorted(map(str, project.files)), output.stat().st_size)


def _experiment_file(given: PathLike | None, beside: Path, manifests: list[dict[str, Any]]) -> Path:
    """If the output folder has moved without it, it may still be where the runs found it."""
    if given and not Path(given).is_file():
        raise ConfigError(f"The experiment file {given} is not there.")
    recorded = (Path(m["config_dir"], beside.name) for m in manifests if m.get("config_dir"))
    places = [Path(given)] if given else [beside, *recorded]
    if (found := next(filter(Path.is_file, places), None)) is None:
        log.warning("%s is not there, so it is not packed. Give it with --experiment.", beside)
    return (found or places[-1]).resolve()


def _recorded_folders(manifests: list[dict[str, Any]]) -> Iterator[str]:
    """Where the experiment was as each trial ran. It may have moved since."""
    for manifest in manifests:
        if "arm" in ((manifest.get("experiment_spec") or {}).get("metadata") or {}):
            places = (manifest.get("location") or {}).get("run_dir"), manifest.get("workspace")
            for place in map(Path, filter(None, places)):
                if place.name == manifest["run_id"]:
                    yield str(place.parent.parent)
        config_dir = manifest.get("config_dir")
        if config_dir and not Path(config_dir).is_relative_to(NOWHERE):  # as after an unpack
            yield config_dir


def _versions(manifests: list[dict[str, Any]]) -> dict[str, list[str]]:
    """Of Python and of each distribution that a run used."""
    used: set[tuple[Any, Any]] = set()
    for manifest in manifests:
        used.add(("qitos-core", manifest.get("qitos_version")))
        used.add(("python", (manifest["run_spec"].get("environment") or {}).get("python")))
        for origins in manifest["components"].values():
            used |= {(origin.get("distribution"), origin.get("version")) for origin in origins}
    versions: dict[str, list[str]] = {}
    for name, version in sorted(filter(all, used)):
        versions.setdefault(name, []).append(version)
    return versions


def _is_someone_elses(module: str) -> bool:
    """A model's tag, such as llama3:instruct, only looks like ``module:attr``."""
    top = module.partition(".")[0]
    return top != "qitos" and importlib.util.find_spec(top) is not None


def _write(
    output: Path, header: dict[str, Any], plain: dict[str, bytes], entries: Iterable[Entry]
) -> None:
    with replacing(output) as partial:
        with zipfile.ZipFile(partial, "w") as zipped:
            for name, content in plain.items():
                zipped.writestr(_undated(name), content, zipfile.ZIP_DEFLATED)
            with zipped.open(_undated(archive.TREE), "w", force_zip64=True) as stream:
                sizes = [*map(len, plain.values()), *_write_tree(stream, entries)]
            version = {"format_version": archive.FORMAT_VERSION, "qitos_version": __version__}
            header = version | header | {"files": len(sizes), "bytes": sum(sizes)}
            zipped.writestr(_undated(archive.HEADER), f"{json.dumps(header, indent=2)}\n")
        if len(sizes) > archive.MAX_FILES:
            raise ConfigError(f"An archive holds {archive.MAX_FILES:,} files, not {len(sizes):,}.")
    if sum(sizes) > archive.MAX_GB * 1e9:
        log.warning("%s holds over %g GB, so it needs unpack --max-gb.", output, archive.MAX_GB)


def _write_tree(stream: IO[bytes], entries: Iterable[Entry]) -> list[int]:
    """The size of each entry. None has an owner or a time, which would be the author's."""
    sizes = []
    with (
        lzma.LZMAFile(stream, "w", filters=_XZ) as packed,
        tarfile.open(fileobj=packed, mode="w", encoding="utf-8") as tree,
    ):
        for entry in entries:
            member = tarfile.TarInfo(str(entry.name))
            if entry.link is not None:
                member.type, member.linkname = tarfile.SYMTYPE, entry.link
            elif entry.content is None:
                member.type = tarfile.DIRTYPE
            member.size = len(entry.content or b"")
            member.mode = 0o755 if entry.is_executable or member.isdir() else 0o644
            tree.addfile(member, io.BytesIO(entry.content or b""))
            sizes.append(member.size)
    return sizes


def _undated(name: str) -> zipfile.ZipInfo:
    """So that one folder always gives the same bytes."""
    entry = zipfile.ZipInfo(name)
    entry.external_attr = 0o100644 << 16
    return entry
