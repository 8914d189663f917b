"""File ops for a folder that only commands can reach, such as one inside an image."""

from __future__ import annotations

import base64
import copy
import io
import os
import posixpath
import re
import shlex
import stat
import threading
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import IO, TYPE_CHECKING, Literal, NamedTuple, Protocol, Self

from qitos.envs.backend import Backend
from qitos.envs.confined import is_under
from qitos.sdk import EnvError, FileInfo, FileOps, ProcessOps, ToolError, shorten

if TYPE_CHECKING:
    from _typeshed import WriteableBuffer

_SECONDS = 120
_CHUNK = 1 << 20
_LONGEST_PATH = 4096
_KINDS: dict[int, Literal["file", "dir", "symlink"]] = {
    stat.S_IFREG: "file",
    stat.S_IFDIR: "dir",
    stat.S_IFLNK: "symlink",
}

# Each script takes a path as $1. This one prints where it leads, then the mode and size, if any.
_LOCATE = """
command -v readlink >/dev/null || { echo "the container has no readlink"; exit 1; }
path=$1 rest=
until real=$(readlink -f "$path" 2>/dev/null); do
    [ -L "$path" ] && { echo "it is a symlink that leads nowhere"; exit 1; }
    rest=/${path##*/}$rest path=${path%/*}
    path=${path:-/}
done
printf '%s\\0' "${real%/}$rest"
[ ! -e "$1" ] || stat -L -c '%f %s' "$1"
"""
_LIST = """cd "$1" && find . -mindepth 1 -maxdepth 1 -exec stat -c '%f %s %n/' {} +"""
_READ = """: <"$1" && tail -c "+$2" "$1" 2>/dev/null | head -c "$3" """
# In place, which keeps the owner and needs no right to the folder. All the data is at hand first.
# Python would trust its bytecode after an edit that keeps the size, within the same second.
_WRITE = """
mkdir -p "${1%/*}/" && cat >"$1" || exit 1
name=${1##*/}
[ "$name" = "${name%.py}" ] || rm -f "${1%/*}/__pycache__/${name%.py}".*.pyc 2>/dev/null || :
"""
_APPEND = """mkdir -p "${1%/*}/" && cat >>"$1" """


class _Place(NamedTuple):
    real: str
    info: FileInfo | None


class Shell(Protocol):
    def ask(self, script: str, *arguments: str) -> tuple[bool, bytes]:
        """Whether the script succeeded, and all that it printed."""


class _StandingShell:
    """One shell answers every request, since starting a command inside takes a hundred times
    as long.
    """

    def __init__(self, commands: ProcessOps) -> None:
        self._commands = commands
        self._backend: Backend | None = None
        self._lock = threading.Lock()

    def ask(self, script: str, *arguments: str) -> tuple[bool, bytes]:
        call = f"set -- {shlex.join(arguments)}\n{script}"
        with self._lock:
            backend = self._running()
            try:
                backend.send(f'{{ ({call}\n) </dev/null 2>&1; echo " $?"; }} | base64; echo .')
                lines = list(iter(lambda: backend.receive(_SECONDS), "."))
            except BaseException:  # the rest of this answer must not pass for the next one
                self._backend = None
                backend.close()
                raise
        if not lines:
            raise EnvError("File tools need the program base64 in the container.")
        output, _, status = base64.b64decode("".join(lines)).rpartition(b" ")
        return status == b"0\n", output

    def _running(self) -> Backend:
        if self._backend is None or not self._backend.alive:  # a command may have killed it
            process = self._commands.start(["sh"], merge_stderr=False, env={"LC_ALL": "C"})
            self._backend = Backend("shell for files", process)
        return self._backend


class ShellFileOps(FileOps):
    """Files as ``commands`` see them, with that user's rights, in the folder where they start."""

    def __init__(self, commands: ProcessOps, shell: Shell | None = None) -> None:
        self._commands, self._root = commands, commands.directory
        self._shell = shell or _StandingShell(commands)
        self._lock = threading.RLock()

    def within(self, directory: str) -> Self:
        narrowed = copy.copy(self)
        narrowed._root = self._locate(directory).real
        return narrowed

    def relative(self, path: str) -> str:
        return posixpath.relpath(self._locate(path).real, self._root)

    def stat(self, path: str) -> FileInfo | None:
        return self._locate(path).info

    @contextmanager
    def open_read(self, path: str) -> Iterator[IO[bytes]]:
        real, info = self._locate(path)
        if info is None:
            raise ToolError(f'"{path}" does not exist.')
        _require_regular(path, info)
        with io.BufferedReader(_RemoteFile(self, path, real, info.size), _CHUNK) as stream:
            yield stream

    def write(self, path: str, data: bytes | Iterable[bytes]) -> None:
        self._send(_WRITE, path, data if isinstance(data, bytes) else b"".join(data))

    def append(self, path: str, data: bytes) -> None:
        self._send(_APPEND, path, data)

    def make_directory(self, path: str) -> None:
        self._ask(path, 'mkdir -p "$1"', self._locate(path).real)

    def list_directory(self, path: str = ".") -> list[FileInfo]:
        real, info = self._locate(path)
        if info is None or info.kind != "dir":
            raise ToolError(f'"{path}" {"is not a folder" if info else "does not exist"}.')
        listing = os.fsdecode(self._ask(path, _LIST, real))
        prefix = f"{info.path}/".removeprefix("./")
        found = re.findall(r"(\w+) (\d+) \./([^/]+)/\n", listing)
        entries = (_info(prefix + name, mode, size) for mode, size, name in found)
        return sorted(entries, key=lambda entry: entry.path)

    @contextmanager
    def lock(self, path: str) -> Iterator[None]:
        """One lock for all paths. No other process has ops on these files."""
        with self._lock:
            yield

    def _locate(self, path: str) -> _Place:
        if len(path) > _LONGEST_PATH or re.search("[\0\ud800-\udc7f\udd00-\udfff]", path):
            raise ToolError(f"{shorten(path, 200)!r} is not a valid path.")
        whole = posixpath.normpath(posixpath.join(self._root, path))
        real, _, status = os.fsdecode(self._ask(path, _LOCATE, whole)).partition("\0")
        if not is_under(real := real or "/", self._root):
            raise ToolError(
                f'"{path}" is outside the workspace. Use a path inside it, relative to its root.'
            )
        shown = posixpath.relpath(real, self._root)
        return _Place(real, _info(shown, *status.split()) if status else None)

    def _ask(self, path: str, script: str, *arguments: str) -> bytes:
        has_succeeded, output = self._shell.ask(script, *arguments)
        if not has_succeeded:
            raise _refusal(path, output.decode(errors="replace"))
        return output

    def _send(self, script: str, path: str, data: bytes) -> None:
        real, info = self._locate(path)
        if info:
            _require_regular(path, info)
        # podman loses what a command has printed if it ends with input unread.
        command = ["sh", "-c", f"({script}) || {{ cat >/dev/null; exit 1; }}", "sh", real]
        done = self._commands.run(command, stdin=data, timeout=_SECONDS)
        if done.returncode != 0:
            raise _refusal(path, done.stderr)


class _RemoteFile(io.RawIOBase):
    """Fetched a piece at a time, so that looking at the head of a large file costs little."""

    def __init__(self, ops: ShellFileOps, path: str, real: str, size: int) -> None:
        self._ops, self._path, self._real, self._size = ops, path, real, size
        self._position = 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        self._position = offset + (0, self._position, self._size)[whence]
        return self._position

    def readall(self) -> bytes:
        return b"".join(iter(lambda: self.read(_CHUNK), b""))

    def readinto(self, buffer: WriteableBuffer) -> int:
        view = memoryview(buffer)
        if (wanted := min(len(view), self._size - self._position)) <= 0:
            return 0
        data = self._ops._ask(self._path, _READ, self._real, str(self._position + 1), str(wanted))
        view[: len(data)] = data
        self._position += len(data)
        return len(data)


def _info(path: str, mode: str, size: str) -> FileInfo:
    kind = _KINDS.get(stat.S_IFMT(int(mode, 16)))
    return FileInfo(path, kind or "other", int(size) if kind == "file" else 0)


def _require_regular(path: str, info: FileInfo) -> None:
    if info.kind != "file":
        reason = "is a folder, not a file" if info.kind == "dir" else "is not a regular file"
        raise ToolError(f'"{path}" {reason}.')


def _refusal(path: str, complaint: str) -> ToolError:
    """A program's complaint ends with the system's reason."""
    reason = complaint.strip().rpartition(": ")[2] or "the command failed"
    return ToolError(f'"{path}" cannot be used: {reason}.')
