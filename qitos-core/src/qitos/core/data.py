"""Any Python value as bounded, redacted JSON data, for models and people to read.

This form loses types. What must come back as it was goes through ``qitos.core._codec``.
"""

from __future__ import annotations

import dataclasses
import enum
import json
import math
import re
from collections import deque
from collections.abc import Awaitable, Iterable, Iterator, Mapping, Sized
from types import MemberDescriptorType
from typing import Any

from qitos.core._known_secrets import around, shortest_secret
from qitos.core._plain_json import encode as encode
from qitos.core._plain_json import is_deeper_than as is_deeper_than
from qitos.core._plain_json import plain_copy
from qitos.core._tables import contents_of
from qitos.core.secrets import redact

MAX_RESULT_CHARS = 1_000_000
"""The most characters of a tool's result that are kept."""
MAX_IMAGE_CHARS = 20_000_000
"""The most characters that one inline image may have."""
MAX_DEPTH = 110  # above the 100 levels that parsers and config files allow
IMAGE_URL_PREFIX = "data:image/"

_ITEM_COST = 4  # so that a huge list of tiny values is bounded too
_SHORT_TEXT = 200  # never cut: a status or a path stays whole beside a huge value
_FEW_KEYS = 20  # always kept, for the same reason
_FEW_LEVELS = 2  # at which a copy is tried, since each try that fails reads all below it
MAX_INT_BITS = 10_000  # Python refuses to print or parse much longer integers

_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")
_encode = json.JSONEncoder(ensure_ascii=False, separators=(",", ":"), allow_nan=False).encode


def dumps(data: Any) -> str:
    """Compact JSON text for JSON data."""
    return _encode(data)


def as_text(data: Any) -> str:
    """JSON data as a model reads it: a string as it is, anything else as JSON."""
    return data if isinstance(data, str) else json.dumps(data, ensure_ascii=False)


def shorten(text: str, limit: int) -> str:
    """Keep the head and tail of ``text``, about ``limit`` characters, and say what was cut."""
    if len(text) <= limit:
        return text
    half = max(limit // 2, 1)
    head, tail = around(text, half)[0], around(text, len(text) - half)[1]  # never half a secret
    return f"{text[:head]}\n[... {tail - head} characters omitted ...]\n{text[tail:]}"


def clean_text(text: str) -> str:
    """``text`` without secrets, and without the lone surrogates that UTF-8 cannot hold."""
    if not text.isascii():
        text = text.encode("utf-8", "backslashreplace").decode("utf-8")
    return redact(text)


def printable(text: str) -> str:
    """``text`` for a terminal: without secrets, and with control characters made harmless."""
    return _CONTROL.sub(
        lambda match: f"\\x{ord(match[0]):02x}", clean_text(text).replace("\r\n", "\n")
    )


def to_data(value: Any, limit: float = math.inf) -> Any:
    """Convert ``value`` to fresh JSON data of about ``limit`` characters at most.

    Whatever JSON cannot hold becomes a description that is the same on every run.
    """
    if type(value) in (dict, list):
        if not value:
            return type(value)()
        if limit == math.inf and (copy := plain_copy(value, MAX_DEPTH)):
            return copy
    return None if value is None else _Converter(limit).convert(value)


def to_old_data(value: Any) -> Any:
    """``to_data`` as trace format 1 has it, in which a table is the text that it prints as."""
    return _Converter(math.inf, opens_tables=False).convert(value)


def to_result(value: Any, limit: float) -> Any:
    """A tool's value as JSON data, or an error result if its data would be lost."""
    converter = _Converter(limit)
    data = converter.convert(value)
    if not converter.unread:
        return data
    problem = (
        f"The call was made, but its result holds an object of type {converter.unread[0]}, which "
        "is not data. The tool must return JSON data, a dataclass or a pydantic model."
    )
    return {"status": "error", "error": problem}


class Shown:
    """An object that stands for another, and has the data that the other gave."""

    shown: Any


class _Converter:
    def __init__(self, limit: float, opens_tables: bool = True) -> None:
        self.room, self.opens_tables = limit, opens_tables
        self.unread: list[str] = []
        self.parents: set[int] = set()
        self.plain_below = min(shortest_secret(), _SHORT_TEXT)  # ASCII that needs no look

    def convert(self, value: Any) -> Any:
        kind = type(value)
        if kind is str:
            return self.text(value)
        if value is None or kind is bool:
            return value
        if kind is int:
            bits = value.bit_length()
            return value if bits <= MAX_INT_BITS else f"<integer of {bits} bits>"
        if kind is float:
            return value if math.isfinite(value) else str(value)
        if (kind is dict or kind is list) and not value:
            return kind()
        if id(value) in self.parents:
            return "<cycle>"
        if len(self.parents) >= MAX_DEPTH:
            return "<nested too deeply>"
        self.parents.add(id(value))
        try:
            if kind is dict:
                return self.mapping(value.items(), len(value))
            return self.sequence(value) if kind is list else self.other(value)
        except Exception as error:  # the value's own methods ran, and they may do anything
            self.unread.append(f"{kind.__name__} that raises {type(error).__name__} when read")
            return f"<unreadable {kind.__name__}: {type(error).__name__}>"
        finally:
            self.parents.discard(id(value))

    def text(self, value: str) -> str:
        if (size := len(value)) <= _SHORT_TEXT and value.isascii():
            self.room -= size
            return value if size < self.plain_below else redact(value)
        if value.startswith(IMAGE_URL_PREFIX) and len(value) <= MAX_IMAGE_CHARS and value.isascii():
            return value
        value = clean_text(value)  # before the cut, which could leave half a secret
        if len(value) > self.room:
            value = shorten(value, max(int(self.room * 0.9), _SHORT_TEXT))
        self.room -= len(value)
        return value

    def mapping(self, items: Iterable[tuple[Any, Any]], size: int) -> dict[str, Any]:
        result: dict[str, Any] = {}
        for key, item in items:
            if self.room <= 0 and len(result) >= _FEW_KEYS:
                result["..."] = f"{size - len(result)} more entries omitted"
                break
            self.room -= _ITEM_COST
            name = self.text(key) if type(key) is str else as_text(self.convert(key))
            while name in result and self.opens_tables:  # as 1 and "1" would
                name += "'"
            result[name] = self.text(item) if type(item) is str else self.convert(item)
        return result

    def record(self, fields: dict[str, Any]) -> dict[str, Any]:
        may_be_plain = self.room == math.inf and len(self.parents) <= _FEW_LEVELS
        copy = may_be_plain and plain_copy(fields, MAX_DEPTH - _FEW_LEVELS)
        return copy or self.mapping(fields.items(), len(fields))

    def sequence(self, items: Any) -> list[Any]:
        result: list[Any] = []
        for item in items:
            if self.room <= 0:
                result.append(f"... {len(items) - len(result)} more items omitted")
                break
            self.room -= _ITEM_COST
            result.append(self.convert(item))
        return result

    def other(self, value: Any) -> Any:
        if isinstance(value, enum.Enum):
            return self.convert(value.value)
        if isinstance(value, str):
            return self.text(str.__str__(value))
        if isinstance(value, int | float):
            return self.convert(int(value) if isinstance(value, int) else float(value))
        if isinstance(value, Mapping):
            return self.mapping(value.items(), len(value))
        if isinstance(value, list | tuple | deque | range):
            return self.sequence(value)
        if isinstance(value, set | frozenset):
            return sorted(self.sequence(value), key=dumps)
        if isinstance(value, bytes | bytearray | memoryview):
            return self.binary(bytes(value))
        if isinstance(value, type):
            return f"<class {value.__name__}>"
        if dataclasses.is_dataclass(value):
            fields = dataclasses.fields(value)
            return self.record({f.name: getattr(value, f.name) for f in fields})
        if isinstance(value, Shown):
            return self.convert(value.shown)
        if self.opens_tables and (contents := contents_of(value)) is not value:
            return self.convert(contents)
        for method in ("model_dump", "isoformat", "tolist"):  # pydantic, datetime, NumPy
            if hasattr(type(value), method):
                return self.convert(getattr(value, method)())
        description = str(value)
        if isinstance(value, BaseException) and self.opens_tables:
            description = description or type(value).__name__  # a TimeoutError says nothing
        if _hides_data(value, description):
            self.unread.append(type(value).__name__)
        # An address differs on every run, and would make a rerun diverge.
        return f"<{type(value).__name__}>" if " at 0x" in description else self.text(description)

    def binary(self, value: bytes) -> str:
        try:
            return self.text(value.decode("utf-8"))
        except UnicodeDecodeError:
            stored = redact(value.decode("utf-8", "surrogateescape"))  # as a replay will have it
            return f"<{len(stored.encode('utf-8', 'surrogateescape'))} bytes of binary data>"


def _hides_data(value: Any, description: str) -> bool:
    """Whether an object has attributes or items that its description leaves out."""
    if " at 0x" in description:
        is_pending = isinstance(value, Iterator | Awaitable) or hasattr(value, "add_done_callback")
        return not callable(value) and (
            is_pending or isinstance(value, Sized) or _has_fields(value)
        )
    return hasattr(value, "shape") or (isinstance(value, Sized) and "..." in description)


def _has_fields(value: Any) -> bool:
    """Whether an object has a public attribute, slot or property."""
    members = (member for cls in type(value).__mro__ for member in vars(cls).items())
    declared = (name for name, kind in members if isinstance(kind, property | MemberDescriptorType))
    return any(name[0] != "_" for name in (*getattr(value, "__dict__", ()), *declared))
