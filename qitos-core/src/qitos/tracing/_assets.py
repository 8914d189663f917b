"""Images and long text live in ``assets/`` under their content's hash, each stored once.

In a line, such a value is replaced by its file name, and ``assets`` lists the paths to them.
"""

from __future__ import annotations

import base64
import binascii
import hashlib
import os
import re
import threading
from io import FileIO
from pathlib import Path
from typing import Any

from qitos.core.errors import TraceError

ASSETS = "assets"
LONG_TEXT = 32_768

_IMAGE_URL = re.compile(r"data:image/(png|jpeg|gif|webp);base64,")
_NAME = re.compile(r"[0-9a-f]{64}\.(txt|png|jpeg|gif|webp)")


def write_all(stream: FileIO, data: bytes, fsync: bool = False) -> None:
    """Unbuffered, since each system call costs a thread switch when many runs are going."""
    while data:
        data = data[stream.write(data) :]
    if fsync:
        os.fsync(stream.fileno())


def write_atomically(path: Path, content: bytes) -> None:
    """Write a file so that a reader finds either all of it or what was there before."""
    partial = f"{path}.{threading.get_ident()}.partial"
    with FileIO(partial, "wb") as stream:
        write_all(stream, content)
    os.replace(partial, path)


def may_hold_assets(line: bytes) -> bool:
    return len(line) > LONG_TEXT or b'"data:image/' in line


def lift_assets(row: dict[str, Any], run_dir: Path) -> dict[str, Any]:
    """A copy of ``row`` whose images and long strings have been moved to files."""
    paths: list[list[Any]] = []

    def lift(value: Any, path: list[Any]) -> Any:
        if isinstance(value, dict):
            return {key: lift(item, [*path, key]) for key, item in value.items()}
        if isinstance(value, list):
            return [lift(item, [*path, index]) for index, item in enumerate(value)]
        if isinstance(value, str) and (asset := _as_asset(value)):
            paths.append(path)
            return _store(*asset, run_dir)
        return value

    lifted = lift(row, [])
    return {**lifted, ASSETS: paths} if paths else row


def restore_assets(row: dict[str, Any], run_dir: Path, where: str) -> dict[str, Any]:
    """Undo ``lift_assets`` in place."""
    for *parents, key in row.pop(ASSETS, ()):
        holder: Any = row
        for part in parents:
            holder = holder[part]
        holder[key] = _load(holder[key], run_dir, where)
    return row


def _as_asset(text: str) -> tuple[bytes, str] | None:
    if match := _IMAGE_URL.match(text):
        encoded = text[match.end() :]
        try:
            image = base64.b64decode(encoded, validate=True)
        except (binascii.Error, ValueError):
            image = b""  # not an image after all, so it is kept as text
        if image and base64.b64encode(image).decode() == encoded:
            return image, match[1]
    return (text.encode(), "txt") if len(text) > LONG_TEXT else None


def _store(content: bytes, extension: str, run_dir: Path) -> str:
    path = run_dir / ASSETS / f"{hashlib.sha256(content).hexdigest()}.{extension}"
    if not path.exists():
        path.parent.mkdir(exist_ok=True)
        write_atomically(path, content)
    return path.name


def _load(name: Any, run_dir: Path, where: str) -> str:
    if not isinstance(name, str) or not _NAME.fullmatch(name):
        raise TraceError(f"{where}: damaged: {name!r} is not the name of an asset.")
    try:
        content = (run_dir / ASSETS / name).read_bytes()
    except OSError as error:
        raise TraceError(f"{where}: the asset {ASSETS}/{name} is missing.") from error
    digest, _, extension = name.partition(".")
    if hashlib.sha256(content).hexdigest() != digest:
        raise TraceError(f"{where}: the asset {ASSETS}/{name} is damaged.")
    if extension == "txt":
        return content.decode()
    return f"data:image/{extension};base64,{base64.b64encode(content).decode()}"
