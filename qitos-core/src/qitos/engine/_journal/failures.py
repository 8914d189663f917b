"""Exceptions as data, so that a replay raises what the live run raised."""

from __future__ import annotations

from typing import Any

from qitos._moved import present_path
from qitos.core._snapshot import plain_attributes
from qitos.core.data import MAX_RESULT_CHARS, to_data

_MAX_CHARS = 4000


def record_error(error: Exception) -> dict[str, Any]:
    types = [_name(cls) for cls in type(error).__mro__ if issubclass(cls, Exception)]
    message = to_data(str(error), MAX_RESULT_CHARS)  # whole, or a replay would shorten it twice
    attributes = to_data(plain_attributes(error), _MAX_CHARS)
    return {"types": types, "message": message, "attributes": attributes}


def rebuild_error(record: dict[str, Any]) -> Exception:
    """An instance of the nearest class that is already loaded. Nothing is imported or run."""
    base: type[Exception] = Exception
    for recorded in reversed(record["types"]):
        name = present_path(recorded)
        base = next((cls for cls in _descendants(base) if _name(cls) == name), base)
    if issubclass(base, BaseExceptionGroup):  # cannot exist without its members
        base = Exception
    members = {"__str__": lambda error: record["message"], "__module__": __name__}
    cls: Any = type(record["types"][0].rpartition(".")[2], (base,), members)
    error: Exception = cls.__new__(cls)
    error.args = (record["message"],)
    vars(error).update(record["attributes"])
    return error


def _name(cls: type) -> str:
    return f"{cls.__module__}.{cls.__qualname__}"


def _descendants(base: type[Exception]) -> list[type[Exception]]:
    found = [base]
    for cls in found:
        found += cls.__subclasses__()
    return found
