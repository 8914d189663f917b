"""Which of a tool's parameters the engine fills in."""

from __future__ import annotations

import dataclasses
import typing
from collections.abc import Collection, Mapping
from enum import Enum
from numbers import Number
from pathlib import PurePath
from typing import Any

from qitos.core._signature.hints import UnusableHint, members_of
from qitos.core._signature.parameter import Parameter
from qitos.core.env import Env

_NAMES = ("runtime_context", "env", "ops", "file_ops", "process_ops")
_EVERYDAY_WORDS = ("env", "ops")


def is_injected(parameter: Parameter, declared_ops: tuple[str, ...]) -> bool:
    """A reserved name asks for the engine's value, unless its type is data that this is not."""
    name = parameter.name
    if name not in (*_NAMES, *(f"{group}_ops" for group in declared_ops)):
        return False
    try:
        hint = parameter.hint if name in _EVERYDAY_WORDS else parameter.visible_hint
    except UnusableHint:
        return True  # a type for checkers alone, such as that of an env which is not installed
    return not any(_is_data(member, name) for member in members_of(hint)[0])


def _is_data(hint: Any, name: str) -> bool:
    cls, arguments = typing.get_origin(hint) or hint, typing.get_args(hint)
    if cls is typing.Literal:
        return True
    if not isinstance(cls, type) or issubclass(cls, Env):
        return False
    if issubclass(cls, Mapping) and name != "env":
        values = members_of(arguments[1])[0] if len(arguments) == 2 else ()
        return name == "ops" and bool(values) and all(_is_data(value, "") for value in values)
    if cls.__module__ in ("builtins", "collections", "collections.abc"):
        return issubclass(cls, Collection | Number)
    is_record = dataclasses.is_dataclass(cls) or hasattr(cls, "model_fields")
    return issubclass(cls, str | int | Enum | PurePath | dict | tuple) or (
        is_record and name in _EVERYDAY_WORDS
    )
