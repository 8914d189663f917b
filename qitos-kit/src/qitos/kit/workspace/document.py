"""A text file being edited. All bytes but the edited ones are written back as they were read."""

from __future__ import annotations

import re
from collections.abc import Iterator
from contextlib import contextmanager

from qitos.kit.workspace.base import Result, success
from qitos.kit.workspace.text import (
    LEGACY_BYTES,
    MAX_WHOLE_FILE,
    BinaryFileError,
    Encoding,
    encode_utf8,
    is_legacy,
    require_at_most,
    shown,
    sniff,
)
from qitos.sdk import FileOps, ToolError

_ENDING = re.compile(r"\r?\n")
_AS_STRAY_BYTES = {ord(character): 0xDC00 + byte for character, byte in LEGACY_BYTES.items()}
_APPEND_SAMPLE = 1 << 16


def plain_newlines(text: str) -> str:
    return text.replace("\r\n", "\n")


class Document:
    """``text`` is what a model sees: readable characters, and ``\\n`` for every line ending."""

    def __init__(self, data: bytes, path: str, encoding: Encoding | None = None) -> None:
        self.path = path
        self._encoding = encoding = encoding or sniff(data, path)
        try:
            self._raw = data.removeprefix(encoding.bom).decode(encoding.name, encoding.lossless)
        except UnicodeDecodeError:
            raise ToolError(f'"{path}" starts as {encoding.name} but is damaged.') from None
        self.text = plain_newlines(shown(self._raw))

    @property
    def line_count(self) -> int:
        return self.text.count("\n") + (self.text[-1:] not in ("", "\n"))

    def line_of(self, offset: int) -> int:
        return self.text.count("\n", 0, offset) + 1

    def start_of(self, line: int) -> int:
        """Where a line starts in ``text``. For a line past the last, that is the end."""
        offset = 0
        for _ in range(min(line - 1, self.line_count)):
            offset = self.text.find("\n", offset) + 1 or len(self.text)
        return offset

    def lines(self, first: int, last: int) -> list[str]:
        text = self.text[self.start_of(first) : self.start_of(last + 1)]
        return text.removesuffix("\n").split("\n") if text else []

    def replace(self, start: int, end: int, new: str) -> None:
        """Put ``new``, which has plain newlines, in place of ``text[start:end]``."""
        old = self.text[start:end]
        head = _shared_start(old, new)
        tail = _shared_start(old[head:][::-1], new[head:][::-1])
        start, end = self._raw_offset(start + head), self._raw_offset(end - tail)
        middle = self._spelt(new[head : len(new) - tail], start, end)
        self._raw = self._raw[:start] + middle + self._raw[end:]
        self.text = plain_newlines(shown(self._raw))

    def encode_addition(self, text: str) -> bytes:
        """``text`` as it should be appended to this file."""
        if "\n" not in self._raw:  # there are no endings to follow
            return self._encode(self._in_charset(text))
        return self._encode(self._spelt(plain_newlines(text), len(self._raw), len(self._raw)))

    def to_bytes(self) -> bytes:
        return self._encoding.bom + self._encode(self._raw)

    def _encode(self, raw: str) -> bytes:
        return raw.encode(self._encoding.name, self._encoding.lossless)

    def _raw_offset(self, offset: int) -> int:
        position = self._raw.find("\r\n")
        while 0 <= position < offset:
            offset += 1
            position = self._raw.find("\r\n", position + 2)
        return offset

    def _spelt(self, text: str, start: int, end: int) -> str:
        """New text with the endings of the lines that it replaces, or else of those around it."""
        *lines, rest = self._in_charset(text).split("\n")
        endings = _ENDING.findall(self._raw, start, end)[: len(lines)]
        newline = self._raw.find("\n", start)
        newline = self._raw.rfind("\n") if newline < 0 else newline
        usual = "\r\n" if newline > 0 and self._raw[newline - 1] == "\r" else "\n"
        endings += [usual] * (len(lines) - len(endings))
        return "".join(map(str.__add__, lines, endings)) + rest

    def _is_legacy(self) -> bool:
        """The first letter of Latin-1 may come long after the part that decided the encoding."""
        is_unmarked = self._encoding == Encoding("utf-8")
        return self._encoding.name == "ascii" or (is_unmarked and is_legacy(self._raw))

    def _in_charset(self, text: str) -> str:
        encode_utf8(text)  # refuses half a surrogate pair, which would be written as a stray byte
        if text.isascii() or not self._is_legacy():
            return text
        for character in text:
            if not character.isascii() and character not in LEGACY_BYTES:
                raise ToolError(
                    f'"{self.path}" is in Latin-1, which has no "{character}". '
                    "Write it as an escape, or convert the file to UTF-8 first."
                )
        return text.translate(_AS_STRAY_BYTES)


def _shared_start(one: str, other: str) -> int:
    differences = (i for i, (a, b) in enumerate(zip(one, other, strict=False)) if a != b)
    return next(differences, min(len(one), len(other)))


@contextmanager
def editing(file_ops: FileOps, path: str) -> Iterator[Document]:
    """Read a file, and unless the block raises, write it back atomically."""
    file_ops.read(path, limit=0)  # a missing file is reported before the lock makes its folder
    require_at_most(file_ops, path, MAX_WHOLE_FILE)
    with file_ops.lock(path):
        before = file_ops.read(path)
        document = Document(before, file_ops.relative(path))
        if "\0" in document.text:
            raise BinaryFileError(path)
        yield document
        if (after := document.to_bytes()) != before:
            file_ops.write(path, after)


def append_text(file_ops: FileOps, path: str, text: str) -> int:
    """Append in the encoding and line endings of the file's last part. Gives the bytes added."""
    with file_ops.lock(path):
        info = file_ops.stat(path)
        if info is None:
            data = encode_utf8(text)
        else:
            encoding = sniff(file_ops.read(path, limit=_APPEND_SAMPLE), path)
            data = _last_part(file_ops, path, info.size, encoding).encode_addition(text)
        file_ops.append(path, data)
    return len(data)


def _last_part(file_ops: FileOps, path: str, size: int, encoding: Encoding) -> Document:
    start = max(size - _APPEND_SAMPLE, 0) // 4 * 4  # on a boundary of UTF-16 and UTF-32
    sample = file_ops.read(path, start, 2 * _APPEND_SAMPLE)
    if start and encoding.name == "utf-8":
        sample = sample.lstrip(bytes(range(0x80, 0xC0)))  # the rest of a character cut in two
    return Document(sample, path, encoding)


def write_text(file_ops: FileOps, path: str, text: str) -> Result:
    """Make ``text``, in UTF-8, the whole of a file."""
    if path.endswith("/"):
        raise ToolError(f'"{path}" names a folder. Give the name of a file.')
    data = encode_utf8(text)
    is_new = file_ops.stat(path) is None
    with file_ops.lock(path):
        file_ops.write(path, data)
    return success(path=file_ops.relative(path), size=len(data), created=is_new)
