"""A value made again from what ``Encoder`` gave."""

from __future__ import annotations

import json
from collections import OrderedDict, defaultdict, deque
from collections.abc import Callable
from typing import Any

from qitos.core._codec import arrays, classes
from qitos.core._codec.encoding import Origins
from qitos.core._codec.nodes import CONTENT, KIND, UNSTORED, cannot_come_back, unstored_in
from qitos.core._codec.scalars import SCALARS, from_base64, join_scalar
from qitos.core.errors import StateError

_FROM_TEXT: dict[str, Callable[[str], Any]] = {
    "int": lambda text: int(text, 16),
    "float": float,
    "bytes": from_base64,
    "bytearray": lambda text: bytearray(from_base64(text)),
    "str": lambda text: from_base64(text).decode("utf-8", "surrogatepass"),
    "type": classes.FACTORIES.__getitem__,
}
_COLLECTIONS = {"tuple": tuple, "set": set, "frozenset": frozenset}


class Decoder:
    """Makes the value that belongs at ``where``, such as ``state.plan``, or refuses by that name.

    Data that is in ``origins`` gives the very value that it was made from. ``hint`` decides
    between classes of one name.
    """

    def __init__(self, where: str, hint: Any = Any, origins: Origins | None = None) -> None:
        self._where, self._hint, self._origins = where, hint, origins or {}
        self._classes: dict[str, Any] = {}

    def decode(self, data: Any) -> Any:
        for place, node in unstored_in(data, self._where):
            if id(node) not in self._origins:
                raise StateError(cannot_come_back(place, node))
        try:
            return self._value(data)
        except Exception as error:  # the data is damaged, or its class has changed or gone
            raise StateError(f"{self._where} cannot be restored: {error}.") from error

    def _value(self, data: Any) -> Any:
        if known := self._origins.get(id(data)):
            return known[1]
        if isinstance(data, list):
            return [self._value(item) for item in data]
        if not isinstance(data, dict):
            return data
        if KIND not in data:
            return {key: self._value(item) for key, item in data.items()}
        kind, _, name = data[KIND].partition(" ")
        return self._instance(kind, name, data) if name else self._built_in(kind, data)

    def _built_in(self, kind: str, node: dict[str, Any]) -> Any:
        if kind in _FROM_TEXT:
            return _FROM_TEXT[kind](node[CONTENT])
        if kind in ("dict", "OrderedDict", "defaultdict"):
            items = {self._value(json.loads(k)): self._value(v) for k, v in node[CONTENT].items()}
            if kind == "defaultdict":
                return defaultdict(self._value(node["default_factory"]), items)
            return items if kind == "dict" else OrderedDict(items)
        content = self._value(node[CONTENT])
        if kind in _COLLECTIONS:
            return _COLLECTIONS[kind](content)
        if kind == "deque":
            return deque(content, node["maxlen"])
        if kind in SCALARS:
            return join_scalar(kind, content)
        if kind in arrays.LIBRARIES:
            return arrays.join(kind, content)
        raise LookupError("it was not stored" if kind == UNSTORED else f"{kind!r} is not a type")

    def _instance(self, kind: str, name: str, node: dict[str, Any]) -> Any:
        if node[KIND] not in self._classes:
            self._classes[node[KIND]] = classes.find(kind, name, classes.classes_in(self._hint, {}))
        cls = self._classes[node[KIND]]
        if kind == "enum":
            member = node[CONTENT]
            if isinstance(member, str) and member not in cls.__members__:
                raise LookupError(f"{cls.__name__} has no member {member}")
            return cls[member] if isinstance(member, str) else cls(member)
        values = {k: self._value(v) for k, v in node.items() if k not in (KIND, CONTENT)}
        if kind == "record":
            return classes.fill(classes.blank(cls), values)
        return classes.fill(_holding(cls, self._value(node[CONTENT])), values)


def _holding(cls: Any, content: Any) -> Any:
    """An instance of a subclass of ``content``'s type, made by that type's methods alone."""
    base = classes.base_of(cls)
    if base in (tuple, frozenset, str, bytes, int, float):
        return classes.blank(cls, content)
    instance = classes.blank(cls)
    if base is OrderedDict:
        for key, item in content.items():
            OrderedDict.__setitem__(instance, key, item)
    elif base is defaultdict:
        defaultdict.__init__(instance, content.default_factory, content)
    else:
        base.__init__(instance, *((content, content.maxlen) if base is deque else (content,)))
    return instance
