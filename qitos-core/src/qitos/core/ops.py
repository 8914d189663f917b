"""Ops: the only way in which file and process tools touch the world.

Paths are relative to the workspace and use ``/``. An absolute path is accepted if it lies inside.
Every method raises ``ToolError``, with a message for the model, for a path outside the workspace
(through ``..`` or a symlink too), a missing file, or any other refusal by the system.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import IO, Literal, Self


@dataclass(frozen=True, slots=True)
class FileInfo:
    """The path, kind and size of a file or folder."""

    path: str
    kind: Literal["file", "dir", "symlink", "other"]
    size: int = 0


class FileOps(ABC):
    """The ops of the ``file`` group, which read, write and list a workspace's files."""

    @abstractmethod
    def within(self, directory: str) -> Self:
        """The same ops with the workspace narrowed to ``directory``."""

    @abstractmethod
    def relative(self, path: str) -> str:
        """``path`` checked against the boundary, as results should show it."""

    @abstractmethod
    def stat(self, path: str) -> FileInfo | None:
        """What is at ``path``, following symlinks inside the workspace; None if nothing is."""

    @abstractmethod
    def open_read(self, path: str) -> AbstractContextManager[IO[bytes]]:
        """A regular file as a seekable stream."""

    @abstractmethod
    def write(self, path: str, data: bytes | Iterable[bytes]) -> None:
        """Replace or create a file atomically, keeping its mode and making its folders."""

    @abstractmethod
    def append(self, path: str, data: bytes) -> None: ...

    @abstractmethod
    def make_directory(self, path: str) -> None: ...

    @abstractmethod
    def list_directory(self, path: str = ".") -> list[FileInfo]:
        """A folder's entries by name. Symlinks are reported as such and not followed."""

    @abstractmethod
    def lock(self, path: str) -> AbstractContextManager[None]:
        """Exclude other threads and processes that lock the same ``path``."""

    def read(self, path: str, offset: int = 0, limit: int | None = None) -> bytes:
        with self.open_read(path) as stream:
            stream.seek(offset)
            return stream.read(-1 if limit is None else limit)

    def walk(
        self, path: str = ".", skip: Callable[[FileInfo], bool] | None = None
    ) -> Iterator[FileInfo]:
        """Every entry below ``path``, depth first by name. A skipped folder is not entered."""
        pending = self.list_directory(path)[::-1]
        while pending:
            entry = pending.pop()
            if skip is None or not skip(entry):
                yield entry
                if entry.kind == "dir":
                    pending += self.list_directory(entry.path)[::-1]


@dataclass(frozen=True, slots=True)
class CommandResult:
    """How a command ended, and what it wrote.

    Each stream keeps its head and tail. After a timeout, it has the output so far.
    """

    returncode: int
    stdout: str
    stderr: str
    timed_out: bool = False
    truncated: bool = False


class Process(ABC):
    """A running command with pipes. It ends with its env at the latest."""

    stdin: IO[bytes]
    stdout: IO[bytes]

    @abstractmethod
    def poll(self) -> int | None:
        """The exit status, or None while it runs."""

    @abstractmethod
    def stop(self) -> None:
        """End the command and all that it started, and close the pipes."""


class ProcessOps(ABC):
    """The ops that run commands. A string runs in a shell, and a sequence runs as it is.

    Commands start in the workspace and inherit no secret. ``env`` adds variables.
    """

    @abstractmethod
    def within(self, directory: str) -> Self:
        """The same ops with commands starting in ``directory``."""

    @property
    @abstractmethod
    def directory(self) -> str:
        """The absolute path of the workspace, as commands see it."""

    @abstractmethod
    def run(
        self,
        command: str | Sequence[str],
        *,
        timeout: float | None = 30,
        max_output: int = 30_000,
        stdin: bytes | None = None,
        env: Mapping[str, str] | None = None,
    ) -> CommandResult:
        """Run to the end. A timeout or cancellation kills the whole process group."""

    @abstractmethod
    def start(
        self,
        command: str | Sequence[str],
        *,
        merge_stderr: bool = True,
        env: Mapping[str, str] | None = None,
    ) -> Process:
        """Start in the background. Standard error joins ``stdout`` or is discarded."""

    def which(self, program: str) -> str | None:
        """Where ``program`` is, as commands see it."""
        found = self.run(["sh", "-c", 'command -v "$0"', program])
        return found.stdout.strip() if found.returncode == 0 else None
