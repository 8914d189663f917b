"""Rows from a JSONL, JSON or CSV file, as people and their programs save them."""

from __future__ import annotations

import codecs
import csv
import io
import itertools
import json
import re
import unicodedata
from collections.abc import Collection, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from qitos.config.documents import unique_keys
from qitos.core.errors import ConfigError

MAX_BYTES = 200_000_000

Record = tuple[str, dict[str, Any]]
"""Where a row is, and its values by ``column_key``."""

_BOMS = {
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
}
_DELIMITERS = ",;\t|"
_HEADER_WITHIN_ROWS, _HEADER_WITHIN_CHARS = 50, 100_000


def column_key(name: str) -> str:
    """Column names ignore case and spacing: ``Task ID`` is ``task_id``."""
    name = unicodedata.normalize("NFKC", name).replace("\ufeff", "").replace("\u200b", "")
    return re.sub(r"[\s_-]+", "_", name.strip().casefold())


def read_table(path: Path, known_columns: Collection[str]) -> Iterator[Record]:
    """The header of a CSV file is the first row with the most ``known_columns``."""
    text = _read_text(path)
    is_json = path.suffix.lower() in (".json", ".jsonl", ".ndjson")
    if is_json or (path.suffix.lower() not in (".csv", ".tsv") and re.match(r"\s*[\[{]", text)):
        return _json_records(path, text)
    return _csv_records(path, text, known_columns)


def _read_text(path: Path) -> str:
    try:
        if path.stat().st_size > MAX_BYTES:
            raise ConfigError(f"{path}: the file is over {MAX_BYTES // 10**6} MB. Split it.")
        raw = path.read_bytes()
    except OSError as error:
        raise ConfigError(f"{path}: {error.strerror}.") from error
    if raw.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0", b"\x1f\x8b", b"PAR1")):
        raise ConfigError(f"{path}: this is a workbook or an archive. Save it as CSV or JSONL.")
    text = _decode(path, raw).lstrip("\ufeff").rstrip("\x1a\0")
    return re.sub(r"\r*\n|\r", "\n", text) if "\r" in text else text


def _decode(path: Path, raw: bytes) -> str:
    encoding = next((name for bom, name in _BOMS.items() if raw.startswith(bom)), "utf-8")
    if encoding == "utf-8" and (zero := raw.find(b"\0", 0, 16)) >= 0:
        encoding = "utf-16-le" if zero % 2 else "utf-16-be"
    try:
        return raw.decode(encoding)
    except UnicodeDecodeError as error:
        # If some of it is UTF-8, then reading it all as Windows-1252 would garble that part.
        if encoding == "utf-8" and raw.decode("utf-8", "ignore").isascii():
            with suppress(UnicodeDecodeError):
                return raw.decode("cp1252")
        line = raw.count(b"\n", 0, error.start) + 1
        raise ConfigError(
            f"{path}:{line}: this is not UTF-8, UTF-16 or Windows-1252. Save the file as UTF-8."
        ) from None


def _json_records(path: Path, text: str) -> Iterator[Record]:
    values = list(_json_values(path, text))
    if len(values) == 1 and (items := _items_of(values[0][1])) is not None:
        values = [(f"{path}: item {number}", item) for number, item in enumerate(items, 1)]
    for where, value in values:
        if not isinstance(value, dict):
            raise ConfigError(f"{where}: a task must be a JSON object.")
        row = {column_key(name): item for name, item in value.items()}
        if len(row) < len(value):
            raise ConfigError(f"{where}: two keys differ only in case or spacing.")
        yield where, row


def _items_of(document: Any) -> list[Any] | None:
    """The list in ``[...]`` or ``{"tasks": [...]}``."""
    if isinstance(document, dict):
        keys = [key for key in document if column_key(key) in ("tasks", "data", "samples")]
        document = document[keys[0]] if len(keys) == 1 else None
        is_tasks = isinstance(document, list) and any(isinstance(item, dict) for item in document)
        return document if is_tasks else None
    return document if isinstance(document, list) else None


def _json_values(path: Path, text: str) -> Iterator[tuple[str, Any]]:
    """One value after another, so that JSON, JSONL and indented JSONL read alike."""
    decoder, start_of_value = (
        json.JSONDecoder(object_pairs_hook=unique_keys),
        re.compile(r"[^\s\ufeff]"),
    )
    line, start, end = 1, 0, 0
    while found := start_of_value.search(text, end):
        line, start = line + text.count("\n", start, found.start()), found.start()
        try:
            value, end = decoder.raw_decode(text, start)
        except json.JSONDecodeError as error:
            begun = f" (in the value that starts on line {line})" if error.lineno > line else ""
            raise ConfigError(f"{path}:{error.lineno}: not JSON: {error.msg}{begun}.") from None
        except (ValueError, RecursionError) as error:
            raise ConfigError(f"{path}:{line}: {error}.") from None
        yield f"{path}:{line}", value


def _csv_records(path: Path, text: str, known_columns: Collection[str]) -> Iterator[Record]:
    csv.field_size_limit(max(csv.field_size_limit(), len(text)))
    delimiter, skipped = _find_header(text, known_columns)
    lines = itertools.islice(io.StringIO(text), skipped, None)
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=True)
    header: list[str] = []
    while True:
        where = f"{path}:{skipped + reader.line_num + 1}"
        try:
            cells = [cell.strip() for cell in next(reader)]
        except StopIteration:
            return
        except csv.Error as error:
            raise ConfigError(
                f"{where}: a quote is not closed, or has text after it ({error}). "
                'Inside quotes, write " as "".'
            ) from None
        if not header:
            header = _header(where, cells)
        elif any(cells) and not _repeats(header, cells):
            if any(cells[len(header) :]):
                raise ConfigError(
                    f"{where}: the row has more cells than the header's {len(header)}. "
                    f"Put text that holds {delimiter!r} in quotes."
                )
            yield where, dict(itertools.zip_longest(header, cells[: len(header)], fillvalue=""))


def _find_header(text: str, known_columns: Collection[str]) -> tuple[str, int]:
    """The delimiter, and the number of lines above the header."""
    lines = text[:_HEADER_WITHIN_CHARS].split("\n")[:_HEADER_WITHIN_ROWS]

    def fit(choice: tuple[str, int]) -> tuple[int, int]:
        cells = next(csv.reader([lines[choice[1]]], delimiter=choice[0], skipinitialspace=True), [])
        known = {column_key(cell) for cell in cells}.intersection(known_columns)
        return len(known), sum(map(bool, cells)) if not known else 0

    return max(((d, line) for line in range(len(lines)) for d in _DELIMITERS), key=fit)


def _header(where: str, cells: list[str]) -> list[str]:
    header = [column_key(cell) for cell in cells]
    while header and not header[-1]:
        header.pop()
    if twice := [name for name in header if name and header.count(name) > 1]:
        raise ConfigError(f'{where}: the column "{twice[0]}" appears twice.')
    return header


def _repeats(header: list[str], cells: list[str]) -> bool:
    """Files that were joined end to end have their header again."""
    pairs = zip(header, cells, strict=False)
    return len(cells) >= len(header) and all(name == column_key(cell) for name, cell in pairs)
