"""The nodes that stand for what JSON lacks, and the values that cannot be stored at all."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, NoReturn

from qitos.core.data import Shown
from qitos.core.errors import StateError

KIND, CONTENT = "$", "="
UNSTORED = "unstored"


class NotStorable(Exception):
    """The value in hand would not come back as it is."""


class Unstored(dict[str, Any]):
    """The node of a lock, a client or the like. In this process, it still has the ``value``."""

    value: Any


class Missing(Shown):
    """Stands in a replay for an object that was not stored. Any use of it is an error."""

    def __init__(self, node: dict[str, Any], where: str) -> None:
        self.node, self.shown, self._where = node, node[CONTENT], where

    def __repr__(self) -> str:
        return str(self.shown)

    def __getattr__(self, name: str) -> NoReturn:
        if name.startswith("_"):  # copy and pickle probe for these
            raise AttributeError(name)
        self._refuse()

    def _refuse(self, *args: Any, **kwargs: Any) -> NoReturn:
        raise StateError(cannot_come_back(self._where, self.node))

    __call__ = __enter__ = __exit__ = __getitem__ = __setitem__ = __iter__ = _refuse


def cannot_come_back(where: str, node: dict[str, Any]) -> str:
    return (
        f"{where} held {node['type']}, which could not be stored, so it cannot come back. "
        "Make it in init_state, or keep its data in a dataclass or a pydantic model."
    )


def unstored_in(data: Any, where: str) -> Iterator[tuple[str, dict[str, Any]]]:
    """Each node in ``data`` that stands for no stored value, and its place below ``where``."""
    if isinstance(data, list):
        for index, item in enumerate(data):
            yield from unstored_in(item, f"{where}[{index}]")
    elif isinstance(data, dict):
        if data.get(KIND) == UNSTORED:
            yield where, data
            return
        for key, item in data.items():
            step = "" if key == CONTENT else f".{key.lstrip('.')}" if KIND in data else f"[{key!r}]"
            yield from unstored_in(item, where + step)
