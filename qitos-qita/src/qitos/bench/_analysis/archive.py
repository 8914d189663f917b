"""Opens a packed experiment, trusting nothing that it says about itself."""

from __future__ import annotations

import json
import lzma
import os
import shutil
import tarfile
import tempfile
import threading
import zipfile
import zlib
from pathlib import Path, PurePosixPath
from typing import IO

from qitos.sdk import ConfigError, PathLike, TraceError

FORMAT_VERSION = 1
HEADER, TREE = "qitos-pack.json", "files.tar.xz"
PLAIN = ("experiment.json", "results.jsonl")
"""The files that are entries of their own. The rest are compressed as one, in ``TREE``."""
LEFT_OUT = "workspace-left-out"
"""An empty file beside the trace of a trial whose workspace was not packed."""
MAX_GB, MAX_FILES = 2.0, 1_000_000

_MAX_RECORD = 1 << 20  # bytes of a header, ours or tar's
_DAMAGE = (
    *(zipfile.BadZipFile, tarfile.TarError, lzma.LZMAError, zlib.error, EOFError),
    *(ValueError, LookupError, TypeError, RuntimeError, OverflowError),
)

_lock = threading.Lock()
_opened: dict[tuple[int, ...], tempfile.TemporaryDirectory[str]] = {}


def is_archive(path: PathLike) -> bool:
    suffix = Path(path).suffix.lower()
    if suffix == ".eval":  # Inspect's logs are zip files too
        return False
    return os.path.isfile(path) and (suffix == ".zip" or zipfile.is_zipfile(path))


def archive_around(path: Path) -> Path | None:
    """The archive that ``path`` is, or leads into."""
    file = next((place for place in (path, *path.parents) if os.path.exists(place)), path)
    return file if is_archive(file) else None


def as_unpacked(path: PathLike) -> Path:
    """``path``, or if it is or leads into an archive, its place in a copy that ends with us."""
    path = Path(path)
    if not (file := archive_around(path)):
        return path
    facts = file.stat()
    key = facts.st_dev, facts.st_ino, facts.st_size, facts.st_mtime_ns
    with _lock:
        if key not in _opened:
            scratch = tempfile.TemporaryDirectory(prefix="qitos-")
            try:
                unpack_experiment(file, Path(scratch.name, "experiment"))
            except BaseException:
                scratch.cleanup()
                raise
            _opened[key] = scratch
    return Path(_opened[key].name, "experiment", path.relative_to(file))


def unpack_experiment(archive: PathLike, output: PathLike, *, max_gb: float = MAX_GB) -> None:
    """Make the new folder ``output`` from a packed experiment, whole or not at all."""
    folder = Path(output).resolve()
    try:
        if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
            raise ConfigError(f"{output} is not empty. Unpack into a new or empty folder.")
        with zipfile.ZipFile(archive) as zipped:
            extraction = _Extraction(zipped, max_gb)
            folder.parent.mkdir(parents=True, exist_ok=True)
            with tempfile.TemporaryDirectory(".partial", ".", folder.parent) as scratch:
                extraction.write(whole := Path(scratch, "experiment"))
                whole.replace(folder)
    except _Refusal as refusal:
        raise TraceError(f"{archive}: {refusal}") from None
    except (ConfigError, TraceError):
        raise
    except _DAMAGE as error:
        raise TraceError(f"{archive}: damaged: {error}") from error
    except OSError as error:
        raise TraceError(f"{archive} cannot be unpacked: {error}") from error


class _Refusal(Exception):
    """The reason, for the user."""


class _Extraction:
    """All that can be checked without unpacking is checked when this is made."""

    def __init__(self, zipped: zipfile.ZipFile, max_gb: float) -> None:
        self._zipped, entries = zipped, zipped.infolist()
        for entry in entries:
            _check_name(entry.filename)
            if entry.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
                raise ValueError(f"{entry.filename!r} is compressed by an unknown method.")
        _check_size(sum(entry.file_size for entry in entries), len(entries), max_gb)
        if HEADER not in zipped.namelist():
            raise _Refusal(f"it has no {HEADER}, so qitos bench pack did not make it.")
        with zipped.open(HEADER) as stream:
            header = json.loads(stream.read(_MAX_RECORD))
        if header["format_version"] > FORMAT_VERSION:
            raise _Refusal(
                f"the format version is {header['format_version']}, and this QitOS reads up to "
                f"{FORMAT_VERSION}. Upgrade QitOS."
            )
        self._bytes_left, self._files_left = int(header["bytes"]), int(header["files"])
        _check_size(self._bytes_left, self._files_left, max_gb)
        if sorted(zipped.namelist()) != sorted([HEADER, TREE, *PLAIN]):
            raise ValueError("an entry has been added or removed since it was packed.")

    def write(self, root: Path) -> None:
        root.mkdir()
        for name in PLAIN:
            self._count(self._zipped.getinfo(name).file_size)
            with self._zipped.open(name) as content:
                _write_file(root / name, content, 0o644)
        with self._zipped.open(TREE) as packed, _Decompressed(packed) as stream:
            with tarfile.open(fileobj=stream, mode="r:", encoding="utf-8") as tree:
                links = [member for member in tree if not self._write_member(root, tree, member)]
            if len(stream.read(_MAX_RECORD)) == _MAX_RECORD:  # the checksums come at the end
                raise ValueError("it goes on after its last file.")
        if self._files_left or self._bytes_left:
            raise ValueError("it holds less than it says.")
        _make_links(root, links)

    def _write_member(self, root: Path, tree: tarfile.TarFile, member: tarfile.TarInfo) -> bool:
        """False for a link. Those come last, so that nothing is written through one."""
        _check_name(member.name)
        self._count(member.size)
        if member.isdir():
            (root / member.name).mkdir(parents=True, exist_ok=True)
        elif member.isfile() and (content := tree.extractfile(member)):
            _write_file(root / member.name, content, member.mode)
        elif not member.issym():
            raise _Refusal(f"the entry {member.name!r} is no file, folder or symbolic link.")
        return not member.issym()

    def _count(self, size: int) -> None:
        self._bytes_left, self._files_left = self._bytes_left - size, self._files_left - 1
        if min(size, self._bytes_left, self._files_left) < 0:
            raise ValueError("it holds more than it says.")


class _Decompressed(lzma.LZMAFile):
    def read(self, size: int | None = -1) -> bytes:
        if size is None or not 0 <= size <= _MAX_RECORD:  # tarfile reads a header in one piece
            raise ValueError("an entry's header is too long.")
        return super().read(size)


def _check_name(name: str) -> None:
    if name.startswith("/") or ".." in PurePosixPath(name).parts:
        raise _Refusal(f"the entry {name!r} leads outside the archive.")


def _check_size(size: int, files: int, max_gb: float) -> None:
    if size > max_gb * 1e9:
        raise _Refusal(
            f"it unpacks to {size / 1e9:.3g} GB, and the limit is {max_gb:g} GB. If you trust it, "
            "use qitos bench unpack with a higher --max-gb."
        )
    if files > MAX_FILES:
        raise _Refusal(f"it holds {files:,} files, and the limit is {MAX_FILES:,}.")


def _write_file(path: Path, content: IO[bytes], mode: int) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    with open(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, mode & 0o777), "wb") as out:
        shutil.copyfileobj(content, out)


def _make_links(root: Path, links: list[tarfile.TarInfo]) -> None:
    def check(member: tarfile.TarInfo, path: Path) -> None:
        if not Path(os.path.realpath(path)).is_relative_to(root):
            raise _Refusal(f"the link {member.name!r} leads outside the archive.")

    for member in links:
        check(member, (path := root / member.name).parent)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.symlink_to(member.linkname)
    for member in links:  # only now, since one link may lead through another
        check(member, root / member.name)
