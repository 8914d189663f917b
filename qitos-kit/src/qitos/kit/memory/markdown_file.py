"""A memory that people can read, and that outlives the process."""

from __future__ import annotations

import codecs
import logging
import os
import threading
from collections import deque
from pathlib import Path
from typing import Any, BinaryIO

from qitos.kit.memory.markdown_format import HEADER, RecordReader, opening_fence, write_record
from qitos.kit.memory.records import Query
from qitos.sdk import ConfigError, Memory, MemoryRecord, check_counts

log = logging.getLogger("qitos")

_LANDMARK_BYTES = 256


class MarkdownFileMemory(Memory):
    """Appends each record to a Markdown file, and reads back what any writer has put there.

    Args:
        path: The file. The first record creates it, and its folder.
        max_in_memory: How many of the latest records can be retrieved. All stay in the file.
    """

    durable = True

    def __init__(self, path: str | Path = "memory.md", max_in_memory: int = 200) -> None:
        check_counts(1, max_in_memory=max_in_memory)
        self.path = Path(path).expanduser().absolute()
        self.max_in_memory = max_in_memory
        self._lock = threading.RLock()
        self._dropped = 0
        self._start_over()

    def append(self, item: MemoryRecord) -> None:
        from filelock import FileLock

        text = write_record(item)
        self.path.parent.mkdir(parents=True, exist_ok=True)
        with self._lock, FileLock(f"{self.path.resolve()}.lock"):
            self._catch_up()
            with self.path.open("ab") as file:
                file.write(((self._mend() if file.tell() else HEADER) + text).encode())

    def retrieve(
        self, query: Any = None, state: Any = None, observation: Any = None
    ) -> list[MemoryRecord]:
        """The latest records, oldest first. A query's text plays no part."""
        with self._lock:
            self._catch_up()
            return Query.of(query).latest(self._records)

    def evict(self) -> int:
        """How many records have left RAM since the last call."""
        with self._lock:
            self._catch_up()
            dropped, self._dropped = self._dropped, 0
        return dropped

    def reset(self, run_id: str | None = None) -> None:
        """Forget the records so far. The file keeps them, and a new memory would read them."""
        with self._lock:
            self._catch_up()
            self._records.clear()

    def snapshot(self) -> dict[str, Any]:
        return {}

    def _start_over(self) -> None:
        self._records: deque[MemoryRecord] = deque(maxlen=self.max_in_memory)
        self._reader = RecordReader(self.path.name)
        self._offset = 0
        self._landmark = self._unfinished_line = b""
        self._seen = (0, 0, 0)
        self._has_warned = False

    def _catch_up(self) -> None:
        """Read what has been added. A file that was changed in any other way is read anew."""
        try:
            with self.path.open("rb") as file:
                status = os.fstat(file.fileno())
                seen = (status.st_ino, status.st_size, status.st_mtime_ns)
                if seen == self._seen:
                    return
                file.seek(self._offset - len(self._landmark))
                has_grown = seen[0] == self._seen[0] and seen[1] > self._seen[1]
                if not has_grown or file.read(len(self._landmark)) != self._landmark:
                    self._start_over()
                    file.seek(0)
                self._read(file)
                self._seen = seen
        except FileNotFoundError:
            self._start_over()

    def _read(self, file: BinaryIO) -> None:
        self._unfinished_line = b""
        for line in file:
            if not self._offset:
                self._check_first_line(line)
            text = line.decode("utf-8" if self._offset else "utf-8-sig", "replace")
            if not line.endswith(b"\n") and text != self._reader.open_fence:
                self._unfinished_line = line  # another writer may be in the middle of it
                return
            if text.count("\ufffd") > line.count("\ufffd".encode()) and not self._has_warned:
                log.warning("%s is not all UTF-8, so some characters are lost.", self.path.name)
                self._has_warned = True
            if record := self._reader.feed(text):
                self._dropped += len(self._records) == self.max_in_memory
                self._records.append(record)
            self._offset += len(line)
            self._landmark = (self._landmark + line)[-_LANDMARK_BYTES:]

    def _check_first_line(self, line: bytes) -> None:
        if b"\0" in line or line.startswith(codecs.BOM_UTF16):
            raise ConfigError(f"{self.path.name} is not UTF-8 text. Save it as UTF-8.")
        if b"\r" in line.rstrip():
            raise ConfigError(f"{self.path.name} ends its lines with CR. Save it with LF or CRLF.")

    def _mend(self) -> str:
        """What closes a record that a crash cut off, so that it does not swallow the next."""
        fence = self._reader.open_fence or opening_fence(
            self._unfinished_line.decode(errors="replace")
        )
        return ("\n" if self._unfinished_line else "") + (f"{fence}\n" if fence else "")
