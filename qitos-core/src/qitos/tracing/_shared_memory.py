"""What a memory held before a run began, stored once for all the runs in a log folder.

Each file in ``.memory/`` is named by its hash, and has the changes from the file ``after`` which it
was written. A run's own trace has a file's name, and the changes since.
"""

from __future__ import annotations

import hashlib
import json
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from qitos.core.data import encode
from qitos.core.errors import TraceError
from qitos.tracing._assets import write_atomically
from qitos.tracing._delta import diff, patch
from qitos.tracing._items import pack, unpack

FOLDER = ".memory"
FORMAT_VERSION = 1
_SHARED = "$shared"
_KEPT_IN_THE_TRACE = 16_384  # bytes: the traces of a small memory stand alone
_NAME = re.compile(r"[0-9a-f]{64}\.json")


@dataclass(frozen=True)
class SharedMemory:
    """A memory's ``snapshot``, and the ``file`` from which it can be read."""

    file: Path
    snapshot: dict[str, Any]

    def refer(self, later: dict[str, Any]) -> dict[str, Any]:
        """What a trace stores for a later snapshot of the same memory."""
        return {_SHARED: self.file.name, "changes": diff(self.snapshot, later)}


def share(snapshot: dict[str, Any], logdir: Path, last: SharedMemory | None) -> SharedMemory | None:
    """Store ``snapshot`` as its changes from the ``last`` one, unless it is small."""
    folder = logdir / FOLDER
    if last and not (last.file.parent == folder and last.file.exists()):
        last = None
    changes = pack(diff(last.snapshot if last else {}, snapshot))
    if last and not changes:
        return last
    after = last.file.name if last else None
    content = encode({"format_version": FORMAT_VERSION, "after": after, "changes": changes})
    if not last and len(content) <= _KEPT_IN_THE_TRACE:
        return None
    file = folder / f"{hashlib.sha256(content).hexdigest()}.json"
    folder.mkdir(exist_ok=True)
    write_atomically(file, content)
    return SharedMemory(file, snapshot)


def whole_memory(stored: dict[str, Any], run_dir: Path) -> dict[str, Any]:
    """The snapshot for which the trace in ``run_dir`` has ``stored``."""
    if _SHARED not in stored:
        return stored
    layers, name = [stored["changes"]], stored[_SHARED]
    while name:
        part = _read(name, run_dir)
        layers.append(unpack(part["changes"]))
        name = part["after"]
    snapshot: dict[str, Any] = {}
    for changes in reversed(layers):
        patch(snapshot, changes)
    return snapshot


def _read(name: str, run_dir: Path) -> Any:
    places = [folder / FOLDER / name for folder in run_dir.parents] if _NAME.fullmatch(name) else []
    file = next((place for place in places if place.is_file()), None)
    if file is None:
        raise TraceError(
            f"{run_dir}: what the memory held before this run is in {FOLDER}/{name}, which is "
            f"missing. Copy the folder {FOLDER} from beside the place where the run was recorded."
        )
    content = file.read_bytes()
    if hashlib.sha256(content).hexdigest() != file.stem:
        raise TraceError(f"{file} is damaged.")
    return json.loads(content)
