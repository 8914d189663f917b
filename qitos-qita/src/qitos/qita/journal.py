"""Reads any part of ``events.jsonl`` without the rest, while it is being written too.

Steps are in order and each line begins with its step, so a step is found by bisecting the file.
"""

from __future__ import annotations

import os
import re
from collections.abc import Container, Iterator
from typing import Any, BinaryIO

from qitos.qita.reading import MISSHAPEN, parse_object
from qitos.sdk import Event, RunFolder, TraceError

DAMAGE = "damage"
"""The type of the event that stands for a line that cannot be read."""

HEAD = re.compile(rb'\{"seq": ?(\d{1,18}), ?"type": ?"([^"]*)", ?"step": ?(?:(\d{1,18})|null),')
_TAIL_BYTES = 1024


class EventReader:
    def __init__(self, run_dir: str) -> None:
        self._run_dir = run_dir
        self._path = f"{run_dir}/{RunFolder.EVENTS}"

    def events(
        self, first: int = 0, end: int | None = None, types: Container[str] | None = None
    ) -> Iterator[Event]:
        """The events from step ``first`` until step ``end``, with images left as asset names."""
        with open(self._path, "rb") as stream:
            stream.seek(_find_step(stream, first) if first else 0)
            expected: int | None = None if first else 0
            for line in stream:
                if not line.endswith(b"\n"):  # being written, or torn by a crash
                    return
                head = HEAD.match(line)
                if head is None:
                    yield _damage(expected or 0, "the line is not an event")
                    expected = (expected or 0) + 1
                    continue
                seq = int(head[1])
                if expected is not None and seq != expected:
                    yield _damage(expected, f"expected event {expected}, found {seq}")
                if end is not None and head[3] and int(head[3]) >= end:
                    return
                expected = seq + 1
                if types is None or head[2].decode(errors="replace") in types:
                    yield self.parse(line, seq)

    def has_ended(self) -> bool:
        last = next(self._heads_from_the_end(), None)
        return last is not None and last[2] == b"run_end"

    def end(self) -> Event | None:
        """The last event, if it ended the run."""
        last = next(self._heads_from_the_end(), None)
        return self.parse(last.string, int(last[1])) if last and last[2] == b"run_end" else None

    def last_step_end(self) -> Event | None:
        ends = (head for head in self._heads_from_the_end() if head[2] == b"step_end")
        events = (self.parse(head.string, int(head[1])) for head in ends)
        return next((event for event in events if event["type"] != DAMAGE), None)

    def step_count(self) -> int:
        """One more than the last step that has an event."""
        return next((int(head[3]) + 1 for head in self._heads_from_the_end() if head[3]), 0)

    def _heads_from_the_end(self) -> Iterator[re.Match[bytes]]:
        with open(self._path, "rb", buffering=0) as stream:
            end, size = stream.seek(0, os.SEEK_END), _TAIL_BYTES
            while end:
                start = max(end - size, 0)
                # What follows the last newline is incomplete, and so may the first line be.
                lines = os.pread(stream.fileno(), end - start, start).split(b"\n")[:-1]
                for line in reversed(lines[1:] if start else lines):
                    if head := HEAD.match(line):
                        yield head
                end = start + len(lines[0]) + 1 if start and lines else start
                size *= 4

    def parse(self, line: bytes, seq: int) -> Event:
        try:
            event = parse_object(line)
            if RunFolder.ASSETS in event:
                event[RunFolder.ASSETS] = [
                    path for path in event[RunFolder.ASSETS] if _is_text(event, path)
                ]
                RunFolder(self._run_dir).restore_assets(event, f"{RunFolder.EVENTS}:{seq + 1}")
        except TraceError as error:
            return {"type": DAMAGE, "step": None, "data": str(error)}
        except MISSHAPEN:
            return _damage(seq, "the line is not JSON")
        return event


def _damage(seq: int, cause: str) -> Event:
    return {
        "type": DAMAGE,
        "step": None,
        "data": f"{RunFolder.EVENTS}:{seq + 1}: damaged: {cause}.",
    }


def _is_text(holder: Any, path: list[Any]) -> bool:
    for part in path:
        holder = holder[part]
    return str(holder).endswith(".txt")


def _find_step(stream: BinaryIO, step: int) -> int:
    """The offset of the first line of ``step`` or of a later one."""
    low, high = 0, stream.seek(0, os.SEEK_END)
    while low < high:
        middle = (low + high) // 2
        _, found = _next_step(stream, middle)
        low, high = (middle + 1, high) if found is not None and found < step else (low, middle)
    return _next_step(stream, low)[0]


def _next_step(stream: BinaryIO, offset: int) -> tuple[int, int | None]:
    """The offset and step of the first line from ``offset`` on that belongs to a step."""
    stream.seek(max(offset - 1, 0))
    if offset:
        stream.readline()
    while line := stream.readline():
        if (head := HEAD.match(line)) and head[3]:
            return stream.tell() - len(line), int(head[3])
    return stream.tell(), None
