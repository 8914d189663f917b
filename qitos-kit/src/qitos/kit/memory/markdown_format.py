"""The format of a memory file: a heading, some fields and a fenced block for each record."""

from __future__ import annotations

import json
import logging
import re
from datetime import UTC, datetime
from typing import Any

from qitos.sdk import ConfigError, MemoryRecord, dumps, to_data

log = logging.getLogger("qitos")

VERSION = 1
HEADER = f"<!-- qitos-memory {VERSION} -->\n"

_VERSION = re.compile(r"<!-- qitos-memory (\d{1,9}) -->")
_HEADING = re.compile(r"## Step (-?\d{1,18}) · (.*)")
_FIELD = re.compile(r"- (\w+): (.*)")
_FENCE = re.compile(r"(`{3,})[^`]*")
_PLAIN_ROLE = re.compile(r"\w[\w.-]*")


def write_record(record: MemoryRecord) -> str:
    content, role = to_data(record.content), to_data(record.role)
    text = content if isinstance(content, str) else json.dumps(content, ensure_ascii=False)
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
    lines = [
        "",
        f"## Step {record.step_id:d} · {role if _PLAIN_ROLE.fullmatch(role) else dumps(role)}",
        f"- time_utc: {datetime.now(UTC).isoformat(timespec='seconds')}",
        *([] if isinstance(content, str) else ["- format: json"]),
        *([f"- metadata: {dumps(to_data(record.metadata))}"] if record.metadata else []),
        *("", f"{fence}text", text, fence, ""),
    ]
    return "\n".join(lines)


def opening_fence(line: str) -> str | None:
    match = _FENCE.fullmatch(line)
    return match[1] if match else None


class RecordReader:
    """Takes a file line by line. What is not a record, such as a person's notes, is skipped."""

    def __init__(self, name: str) -> None:
        self.open_fence: str | None = None
        self._name = name
        self._heading: re.Match[str] | None = None
        self._fields: dict[str, str] = {}
        self._body: list[str] = []
        self._line_end = "\n"

    def feed(self, line: str) -> MemoryRecord | None:
        """The record that ``line`` completes, if any."""
        bare = line.rstrip()
        if self.open_fence:
            if bare == self.open_fence:
                return self._close()
            self._body.append(line)
        elif fence := opening_fence(bare):
            self.open_fence, self._body = fence, []
            self._line_end = "\r\n" if line.endswith("\r\n") else "\n"
        elif heading := _HEADING.fullmatch(bare):
            self._heading, self._fields = heading, {}
        elif field := _FIELD.fullmatch(bare):
            self._fields[field[1]] = field[2]
        elif (version := _VERSION.search(bare)) and int(version[1]) > VERSION:
            raise ConfigError(
                f"{self._name} is a memory file of version {version[1]}, and this QitOS reads up "
                f"to version {VERSION}. Upgrade QitOS."
            )
        return None

    def _close(self) -> MemoryRecord | None:
        heading, self._heading, self.open_fence = self._heading, None, None
        if heading is None:
            return None
        text = "".join(self._body).replace(self._line_end, "\n").removesuffix("\n")
        where = f'{self._name}, under "{heading[0]}"'
        metadata = _json_or_text(self._fields.get("metadata", "{}"), where)
        return MemoryRecord(
            str(_json_or_text(heading[2], where)) if heading[2].startswith('"') else heading[2],
            _json_or_text(text, where) if self._fields.get("format") == "json" else text,
            int(heading[1]),
            metadata if isinstance(metadata, dict) else {"text": metadata},
        )


def _json_or_text(text: str, where: str) -> Any:
    try:
        return json.loads(text)
    except (ValueError, RecursionError):  # edited by hand or cut off by a crash: still worth having
        log.warning("%s: what should be JSON is not, and is read as text.", where)
        return text
