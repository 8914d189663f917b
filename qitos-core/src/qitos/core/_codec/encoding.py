"""A value as JSON that loses nothing."""

from __future__ import annotations

import contextlib
import enum
import math
from collections import OrderedDict, defaultdict, deque
from operator import is_
from typing import Any

from qitos.core._codec import arrays, classes
from qitos.core._codec.nodes import CONTENT, KIND, UNSTORED, Missing, NotStorable, Unstored
from qitos.core._codec.scalars import SCALARS, is_scalar, to_base64
from qitos.core._codec.watch import Watch
from qitos.core.data import MAX_DEPTH, MAX_INT_BITS, clean_text, dumps, to_data
from qitos.core.secrets import redact

Origins = dict[int, tuple[Any, Any]]
"""By the id of a piece of data: that piece, and the live value that it was made from."""


class _Cycle(BaseException):
    """A value holds itself. It passes the handlers of what lies in between."""


class Encoder:
    """``watch`` learns of every container, and ``origins`` of every value.

    Data that is made with ``in_process`` keeps its secrets, and must never be written.
    """

    def __init__(
        self, watch: Watch | None = None, origins: Origins | None = None, in_process: bool = False
    ) -> None:
        self._watch, self._origins, self._in_process = watch, origins, in_process
        self._parents: set[int] = set()
        self.kinds: set[str] = set()  # of the nodes that have been made
        self.has_secrets = False
        self.unstored = 0

    def encode(self, value: Any) -> Any:
        cls = type(value)
        if cls is str:
            return self._text(value)
        if value is None or cls is bool:
            return value
        if cls is int:
            return value if value.bit_length() <= MAX_INT_BITS else self._node("int", hex(value))
        if cls is float:
            return value if math.isfinite(value) else self._node("float", str(value))
        if id(value) in self._parents:
            raise _Cycle(id(value))
        self._parents.add(id(value))
        try:
            data = self._compound(value, cls)
        except _Cycle as cycle:
            if cycle.args[0] != id(value):
                raise
            data = self._unstored(value, f"a {cls.__name__} that contains itself")
        except Exception:  # NotStorable, or the value's own methods ran and failed
            data = self._unstored(value, f"an object of type {cls.__name__}")
        finally:
            self._parents.discard(id(value))
        if self._origins is not None:
            self._origins[id(data)] = data, value
        return data

    def _compound(self, value: Any, cls: Any) -> Any:
        if len(self._parents) > MAX_DEPTH:
            raise NotStorable
        if cls in classes.BASES:
            return self._built_in(value, cls)
        if cls is bytearray:
            self._keep_watch(value, value.copy())
            return self._node("bytearray", self._binary(bytes(value)))
        if is_scalar(cls):
            return self._node(cls.__name__, self.encode(SCALARS[cls.__name__].split(value)))
        if library := arrays.library_of(cls):
            return self._array(library, value)
        if cls is type and value in classes.FACTORIES.values():
            return self._node("type", value.__name__)
        if cls is Missing:
            self.unstored += 1
            return self._node(UNSTORED, None) | value.node
        if kind := classes.kind_of(cls):
            return self._instance(kind, value)
        raise NotStorable

    def _built_in(self, value: Any, base: Any) -> Any:
        """``value`` as an instance of ``base``, whatever a subclass has overridden."""
        if issubclass(base, dict):
            return self._mapping(value, base)
        if base is bytes:
            return self._node("bytes", self._binary(bytes(value)))
        if base in (str, int, float):
            return self.encode(base.__getnewargs__(value)[0])
        if base in (list, set, deque):
            self._keep_watch(value, base(base.__iter__(value)))
        items = [self.encode(item) for item in base.__iter__(value)]
        if base is list:
            return items
        if base in (set, frozenset):
            items.sort(key=dumps)
        node = self._node(base.__name__, items)
        return node | {"maxlen": value.maxlen} if base is deque else node

    def _mapping(self, value: Any, base: Any) -> Any:
        items = base.items(value)
        self._keep_watch(value, OrderedDict(items) if base is OrderedDict else dict(items))
        if base is dict and all(map(self._is_plain_key, value)):
            return {key: self.encode(item) for key, item in items}
        unstored = self.unstored
        keys = [dumps(self.encode(key)) for key, _ in items]
        if self.unstored > unstored or len(set(keys)) < len(keys):
            raise NotStorable
        pairs = zip(keys, items, strict=True)
        node = self._node(base.__name__, {key: self.encode(item) for key, (_, item) in pairs})
        if base is defaultdict:
            node["default_factory"] = self.encode(value.default_factory)
        return node

    def _instance(self, kind: str, value: Any) -> Any:
        cls = type(value)
        tag = f"{kind} {classes.remember(cls)}"
        if kind == "enum":
            return self._node(tag, value.value if isinstance(value, enum.Flag) else value.name)
        self.kinds.add(kind)
        if self._watch:
            _watch_attributes(self._watch, value)
        node = {KIND: tag} | {k: self.encode(v) for k, v in classes.attributes(value).items()}
        if kind == "subclass":
            node[CONTENT] = self._built_in(value, classes.base_of(cls))
        return node

    def _array(self, library: str, value: Any) -> Any:
        if self._watch and arrays.is_mutable(value):
            copy = value.copy()
            self._watch.add_check(lambda: arrays.are_same(value, copy))
        unstored = self.unstored
        parts = self.encode(arrays.split(library, value))
        if self.unstored > unstored:
            raise NotStorable
        return self._node(library, parts)

    def _is_plain_key(self, key: Any) -> bool:
        return type(key) is str and key != KIND and clean_text(key) == key

    def _text(self, text: str) -> Any:
        if not text.isascii():
            try:
                text.encode()
            except UnicodeEncodeError:  # a lone surrogate, as in an undecodable file name
                return self._node("str", self._binary(text.encode("utf-8", "surrogatepass")))
        return self._without_secrets(text)

    def _without_secrets(self, text: str) -> str:
        clean = redact(text)
        if clean == text:
            return text
        self.has_secrets = True
        clean = f"{clean} "[:-1]  # an object of its own, since origins go by identity
        if self._origins is not None:
            self._origins[id(clean)] = clean, text
        return text if self._in_process else clean

    def _binary(self, raw: bytes) -> str:
        text = self._without_secrets(raw.decode("utf-8", "surrogateescape"))
        return to_base64(text.encode("utf-8", "surrogateescape"))

    def _node(self, kind: str, content: Any) -> dict[str, Any]:
        self.kinds.add(kind)
        return {KIND: kind, CONTENT: content}

    def _unstored(self, value: Any, description: str) -> Unstored:
        self.unstored += 1
        shown = id(value) if self._in_process else to_data(value)
        node = Unstored(self._node(UNSTORED, shown), type=description)
        node.value = value
        return node

    def _keep_watch(self, container: Any, copy: Any) -> None:
        if self._watch:
            self._watch.add(container, copy)


def _watch_attributes(watch: Watch, value: Any) -> None:
    cls: type = type(value)
    with contextlib.suppress(TypeError):  # it has only slots
        watch.add(vars(value), vars(value).copy())
    if classes.is_model(cls):
        watch.add(value.model_fields_set, value.model_fields_set.copy())
    if slots := classes.slots_of(cls):
        held = [getattr(value, name, None) for name in slots]
        watch.add_check(lambda: all(map(is_, (getattr(value, n, None) for n in slots), held)))
