"""Reads a workspace into a store. It changes nothing there, and follows no symlink."""

from __future__ import annotations

import os
import stat
import time
from collections.abc import Collection, Iterable, Iterator
from operator import attrgetter

from qitos.core.errors import EnvError
from qitos.core.secrets import redact
from qitos.tracing._contents import CHUNK, Changed, Storage, digest_of
from qitos.tracing._tree import REPOSITORY, Kind, Node, write_listing

MAX_DEPTH = 200

_SECOND = 1_000_000_000
_LONGEST_SECRET = 1 << 16
_signature = attrgetter("st_ino", "st_size", "st_mtime_ns", "st_ctime_ns")


class Scanner:
    """Remembers what it has read, so that an unchanged file costs one ``lstat``."""

    def __init__(self, storage: Storage, excluded: Collection[str]) -> None:
        self._storage, self._excluded = storage, excluded
        self._files: dict[str, tuple[object, Node]] = {}
        self._folders: dict[str, Node] = {}
        self._first_paths: dict[tuple[int, int], str] = {}
        self._root = ""
        self.skipped: dict[str, str] = {}
        """Why the last scan left out each path that it did."""

    def scan(self, root: str) -> Node:
        self._root, self._first_paths, self.skipped = os.path.join(root, ""), {}, {}
        return self.entry(root)

    def entry(self, path: str) -> Node:
        try:
            status = os.lstat(path)
            if stat.S_ISREG(status.st_mode):
                return self._file(path, status)
            if stat.S_ISDIR(status.st_mode):
                return self._folder(path, status)
            if stat.S_ISLNK(status.st_mode):
                return Node("symlink", os.readlink(path), 0, status.st_uid, status.st_gid)
            if stat.S_ISFIFO(status.st_mode):
                return _node("pipe", "", status)
            return self._skip(path, "it is a socket or a device")
        except (FileNotFoundError, NotADirectoryError, Changed):
            return self._skip(path, "it changed or vanished while it was read")
        except OSError as error:
            return self._skip(path, str(error.strerror).lower())

    def _skip(self, path: str, reason: str) -> Node:
        self.skipped[path.removeprefix(self._root)] = reason
        return Node("unsaved", reason)

    def _folder(self, path: str, status: os.stat_result) -> Node:
        if path.count("/", len(self._root)) >= MAX_DEPTH:
            return self._skip(path, f"it is over {MAX_DEPTH} folders deep")
        prefix, children = os.path.join(path, ""), {}
        for name in sorted(os.listdir(path)):
            if name == ".git":
                children[name] = REPOSITORY
            elif (child := prefix + name) not in self._excluded:
                children[name] = self.entry(child)
        known = self._folders.get(path)
        if known and known.children == children:
            listing = known.ref
        else:
            listing = write_listing(self._storage.shared, children)
        folder = self._folders[path] = _node("folder", listing, status)._replace(children=children)
        return folder

    def _file(self, path: str, status: os.stat_result) -> Node:
        inode = (status.st_dev, status.st_ino) if status.st_nlink > 1 else None
        if inode in self._first_paths:
            return Node("hardlink", self._first_paths[inode])
        known = self._files.get(path)
        if known and known[0] == _signature(status):
            node = known[1]
        else:
            is_settled = _is_settled(status)
            node = self._read(path)
            if is_settled and node.kind != "unsaved":
                self._files[path] = _signature(status), node
        if inode and node.kind != "unsaved":
            self._first_paths[inode] = path.removeprefix(self._root)
        return node

    def _read(self, path: str) -> Node:
        # It may have become a symlink or a pipe since it was looked at.
        descriptor = os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK)
        try:
            status = os.fstat(descriptor)
            if not stat.S_ISREG(status.st_mode):
                raise Changed
            chunks: Iterable[bytes] = _Chunks(descriptor, status.st_size)
            if status.st_size <= CHUNK:
                chunks = list(chunks)
            digest, shared = digest_of(chunks), self._storage.shared
            if digest in shared or not _holds_secret(chunks):
                node = _node("file", shared.add(digest, chunks), status)
            else:
                try:
                    node = _node("secret", self._storage.make_private().add(digest, chunks), status)
                except (OSError, EnvError) as error:
                    return self._skip(path, f"it holds a secret, and no copy can be kept: {error}")
            return node._replace(mtime_ns=status.st_mtime_ns)
        finally:
            os.close(descriptor)


class _Chunks:
    """The first ``size`` bytes of an open file, which stay the same while a log grows."""

    def __init__(self, descriptor: int, size: int) -> None:
        self._descriptor, self._size = descriptor, size

    def __iter__(self) -> Iterator[bytes]:
        for offset in range(0, self._size, CHUNK):
            yield os.pread(self._descriptor, min(CHUNK, self._size - offset), offset)


def _node(kind: Kind, ref: str, status: os.stat_result) -> Node:
    return Node(kind, ref, stat.S_IMODE(status.st_mode), status.st_uid, status.st_gid)


def _is_settled(status: os.stat_result) -> bool:
    """Whether the file system's clock has moved on, so that another edit would show."""
    has_whole_seconds = status.st_ctime_ns % _SECOND == 0
    tick = 2 * _SECOND if has_whole_seconds else _SECOND // 20
    return status.st_ctime_ns + tick < time.time_ns()


def _holds_secret(chunks: Iterable[bytes]) -> bool:
    window = b""
    for chunk in chunks:
        window = window[-_LONGEST_SECRET:] + chunk.replace(b"\0", b"")  # UTF-16 too
        text = window.decode(errors="replace")
        if redact(text) != text:
            return True
    return False
