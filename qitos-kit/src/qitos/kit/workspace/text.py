"""Reading text files of any size and common encoding.

A file's start decides its encoding. A byte that does not fit it is a *stray*, which is read as
Windows-1252, a superset of Latin-1; a Latin-1 file is simply ASCII with strays. So decoding never
fails, and every tool sees the same text however much of the file it reads.
"""

from __future__ import annotations

import codecs
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import IO

from qitos.sdk import FileOps, ToolError, check_cancelled

MAX_WHOLE_FILE = 16 * 2**20
SNIFF_BYTES = 8192

_CHUNK = 1 << 18
_BOMS = (
    (codecs.BOM_UTF32_LE, "utf-32-le"),  # before UTF-16, whose mark it starts with
    (codecs.BOM_UTF32_BE, "utf-32-be"),
    (codecs.BOM_UTF16_LE, "utf-16-le"),
    (codecs.BOM_UTF16_BE, "utf-16-be"),
    (codecs.BOM_UTF8, "utf-8"),
)
_BINARY_STARTS = (b"%PDF-", b"\x89PNG", b"\xff\xd8\xff", b"PK\x03\x04", b"\x1f\x8b")
_CONTROLS = bytes([*range(1, 7), *range(14, 27), *range(28, 32)])
_STRAY = re.compile("[\udc80-\udcff]")

LEGACY_BYTES = {bytes([b]).decode("cp1252", "ignore") or chr(b): b for b in range(128, 256)}
"""The byte that stands for each non-ASCII character of Windows-1252."""
_SHOWN = {chr(0xDC00 + byte): character for character, byte in LEGACY_BYTES.items()}


class BinaryFileError(ToolError):
    def __init__(self, path: str) -> None:
        super().__init__(f'"{path}" is a binary file. Only text files can be read or edited.')


@dataclass(frozen=True, slots=True)
class Encoding:
    name: str = "utf-8"
    bom: bytes = b""

    @property
    def is_wide(self) -> bool:
        return self.name not in ("utf-8", "ascii")

    @property
    def lossless(self) -> str:
        """The error handler with which decoding and then encoding gives the same bytes."""
        return "surrogatepass" if self.is_wide else "surrogateescape"


def sniff(head: bytes, path: str) -> Encoding:
    """The encoding of a file that starts with ``head``. Raises ``BinaryFileError``."""
    head = head[:SNIFF_BYTES]
    for bom, name in _BOMS:
        if head.startswith(bom):
            return Encoding(name, bom)
    if b"\0" in head:
        for name, high, low in (
            ("utf-16-le", head[1::2], head[::2]),
            ("utf-16-be", head[::2], head[1::2]),
        ):
            is_ascii = high.count(0) >= 0.9 * len(high) > 1 and b"\0" not in low
            if is_ascii and len(high) == len(low) and not _has_many_controls(low):
                return Encoding(name)
        raise BinaryFileError(path)
    if head.startswith(_BINARY_STARTS) or _has_many_controls(head):
        raise BinaryFileError(path)
    text = codecs.getincrementaldecoder("utf-8")("surrogateescape").decode(head)
    return Encoding("ascii" if is_legacy(text) else "utf-8")


def _has_many_controls(data: bytes) -> bool:
    return len(data) - len(data.translate(None, _CONTROLS)) > max(2, len(data) // 14)


def shown(text: str) -> str:
    """Losslessly decoded text as people read it, character for character."""
    return text if text.isascii() else _STRAY.sub(lambda stray: _SHOWN[stray[0]], text)


def is_legacy(text: str) -> bool:
    """Whether losslessly decoded text has more stray bytes than non-ASCII characters of UTF-8."""
    strays = 0 if text.isascii() else len(text) - len(_STRAY.sub("", text))
    return 2 * strays > len(text) - len(text.encode("ascii", "ignore"))


def decode_chunks(stream: IO[bytes], encoding: Encoding) -> Iterator[str]:
    """A file's text in bounded pieces, with its own line endings."""
    errors = "replace" if encoding.is_wide else encoding.lossless
    decoder = codecs.getincrementaldecoder(encoding.name)(errors)
    stream.seek(len(encoding.bom))
    while data := stream.read(_CHUNK):
        check_cancelled()
        yield shown(decoder.decode(data))
    yield shown(decoder.decode(b"", final=True))


def read_chunks(file_ops: FileOps, path: str) -> Iterator[str]:
    with file_ops.open_read(path) as stream:
        yield from decode_chunks(stream, sniff(stream.read(SNIFF_BYTES), path))


def read_text(file_ops: FileOps, path: str, max_bytes: int = MAX_WHOLE_FILE) -> str:
    """A whole file, with its own line endings. Raises ``ToolError`` if it is binary or too big."""
    require_at_most(file_ops, path, max_bytes)
    return "".join(read_chunks(file_ops, path))


def require_at_most(file_ops: FileOps, path: str, max_bytes: int) -> None:
    info = file_ops.stat(path)
    if info is not None and info.size > max_bytes:
        raise ToolError(
            f'"{path}" has {info.size:,} bytes, and the limit for this tool is {max_bytes:,}.'
        )


def encode_utf8(text: str) -> bytes:
    try:
        return text.encode()
    except UnicodeEncodeError as error:
        raise ToolError(f"The text holds a broken character, {text[error.start]!r}.") from None
