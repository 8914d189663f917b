"""Hides the author's folders in a text, also where a cut has left only a part of one."""

from __future__ import annotations

import functools
import json
import os
import re
import sys
from collections.abc import Callable, Iterable
from pathlib import PurePath
from urllib.parse import quote

import qitos

_EVERYONES = re.compile(r"/(?:usr|var|private|private/var)/\w+|/usr/local/\w+")
_CUT = re.compile(
    r"((?:\n|\\+n)\[\.\.\. [\d,]+ (?:characters omitted|bytes left out) \.\.\.\](?:\n|\\+n))"
)
_CONTEXT = 24  # characters beside a part, by which it is found in the uncut text


class PrivateFolders:
    """Writes ``/home/ann/study`` as ``/xxxx/xxx/xxxxx``, and so each folder above it.

    A path keeps its length, so a rerun counts and cuts the prompts that hold it as the run did.
    """

    def __init__(self, folders: Iterable[str]) -> None:
        own = [*folders, os.path.expanduser("~")]
        own += [sys.prefix] if sys.prefix != sys.base_prefix else []
        own += [place for place in qitos.__path__ if not place.startswith(sys.prefix)]
        paths = {PurePath(form) for path in own for form in (path, os.path.realpath(path))}
        self._folders = {
            folder
            for folder in {str(above) for path in paths for above in (path, *path.parents)}
            if folder.count("/") > 1 and not _EVERYONES.fullmatch(folder)  # /tmp names nobody
        }
        self._masks = {text: _masked(f) for f in self._folders for text in _spellings(f)}
        longest_first = sorted(self._masks, key=len, reverse=True)
        self._whole = re.compile(f"(?:{'|'.join(map(re.escape, longest_first))})(?![A-Za-z0-9])")

    def hide(self, text: str, source: Callable[[], str]) -> str:
        """``source`` gives a text that may still have in full what is cut in this one."""
        if not self._masks:
            return text
        if "[... " in text:
            pieces, uncut = _CUT.split(text), functools.cache(lambda: _unescaped(source()))
            for at in range(1, len(pieces), 2):
                pieces[at - 1] = self._hide_start(pieces[at - 1], uncut)
                pieces[at + 1] = self._hide_end(pieces[at + 1], uncut)
            text = "".join(pieces)
        return self._whole.sub(lambda found: self._masks[found[0]], text)

    def _hide_start(self, head: str, uncut: Callable[[], str]) -> str:
        """A folder's start, at the end of ``head``."""
        for spelling, part, folder in self._starts:
            if head.endswith(spelling):
                rest = head.removesuffix(spelling)
                before = rest[-_CONTEXT:].rpartition('"')[2]
                if _is_private(part, [before + whole for whole in _spellings(folder)], uncut):
                    return rest + _masked(part)
        return head

    def _hide_end(self, tail: str, uncut: Callable[[], str]) -> str:
        """A folder's end, at the start of ``tail``."""
        for spelling, part, folder in self._ends:
            if tail.startswith(spelling) and not (rest := tail[len(spelling) :])[:1].isalnum():
                after = rest[:_CONTEXT].partition('"')[0]
                if _is_private(part, [whole + after for whole in _spellings(folder)], uncut):
                    return _masked(part) + rest
        return tail

    @functools.cached_property
    def _starts(self) -> list[tuple[str, str, str]]:
        return self._parts(lambda folder, at: folder[:at])

    @functools.cached_property
    def _ends(self) -> list[tuple[str, str, str]]:
        return self._parts(lambda folder, at: folder[at:])

    def _parts(self, cut: Callable[[str, int], str]) -> list[tuple[str, str, str]]:
        """Each spelling of each part, with the part and its folder. The longest come first."""
        parts = [(cut(f, at), f) for f in self._folders for at in range(1, len(f))]
        spelled = [(text, part, folder) for part, folder in parts for text in _spellings(part)]
        return sorted(spelled, key=lambda found: (-len(found[0]), found))


def _is_private(part: str, in_full: list[str], uncut: Callable[[], str]) -> bool:
    """Whether it is a folder's part. A short one may be other text, which must stay as it is."""
    return part.count("/") > 2 or any(_unescaped(text) in uncut() for text in in_full)


def _unescaped(text: str) -> str:
    """A form of ``text`` that is the same in JSON and out of it."""
    return text.replace("\\", "").replace("\n", "n").replace("\t", "t").replace("\r", "r")


def _masked(path: str) -> str:
    return re.sub("[^/]", "x", path)


def _spellings(path: str) -> set[str]:
    """As it is, in a URL, and in JSON, which may itself be a string in JSON."""
    found = {path, quote(os.fsencode(path))}
    for _ in range(2):
        found |= {json.dumps(s, ensure_ascii=bool(n))[1:-1] for s in found for n in range(2)}
    return found
