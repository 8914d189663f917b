"""Tool names that every server accepts, and the way back to the real ones."""

from __future__ import annotations

import hashlib
import re
from collections.abc import Collection, Iterable

MAX_NAME_LENGTH = 64

_ILLEGAL = re.compile(r"[^A-Za-z0-9_-]")
_HASH_LENGTH = 8


class Aliases:
    """A two-way table for one list of tools. A name that is already legal keeps itself."""

    def __init__(
        self, names: Iterable[str] = (), reserved: Collection[str] = (), letter_first: bool = False
    ) -> None:
        self._reserved, self._letter_first = reserved, letter_first
        self._names = set(names)
        self._taken = {name for name in self._names if self._is_legal(name)}
        self.on_wire: dict[str, str] = {}
        for name in sorted(self._names - self._taken):  # so that the list's order cannot matter
            self.on_wire[name] = self._invent(name)
            self._taken.add(self.on_wire[name])
        self.real = {alias: name for name, alias in self.on_wire.items()}
        self.key = str(self.on_wire)

    def outgoing(self, name: str) -> str:
        """The name to send, also for a past call to a tool that is not in the list."""
        return self.on_wire.get(name) or (name if self._is_legal(name) else self._invent(name))

    def incoming(self, name: str) -> str:
        """The tool that a model means. gpt-oss may leave its markup on either side of the name."""
        bare = name.partition("<|")[0].strip()
        for spelling in (name, bare, bare.removeprefix("functions.")):
            if spelling in self.real or spelling in self._names:
                return self.real.get(spelling, spelling)
        return bare or name

    def _is_legal(self, name: str) -> bool:
        fits = 0 < len(name) <= MAX_NAME_LENGTH and not self._starts_badly(name)
        return fits and name not in self._reserved and not _ILLEGAL.search(name)

    def _starts_badly(self, name: str) -> bool:
        return self._letter_first and name.startswith(tuple("0123456789-"))

    def _invent(self, name: str) -> str:
        stem = f"{name}_tool" if name in self._reserved else _ILLEGAL.sub("_", name)
        stem = f"_{stem}" if self._starts_badly(stem) else stem
        alias, seed = stem, name
        while alias in self._taken or not self._is_legal(alias):
            seed = hashlib.sha256(seed.encode("utf-8", "replace")).hexdigest()
            alias = f"{stem[: MAX_NAME_LENGTH - _HASH_LENGTH - 1]}_{seed[:_HASH_LENGTH]}"
        return alias
