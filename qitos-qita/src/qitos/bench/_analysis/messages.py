"""Finds the messages that differ only in their particulars: ids, numbers, paths and quotations."""

from __future__ import annotations

import re
from collections.abc import Iterable

_ID = r"req[_-]\w+|(?=[\w-]*\d)[A-Za-z0-9][\w-]{9,}"  # a request's, a container's, a UUID
_NUMBER = r"(?<!answered )(?<!code: )(?<!HTTP )(?<!\d)\d+(?:\.\d+)*"  # but no HTTP status
_PARTICULARS = re.compile(rf"""((?<!\w)(?:'[^']*'|"[^"]*"|/[^\s:,]+|{_ID})|{_NUMBER})""")


def by_wording(messages: Iterable[str]) -> dict[tuple[str, ...], list[str]]:
    """The messages, by the words around their particulars."""
    kinds: dict[tuple[str, ...], list[str]] = {}
    for message in messages:
        kinds.setdefault(tuple(_PARTICULARS.split(message)[::2]), []).append(message)
    return kinds


def in_common(messages: Iterable[str]) -> str:
    """Messages of one wording as one, with "…" for each particular in which they differ."""
    parts = zip(*map(_PARTICULARS.split, messages), strict=True)
    return "".join(part[0] if len(set(part)) == 1 else "…" for part in parts)
