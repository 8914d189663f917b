"""Rows from JSON text: one object a line, a list of them, or a table as data frames write it."""

from __future__ import annotations

import json
import json.scanner
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from qitos.sdk import ConfigError, unique_keys

_START_OF_VALUE = re.compile(r"[^\s\ufeff]")
_CAUSES = {  # by the text around the fault, which is marked \0
    r",\s*\0\s*[\]}]|\0,\s*[\]}]": "JSON allows no comma before a closing bracket.",
    r"\0\s*(//|/\*|#)": "JSON has no comments.",
    r"[}\]]\s*\0,\s*(\{|\Z)": "Remove the comma after the task, or put all the tasks in [ ].",
    r"\0['“”]": 'JSON takes only straight double quotes (").',
    r"\0(True|False|None)": "JSON spells these true, false and null.",
}


def json_rows(path: Path, text: str, is_known: Callable[[str], bool]) -> list[tuple[str, Any]]:
    """Each row with its place. ``is_known`` tells the name of a task's column from other keys."""
    values = list(_values(path, text))
    items = _items_of(path, values[0][1], is_known) if len(values) == 1 else None
    if items is None:
        return values
    return [(f"{path}: item {number}", item) for number, item in enumerate(items, 1)]


def _items_of(path: Path, document: Any, is_known: Callable[[str], bool]) -> list[Any] | None:
    """The rows of a document that is a whole table. None if it is one task."""
    if not isinstance(document, dict):
        return document if isinstance(document, list) else None
    if {"columns", "data"} <= document.keys() <= {"columns", "index", "data"}:
        with suppress(TypeError, ValueError):
            return [dict(zip(document["columns"], row, strict=True)) for row in document["data"]]
    known = [value for name, value in document.items() if is_known(name)]
    lists = {name: value for name, value in document.items() if _holds_objects(value)}
    usual = [name for name in lists if name.strip().casefold() in ("tasks", "data", "samples")]
    if len(usual) == 1:
        return list(lists[usual[0]])
    is_wrapped = len(known) == 1 and _holds_objects(known[0])
    are_lists = all(isinstance(value, list) for value in known) and not is_wrapped
    if known and (are_lists or _share_keys(known)):
        return _transposed(path, document, known[0], is_known)
    lists = {n: rows for n, rows in lists.items() if not known or any(map(is_known, _keys(rows)))}
    if len(known) > 1:
        return None
    if len(lists) > 1:
        raise ConfigError(
            f"{path}: the tasks could be under any of {', '.join(lists)}. Save one list by itself."
        )
    if lists:
        return list(*lists.values())
    rows = list(document.values())
    is_keyed = rows and all(isinstance(row, dict) and any(map(is_known, row)) for row in rows)
    return rows if is_keyed else None


def _holds_objects(value: Any) -> bool:
    return isinstance(value, list) and any(isinstance(item, dict) for item in value)


def _keys(rows: list[Any]) -> set[str]:
    return {name for row in rows if isinstance(row, dict) for name in row}


def _share_keys(columns: list[Any]) -> bool:
    """Or are numbered, so that one that lacks a row is reported."""
    if not all(isinstance(column, dict) and column for column in columns):
        return False
    return all(c.keys() == columns[0].keys() or all(map(str.isdigit, c)) for c in columns)


def _transposed(
    path: Path, document: dict[str, Any], first: Any, is_known: Callable[[str], bool]
) -> list[Any]:
    def keys(column: Any) -> Any:
        return column.keys() if isinstance(column, dict) else range(len(column))

    columns = {}
    for name, column in document.items():
        if isinstance(column, type(first)) and keys(column) == keys(first):
            columns[name] = column
        elif is_known(name):
            raise ConfigError(
                f'{path}: the file is laid out by columns, and "{name}" does not have the same '
                "rows as the first. Give each task an object of its own."
            )
    return [{name: column[key] for name, column in columns.items()} for key in keys(first)]


def _values(path: Path, text: str) -> Iterator[tuple[str, Any]]:
    """One value after another, so that JSON, JSONL and indented JSONL read alike."""
    decoder = json.JSONDecoder(object_pairs_hook=unique_keys)
    line, start, end = 1, 0, 0
    while found := _START_OF_VALUE.search(text, end):
        line, start = line + text.count("\n", start, found.start()), found.start()
        try:
            value, end = decoder.raw_decode(text, start)
        except RecursionError as error:
            raise ConfigError(f"{path}:{line}: {error}.") from None
        except ValueError as error:
            raise ConfigError(f"{path}:{_explain(error, text, start, line)}") from None
        yield f"{path}:{line}", value


def _explain(error: ValueError, text: str, start: int, first_line: int) -> str:
    start_of_object, item = _locate(text, start)
    problem, position, cause = str(error), start_of_object, ""
    if isinstance(error, json.JSONDecodeError):
        problem, position = f"not JSON: {error.msg.removesuffix(' at')}", error.pos
        around = f"{text[max(position - 200, 0) : position]}\0{text[position : position + 200]}"
        cause = next((f" {why}" for sign, why in _CAUSES.items() if re.search(sign, around)), "")
    line = text.count("\n", 0, position) + 1
    column = position - text.rfind("\n", 0, position)
    place = f"column {column}"
    if item:
        place += f", in item {item}"
    elif line > first_line:
        place += f", in the value that starts on line {first_line}"
    return f"{line}: {problem} ({place}).{cause}"


def _locate(text: str, start: int) -> tuple[int, int]:
    """The start of the innermost object that has the fault, and its item in a list of objects.

    The fast parser tells neither, so the standard library's slow one reads the value again.
    """
    objects: list[int] = []
    items: list[int | None] = []  # the objects so far in each open list; None for an open object
    decoder: Any = json.JSONDecoder(object_pairs_hook=unique_keys)
    parse_object, parse_array = decoder.parse_object, decoder.parse_array

    def watched_object(place: tuple[str, int], *rest: Any) -> Any:
        objects.append(place[1] - 1)
        if items and items[-1] is not None:
            items[-1] += 1
        items.append(None)
        parsed = parse_object(place, *rest)
        del objects[-1], items[-1]
        return parsed

    def watched_array(*arguments: Any) -> Any:
        items.append(0)
        parsed = parse_array(*arguments)
        del items[-1]
        return parsed

    decoder.parse_object, decoder.parse_array = watched_object, watched_array
    with suppress(ValueError, StopIteration, RecursionError):
        json.scanner.py_make_scanner(decoder)(text, start)  # type: ignore[attr-defined]
    return objects[-1] if objects else start, next(filter(None, items), 0)
