"""A run's one event stream: kept in memory, written to its files, and passed to its listeners."""

from __future__ import annotations

import threading
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

from qitos.core.data import to_data
from qitos.core.errors import Cancelled, RunHalt
from qitos.core.message import Message
from qitos.engine._journal.signals import uninterrupted
from qitos.tracing._files import Event
from qitos.tracing._writer import RunFiles


class JournalFailed(RunHalt):
    """The trace cannot be written, so nothing more may happen."""


class Journal:
    """Each message, and each set of request options, is written once and then referred to."""

    def __init__(self) -> None:
        self.run_id = ""
        self.run_dir: str | None = None
        self.files: RunFiles | None = None
        self.parent: Journal | None = None
        self.events: list[Event] = []
        self.step: int | None = None
        self.listeners: list[Callable[[Event], None]] = []
        self.before_first_write: Callable[[], None] | None = None
        self._halt: RunHalt | None = None
        self._lock = threading.RLock()
        self._message_ids: dict[bytes, int] = {}
        self._message_count = 0
        self._options: list[dict[str, Any]] = []
        self._last_request: list[Message] = []
        self._last_spans: list[list[int]] = []
        self._last_size = 0

    @property
    def root(self) -> Journal:
        return self.parent.root if self.parent else self

    def write(self, event_type: str, fields: Mapping[str, Any], flush: bool = False) -> Event:
        with uninterrupted, self._lock:
            if prepare := self.before_first_write:
                self.before_first_write = None
                self.guarded(prepare)
            now = int(time.time() * 1e4) / 1e4  # round() would go by way of decimal text
            event = {"seq": len(self.events), "type": event_type, "step": self.step, "t": now}
            event |= fields
            self._store(event, flush)
            for listener in self.listeners:
                listener(event)
            return event

    def adopt(self, events: Iterable[Event], *, copy: bool) -> None:
        """Take over recorded events: this run's own, or a ``copy`` of its parent's."""
        for event in events:
            if copy:
                self._store({**event, "seq": len(self.events)}, flush=False)
            else:
                self.events.append(event)
            if event["type"] == "message":
                self._message_ids[Message(event["message"]).encoded] = self._message_count
                self._message_count += 1
            elif event["type"] == "options":
                self._options.append(event["options"])

    def add_step(self, row: Mapping[str, Any]) -> None:
        if files := self.files:
            self.guarded(files.add_step, row)

    def close(self) -> None:
        """Work abandoned on other threads can write no more after this."""
        with self._lock:
            self._halt = self._halt or Cancelled()
            if self.files:
                self.files.close()

    def refer_to_message(self, message: Message) -> int:
        with self._lock:
            if (index := self._message_ids.get(message.encoded)) is None:
                self.write("message", {"id": self._message_count, "message": message})
                index = self._message_ids[message.encoded] = self._message_count
                self._message_count += 1
            return index

    def refer_to_request(self, messages: list[Message], options: dict[str, Any]) -> dict[str, Any]:
        """``reused`` is the share, by size, that the request before this one also began with."""
        with uninterrupted, self._lock:
            shared = _shared_prefix(self._last_request, messages)
            if shared == len(self._last_request):
                spans, reused = [[*span] for span in self._last_spans], self._last_size
            else:
                spans, reused = self._spans([], messages[:shared]), _size(messages[:shared])
            self._last_spans = self._spans(spans, messages[shared:])
            self._last_request, self._last_size = messages, reused + _size(messages[shared:])
            return {
                "messages": self._last_spans,
                "options": self._refer_to_options(options),
                "reused": round(reused / max(self._last_size, 1), 3),
            }

    def guarded(self, write: Callable[..., object], *arguments: Any) -> None:
        if self._halt:
            raise self._halt
        try:
            write(*arguments)
        except OSError as error:
            self._halt = JournalFailed(f"The trace cannot be written: {error}.")
            raise self._halt from error

    def _store(self, event: Event, flush: bool) -> None:
        if self.files:
            self.guarded(self.files.add_event, event, flush)
        elif self._halt:
            raise self._halt
        self.events.append(event)

    def _spans(self, spans: list[list[int]], messages: Sequence[Message]) -> list[list[int]]:
        for index in map(self.refer_to_message, messages):
            if spans and spans[-1][1] == index:
                spans[-1][1] += 1
            else:
                spans.append([index, index + 1])
        return spans

    def _refer_to_options(self, options: dict[str, Any]) -> int:
        if options not in self._options and (options := to_data(options)) not in self._options:
            self.write("options", {"id": len(self._options), "options": options})
            self._options.append(options)
        return self._options.index(options)


def _shared_prefix(old: list[Message], new: list[Message]) -> int:
    if new[: len(old)] == old:
        return len(old)
    return next((i for i, (a, b) in enumerate(zip(old, new, strict=False)) if a != b), len(new))


def _size(messages: Sequence[Message]) -> int:
    return sum([len(message.encoded) for message in messages])
