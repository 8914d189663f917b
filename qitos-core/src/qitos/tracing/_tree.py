"""A workspace as a tree of nodes, and a folder's stored listing."""

from __future__ import annotations

import json
import os
from collections.abc import Mapping
from types import MappingProxyType
from typing import Literal, NamedTuple

from qitos.tracing._contents import Contents, digest_of

Kind = Literal["folder", "file", "secret", "symlink", "hardlink", "pipe", "unsaved"]


class Node(NamedTuple):
    """One entry of a folder.

    ``ref`` names the stored listing of a folder, or the contents of a file or secret file. It is a
    symlink's target, a hard link's first path, or the reason why an entry is unsaved.
    """

    kind: Kind
    ref: str = ""
    mode: int = 0
    uid: int = -1
    gid: int = -1
    mtime_ns: int = 0
    children: Mapping[str, Node] = MappingProxyType({})


REPOSITORY = Node("unsaved", "snapshots leave repositories alone")


def write_listing(contents: Contents, children: Mapping[str, Node]) -> str:
    rows = [[_stored(name), n.kind, _stored(n.ref), *n[2:-1]] for name, n in children.items()]
    listing = [json.dumps(rows, separators=(",", ":")).encode()]
    return contents.add(digest_of(listing), listing)


def read_listing(contents: Contents, name: str) -> dict[str, Node]:
    children = {}
    for child, kind, ref, *facts in json.loads(b"".join(contents.read(name))):
        if child in ("", ".", "..") or "/" in child:
            raise contents.damaged(name)
        if kind == "file" and ref not in contents:  # found now, before anything is changed
            raise contents.damaged(ref)
        node = Node(kind, _local(ref), *facts)
        if kind == "folder":
            node = node._replace(children=read_listing(contents, ref))
        children[_local(child)] = node
    return children


def _stored(name: str) -> str:
    """A name is bytes, which a listing spells the same in every locale."""
    return os.fsencode(name).decode(errors="surrogateescape")


def _local(name: str) -> str:
    return os.fsdecode(name.encode(errors="surrogateescape"))
