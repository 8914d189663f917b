"""The head and tail of a stream of any length."""

from __future__ import annotations


class OutputBuffer:
    """Holds at most about ``limit`` bytes: half from the start and half from the end."""

    def __init__(self, limit: int) -> None:
        self._head_size = limit // 2
        self._tail_size = limit - self._head_size
        self._head = bytearray()
        self._tail = bytearray()
        self._dropped = 0

    @property
    def truncated(self) -> bool:
        return self._dropped > 0

    def add(self, data: bytes) -> None:
        room = self._head_size - len(self._head)
        self._head += data[:room]
        self._tail += data[room:]
        if (excess := len(self._tail) - self._tail_size) > 0:
            del self._tail[:excess]
            self._dropped += excess

    def text(self) -> str:
        gap = f"\n[... {self._dropped:,} bytes left out ...]\n" if self._dropped else ""
        return (self._head + gap.encode() + self._tail).decode("utf-8", "replace")
