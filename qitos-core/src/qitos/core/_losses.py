"""What a typed value lacks, or has otherwise, than the readable data that it was made from."""

from __future__ import annotations

import dataclasses
import inspect
import logging
import re
import typing
from collections import deque
from collections.abc import Iterator, Mapping
from typing import Any

from qitos.core._revive import field_hints
from qitos.core._signature.hints import members_of
from qitos.core.data import dumps, shorten, to_data
from qitos.core.errors import did_you_mean

log = logging.getLogger("qitos")

_SIZE_OF_BYTES = re.compile(r"<\d+ bytes of binary data>")
_KEPT_AS_GIVEN = (Any, object, str, int, float, bool, list, dict)


def warn_of_losses(value: Any, payload: Mapping[str, Any]) -> None:
    """Name each part of ``payload`` that ``from_dict`` has dropped, changed or left untyped."""
    for loss in _losses(Any, dict(payload), value, ""):
        log.warning("%s.from_dict: %s", type(value).__name__, loss.removeprefix("."))


def _losses(hint: Any, data: Any, value: Any, where: str) -> Iterator[str]:
    members = [member for member in members_of(hint)[0] if member is not type(None)]
    arguments = typing.get_args(members[0]) if len(members) == 1 else ()
    if data is None or not members:
        return
    if isinstance(data, str) and _SIZE_OF_BYTES.fullmatch(data):
        yield f"{where} holds only the size of its bytes. A checkpoint keeps the bytes."
    elif not any(_may_be(value, member) for member in members):
        wanted = " or ".join(map(_name_of, members))
        yield f"{where} stays {_shown(data)}, which cannot be read as {wanted}."
    elif isinstance(data, dict) and (fields := _fields_of(value)) is not None:
        yield from _in_record(fields, data, value, where)
    elif isinstance(data, dict | list) and isinstance(value, dict | list | tuple | deque):
        yield from _in_container(arguments, data, value, where)
    elif _is_changed(data, value):
        yield f"{where} was {_shown(data)}, and is now {_shown(value)}."


def _in_record(
    fields: dict[str, Any], data: dict[str, Any], value: Any, where: str
) -> Iterator[str]:
    declared = getattr(type(value), "model_fields", {}).items()
    aliases = {f.validation_alias: n for n, f in declared if isinstance(f.validation_alias, str)}
    added = getattr(value, "model_extra", None) or getattr(value, "__dict__", {})
    for key, item in data.items():
        name = key if key in fields else aliases.get(key, key)
        if name in fields or name in added:
            yield from _losses(fields.get(name, Any), item, getattr(value, name), f"{where}.{key}")
        elif name not in getattr(type(value), "model_computed_fields", ()):
            advice = did_you_mean(str(key), fields)
            yield f"{where}.{key} is left out: {type(value).__name__} has no such field.{advice}"


def _in_container(arguments: tuple[Any, ...], data: Any, value: Any, where: str) -> Iterator[str]:
    if len(data) != len(value) or isinstance(data, dict) != isinstance(value, dict):
        yield f"{where} was {_shown(data)}, and is now {_shown(value)}."
        return
    if isinstance(data, dict):
        hint = arguments[1] if len(arguments) == 2 else Any
        for (key, item), in_turn in zip(data.items(), value.values(), strict=True):
            yield from _losses(hint, item, value.get(key, in_turn), f"{where}[{key!r}]")
        return
    is_fixed = len(arguments) == len(data) and Ellipsis not in arguments
    for index, (item, made) in enumerate(zip(data, value, strict=True)):
        hint = arguments[index if is_fixed else 0] if arguments else Any
        yield from _losses(hint, item, made, f"{where}[{index}]")


def _fields_of(value: Any) -> dict[str, Any] | None:
    cls: Any = type(value)
    if dataclasses.is_dataclass(value):
        return {f.name: field_hints(cls).get(f.name, Any) for f in dataclasses.fields(value)}
    return dict.fromkeys(cls.model_fields, Any) if hasattr(cls, "model_fields") else None


def _may_be(value: Any, hint: Any) -> bool:
    """Only a class that data has to be made into is asked for."""
    cls = typing.get_origin(hint) or hint
    if cls in _KEPT_AS_GIVEN or not isinstance(cls, type) or getattr(cls, "_is_protocol", False):
        return True
    return isinstance(value, dict if issubclass(cls, dict) else cls)


def _is_changed(data: Any, value: Any) -> bool:
    """Text that becomes a date or a number has been read, and not changed."""
    are_alike = any(
        isinstance(data, kind) and isinstance(value, kind) for kind in (str, int | float)
    )
    return are_alike and data != value and to_data(data) != to_data(value)


def _name_of(hint: Any) -> str:
    return hint.__name__ if isinstance(hint, type) else inspect.formatannotation(hint)


def _shown(value: Any) -> str:
    return shorten(dumps(to_data(value, 200)), 80)
