"""The head and tail of a stream of any length."""

from __future__ import annotations

from qitos.core._known_secrets import around, secret_reach


class OutputBuffer:
    """A buffer for a command's output.

    Holds at most about ``limit`` bytes: half from the start and half from the end.

    A secret that either cut would split is left out whole, since a part could not be redacted.
    """

    def __init__(self, limit: int) -> None:
        self._limit = limit
        self._head_size = limit // 2
        self._margin = secret_reach()  # kept beyond each cut, to see what lies across it
        self._head = bytearray()
        self._tail = bytearray()
        self._size = 0

    @property
    def truncated(self) -> bool:
        return self._size > self._limit

    def add(self, data: bytes) -> None:
        self._size += len(data)
        self._head += data[: self._head_size + self._margin - len(self._head)]
        self._tail += data
        del self._tail[: max(len(self._tail) - (self._limit - self._head_size + self._margin), 0)]

    def text(self) -> str:
        if not self.truncated:
            rest = self._tail[len(self._tail) - (self._size - len(self._head)) :]
            return (self._head + rest).decode("utf-8", "replace")
        head = self._head[: _around(self._head, self._head_size)[0]]
        tail_start = len(self._tail) - (self._limit - self._head_size)
        tail = self._tail[_around(self._tail, tail_start)[1] :]
        gap = f"\n[... {self._size - len(head) - len(tail):,} bytes left out ...]\n"
        return (head + gap.encode() + tail).decode("utf-8", "replace")


def _around(data: bytearray, at: int) -> tuple[int, int]:
    """``around`` in bytes of UTF-8."""
    offset = max(at - secret_reach(), 0)
    text = data[offset : at + secret_reach()].decode(errors="surrogateescape")
    middle = len(data[offset:at].decode(errors="surrogateescape"))
    start, end = around(text, middle)
    if start == end:
        return at, at
    before, through = (len(text[:n].encode(errors="surrogateescape")) for n in (start, end))
    return offset + before, offset + through
