"""Reads a snapshot from a version 1 store, which is a git repository."""

from __future__ import annotations

import os
import re
import shutil
import subprocess
import time
from pathlib import Path
from typing import Any

from qitos.core.errors import EnvError
from qitos.tracing._contents import Contents, digest_of
from qitos.tracing._tree import Node

_EMPTY_FOLDER = ".qitos-empty-folder"
_NAMES_THAT_GIT_DROPS = re.compile(r"(?:.*\\)?(?:\.git|git~1)[. ]*(?:[\\:].*)?", re.I | re.S)


def read_git_version(repository: Path, version: str, contents: Contents, now: Node) -> Node:
    """``version`` as a tree whose files are in ``contents``.

    What version 1 did not record is taken from the workspace as it is ``now``, and so stays.
    """
    rows = _git(repository, "ls-tree", "-r", "-z", "--end-of-options", version).split(b"\0")[:-1]
    top: dict[str, Any] = {}
    with _start(repository, "cat-file", "--batch") as git:
        assert git.stdin and git.stdout
        for row in rows:
            facts, _, path = row.partition(b"\t")
            mode, _, blob = facts.split()
            git.stdin.write(blob + b"\n")
            git.stdin.flush()
            size = git.stdout.readline().rpartition(b" ")[2].strip()
            if not size.isdigit():
                raise EnvError(f"The snapshot of {os.fsdecode(path)} in {repository} is damaged.")
            data = git.stdout.read(int(size) + 1)[:-1]
            *folders, name = os.fsdecode(path).split("/")
            if {"", ".", ".."} & {*folders, name}:
                raise EnvError(f"The snapshot {version} in {repository} is damaged.")
            folder = top
            for part in folders:
                folder = folder.setdefault(part, {})
            if mode == b"120000":
                folder[name] = Node("symlink", os.fsdecode(data))
            elif name != _EMPTY_FOLDER:
                ref = contents.add(digest_of([data]), [data])
                folder[name] = Node("file", ref, 0o777 if mode == b"100755" else 0o666)
    umask = os.umask(0o077)  # the only way to read it
    os.umask(umask)
    return _folder(top, now, umask)


def _folder(saved: dict[str, Any], now: Node | None, umask: int) -> Node:
    base = now if now and now.kind == "folder" else Node("folder", mode=0o777 & ~umask)
    children = {}
    for name, node in base.children.items():
        if _was_left_out(name, node):
            children[name] = Node("unsaved", "version 1 left it out")
        elif name not in saved and (remains := _folder({}, node, umask)).children:
            children[name] = remains
    for name, child in saved.items():
        complete = _folder if isinstance(child, dict) else _file
        children[name] = complete(child, base.children.get(name), umask)
    return base._replace(children=children)


def _file(saved: Node, now: Node | None, umask: int) -> Node:
    if saved.kind == "symlink":
        return saved
    if now and now.kind in ("file", "secret") and (now.mode ^ saved.mode) & 0o100 == 0:
        is_same = now.ref == saved.ref
        return now if is_same else now._replace(kind="file", ref=saved.ref, mtime_ns=time.time_ns())
    return saved._replace(mode=saved.mode & ~umask, mtime_ns=time.time_ns())


def _was_left_out(name: str, node: Node) -> bool:
    if _NAMES_THAT_GIT_DROPS.fullmatch(name) or node.kind in ("pipe", "unsaved"):
        return True
    if node.kind == "symlink":
        return name.lower() == ".gitmodules"
    # A .env that has lost its secret cannot be told from a new one.
    return node.kind != "folder" and ".env" in name


def _start(repository: Path, *arguments: str) -> subprocess.Popen[bytes]:
    git = shutil.which("git")
    if git is None:
        raise EnvError(f"The snapshots in {repository} are in version 1, which needs git.")
    env = {"GIT_CONFIG_GLOBAL": os.devnull, "GIT_CONFIG_NOSYSTEM": "1", "GIT_DIR": str(repository)}
    pipe = subprocess.PIPE
    return subprocess.Popen([git, *arguments], stdin=pipe, stdout=pipe, stderr=pipe, env=env)


def _git(repository: Path, *arguments: str) -> bytes:
    with _start(repository, *arguments) as git:
        output, complaint = git.communicate()
    if git.returncode:
        raise EnvError(
            f"Cannot read the snapshot in {repository}: {os.fsdecode(complaint).strip()}"
        )
    return output
