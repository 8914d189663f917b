"""Tables, arrays and other holders of data as plain values, whole, and never as they print."""

from __future__ import annotations

import types
from collections import UserString
from collections.abc import Sequence, Set, ValuesView
from typing import Any

_ROW_METHODS = ("to_dicts", "to_pylist")  # Polars and Arrow


def contents_of(value: Any) -> Any:
    """What ``value`` holds, as lists and dicts of simpler values. Otherwise ``value`` itself."""
    cls: Any = type(value)
    library = cls.__module__.partition(".")[0]
    if library == "numpy":
        return _of_numpy(value)
    if library == "pandas" or hasattr(cls, "iloc"):
        return _of_pandas(value)
    if library == "sqlite3" and hasattr(cls, "keys") and len(set(value.keys())) == len(value):
        return dict(value)  # a Row, which as a sequence would lose its columns' names
    if isinstance(value, ValuesView | Sequence | Set) and not isinstance(value, UserString):
        return list(value)
    if isinstance(value, types.SimpleNamespace):
        return dict(vars(value))
    if hasattr(cls, "__attrs_attrs__"):
        return {field.name: getattr(value, field.name) for field in cls.__attrs_attrs__}
    method = next((name for name in _ROW_METHODS if hasattr(cls, name)), None)
    return getattr(value, method)() if method else value


def _of_numpy(value: Any) -> Any:
    dtype = getattr(value, "dtype", None)
    if dtype is None or not (dtype.names or dtype.kind in "mM" or dtype.char in "gG"):
        return value
    if value.ndim:
        return list(value)
    scalar = value[()]
    if dtype.names:
        return {name: scalar[name] for name in dtype.names}
    item = scalar.item()  # a bare count for nanoseconds, which Python's dates cannot hold
    return str(scalar) if isinstance(item, int | type(scalar)) else item


def _of_pandas(value: Any) -> Any:
    if type(value).__name__ in ("NAType", "NaTType"):
        return None
    if not hasattr(type(value), "iloc"):
        return value
    labels = value.index.tolist()
    is_numbered = not any(value.index.names) and labels == list(range(len(labels)))
    if value.ndim == 1:
        if is_numbered:
            return value.tolist()
        if value.index.is_unique:
            return dict(zip(labels, value.tolist(), strict=True))
        return {"index": labels, "data": value.tolist()}
    columns, rows = value.columns.tolist(), list(value.itertuples(index=False, name=None))
    if is_numbered and rows and value.columns.is_unique:
        return [dict(zip(columns, row, strict=True)) for row in rows]
    named = {"index_names": list(value.index.names)} if any(value.index.names) else {}
    return {"columns": columns, **named, "index": labels, "data": rows}
