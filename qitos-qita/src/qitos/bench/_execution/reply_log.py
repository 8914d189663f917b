"""``replies.jsonl``, beside a trial's trace: the replies that other arms may take from it."""

from __future__ import annotations

import json
import os
from pathlib import Path
from typing import Any

from qitos.sdk import TraceError

REPLIES = "replies.jsonl"

Entry = dict[str, Any]
"""One call. It has a ``reply``, a ``format_error`` or an ``overflow``, unless time ran out."""

_VERSION = 1
_FIELDS = {"request": str, "repeat": int, "arm": str, "workspace": str, "place": str}


def read_entries(run_dir: Path, repair: bool = False) -> list[Entry]:
    """Less a last line that a kill has torn, which ``repair`` also cuts off the file."""
    path = run_dir / REPLIES
    if not path.exists():
        return []
    content = path.read_bytes()
    *lines, torn = content.split(b"\n")
    if torn and repair:
        os.truncate(path, len(content) - len(torn))
    return [_entry(line, f"{path}:{number}") for number, line in enumerate(lines, 1)]


def append_entry(run_dir: Path, entry: Entry) -> None:
    with (run_dir / REPLIES).open("ab") as stream:
        stream.write(f"{json.dumps({'format_version': _VERSION, **entry})}\n".encode())


def _entry(line: bytes, where: str) -> Entry:
    try:
        entry: Entry = json.loads(line)
        if entry["format_version"] > _VERSION:
            raise TraceError(f"{where}: a later QitOS wrote this. Upgrade QitOS.")
        if all(isinstance(entry[name], kind) for name, kind in _FIELDS.items()):
            return entry
    except (ValueError, KeyError, TypeError):
        pass
    raise TraceError(f"{where}: damaged. Delete the file, and its replies are not shared.")
