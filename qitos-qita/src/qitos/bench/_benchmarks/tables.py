"""Rows from a JSONL, JSON, CSV or Parquet file, as people and their programs save them."""

from __future__ import annotations

import csv
import io
import itertools
import json
import logging
import re
import unicodedata
from collections.abc import Collection, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

from qitos.bench._benchmarks.json_rows import json_rows
from qitos.sdk import ConfigError, install_command, shorten

MAX_BYTES = 200_000_000

Record = tuple[str, dict[str, Any]]
"""Where a row is, and its values by ``column_key``."""

_DELIMITERS = ",;\t|"
_HEADER_WITHIN_ROWS, _HEADER_WITHIN_CHARS = 50, 100_000
_TOO_LARGE = f"over {MAX_BYTES // 10**6} MB. Split it."

log = logging.getLogger("qitos")


def column_key(name: str) -> str:
    """Column names ignore case and spacing: ``Task ID`` is ``task_id``."""
    name = unicodedata.normalize("NFKC", name).replace("\ufeff", "").replace("\u200b", "")
    return re.sub(r"[\s_-]+", "_", name.strip().casefold())


def is_blank(value: Any) -> bool:
    """NaN is how data frames write an empty cell."""
    return value is None or value != value or (isinstance(value, str) and not value.strip())


def read_table(
    path: Path,
    known_columns: Collection[str],
    encoding: str | None = None,
    columns: Sequence[str] = (),
) -> Iterator[Record]:
    """The header of a CSV file is ``columns``, or the first row with the most ``known_columns``."""
    raw = _read_bytes(path)
    if raw.startswith(b"PAR1") or path.suffix.lower() == ".parquet":
        return records(_parquet_rows(path, raw))
    text = _decode(path, raw, encoding).lstrip("\ufeff").rstrip("\x1a\0")
    text = re.sub(r"\r*\n|\r", "\n", text) if "\r" in text else text
    if text.startswith("```"):
        raise ConfigError(f"{path}:1: remove the Markdown fence around the tasks.")
    is_json = path.suffix.lower() in (".json", ".jsonl", ".ndjson")
    if is_json or (path.suffix.lower() not in (".csv", ".tsv") and re.match(r"\s*[\[{]", text)):
        return records(json_rows(path, text, lambda name: column_key(name) in known_columns))
    return _csv_records(path, text, known_columns, columns)


def records(rows: Iterable[tuple[str, Any]]) -> Iterator[Record]:
    for where, value in rows:
        if not isinstance(value, dict):
            raise ConfigError(f"{where}: a task must be a JSON object.")
        row = {column_key(str(name)): item for name, item in value.items()}
        if len(row) < len(value):
            raise ConfigError(f"{where}: two keys differ only in case or spacing.")
        yield where, row


def _read_bytes(path: Path) -> bytes:
    try:
        if path.stat().st_size > MAX_BYTES:
            raise ConfigError(f"{path}: the file is {_TOO_LARGE}")
        raw = path.read_bytes()
    except OSError as error:
        raise ConfigError(f"{path}: {error.strerror}.") from error
    if raw.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0", b"\x1f\x8b")):
        raise ConfigError(f"{path}: this is a workbook or an archive. Save it as CSV or JSONL.")
    if raw.startswith(b"version https://git-lfs"):
        raise ConfigError(f"{path}: this is a Git LFS pointer, not the data. Run: git lfs pull")
    return raw


def _decode(path: Path, raw: bytes, encoding: str | None) -> str:
    if encoding:
        try:
            return raw.decode(encoding)
        except (LookupError, UnicodeError) as error:
            raise ConfigError(f'{path}: it cannot be read as "{encoding}": {error}.') from None
    from bs4 import UnicodeDammit

    # As user_encodings they come after a BOM, which the library removes before it decodes.
    read = UnicodeDammit(raw, user_encodings=[json.detect_encoding(raw), "cp1252"])
    advice = "name its encoding with the benchmark's option, as in encoding: gbk."
    used = "" if read.contains_replacement_characters else str(read.original_encoding)
    # If some of it is UTF-8, then reading it all as Windows-1252 would garble that part.
    if used == "cp1252" and raw.decode("utf-8", "ignore").isascii():
        log.warning("%s was read as Windows-1252. If that is wrong, %s", path, advice)
    elif raw and not used.startswith("utf"):
        line = raw.decode("utf-8", "replace").partition("\ufffd")[0].count("\n") + 1
        raise ConfigError(
            f"{path}:{line}: this is not UTF-8, UTF-16 or Windows-1252. "
            f"Save the file as UTF-8, or {advice}"
        )
    return read.unicode_markup or ""


def _parquet_rows(path: Path, raw: bytes) -> list[tuple[str, Any]]:
    try:
        import pyarrow.parquet
    except ImportError:
        install = install_command("qitos-qita", "parquet")
        raise ConfigError(f"{path}: Parquet needs pyarrow. Install it with: {install}") from None
    rows, size = [], 0
    try:
        for batch in pyarrow.parquet.ParquetFile(pyarrow.BufferReader(raw)).iter_batches(64):
            if (size := size + batch.nbytes) > MAX_BYTES:
                raise ConfigError(f"{path}: unpacked, the file is {_TOO_LARGE}")
            rows += batch.to_pylist(maps_as_pydicts="strict")
    except (pyarrow.ArrowException, OSError, KeyError) as error:
        raise ConfigError(f"{path}: this cannot be read as Parquet: {error}") from None
    return [(f"{path}: row {number}", row) for number, row in enumerate(rows, 1)]


def _csv_records(
    path: Path, text: str, known_columns: Collection[str], columns: Sequence[str]
) -> Iterator[Record]:
    csv.field_size_limit(max(csv.field_size_limit(), len(text)))
    top = text[:_HEADER_WITHIN_CHARS].split("\n")[:_HEADER_WITHIN_ROWS]
    header: list[str] = []
    if not columns and (found := _find_header(top, known_columns)):
        delimiter, skipped = found
    else:
        delimiter, skipped = _steadiest_delimiter(top), 0
        header = _header(str(path), list(columns) or _unnamed_columns(path, top, delimiter))
    lines = itertools.islice(io.StringIO(text), skipped, None)
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=True)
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


def _cells(line: str, delimiter: str) -> list[str]:
    return next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])


def _find_header(lines: list[str], known_columns: Collection[str]) -> tuple[str, int] | None:
    """The delimiter, and the number of lines above the header."""

    def known(choice: tuple[str, int]) -> int:
        names = map(column_key, _cells(lines[choice[1]], choice[0]))
        return len({*names}.intersection(known_columns))

    best = max(((d, line) for line in range(len(lines)) for d in _DELIMITERS), key=known)
    return best if known(best) else None


def _steadiest_delimiter(lines: list[str]) -> str:
    """The one that splits the most lines. Of equals, the one that is rarest in prose."""
    unquoted = [re.sub(r'"[^"]*"', "", line) for line in lines]
    return max("\t;|,", key=lambda delimiter: sum(delimiter in line for line in unquoted))


def _unnamed_columns(path: Path, lines: list[str], delimiter: str) -> list[str]:
    """A first row of a text and a number is a task, since no column is named by a number."""
    rows = ([cell.strip() for cell in _cells(line, delimiter)] for line in lines)
    first = next(filter(any, rows), None)
    if first is None or (len(first) == 2 and re.fullmatch(r"[-−]?\d[\d,. ]*", first[1])):
        return ["question", "answer"]
    raise ConfigError(
        f"{path}: no column is the objective. The first row is: {shorten(', '.join(first), 200)}. "
        "If that is the header, choose one with fields: {objective: COLUMN}. If there is no "
        "header, add one, or name the columns as in columns: [question, answer]."
    )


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
