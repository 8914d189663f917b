"""An EPUB's chapters in reading order. Nothing is extracted, and inflating is bounded."""

from __future__ import annotations

import posixpath
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from urllib.parse import unquote
from xml.etree.ElementTree import Element, ParseError

from defusedxml.ElementTree import fromstring
from w3lib.encoding import html_to_unicode

from qitos.kit.workspace._gaps import warn
from qitos.sdk import MAX_TAGS, FileOps, Page, ToolError, check_cancelled, html_to_text, redact

MAX_MEMBER_BYTES = 10_000_000
MAX_BOOK_BYTES = 50_000_000

_DAMAGE = (zipfile.BadZipFile, zlib.error, EOFError, NotImplementedError, UnicodeError)
_EPUB_TYPE = "{http://www.idpf.org/2007/ops}type"


@contextmanager
def open_book(file_ops: FileOps, path: str) -> Iterator[Book]:
    name = file_ops.relative(path)
    with file_ops.open_read(path) as stream:
        try:
            with zipfile.ZipFile(stream) as archive:
                yield Book(archive, name)
        except _DAMAGE as error:
            raise ToolError(f"{name} is not an EPUB, or is damaged: {error}.") from None


class Book:
    def __init__(self, archive: zipfile.ZipFile, name: str) -> None:
        self._archive, self._room, self.name = archive, MAX_BOOK_BYTES, name
        self._folded = {member.casefold(): member for member in archive.namelist()}
        root = self._xml("META-INF/container.xml").find(".//{*}rootfile[@full-path]")
        if root is None:
            raise ToolError(f"{name} is damaged: its container.xml names no package file.")
        self._package_path = _resolve("", root.attrib["full-path"])
        package = self._xml(self._package_path)
        self._items = {item.get("id"): item for item in package.iterfind(".//{*}item")}
        self.title = _text_of(package.find(".//{*}title"))
        self.authors = [_text_of(creator) for creator in package.iterfind(".//{*}creator")]
        spine = [ref.get("idref") for ref in package.iterfind(".//{*}itemref")]
        self.chapters = [self._path_of(self._items[ref]) for ref in spine if ref in self._items]
        if not self.chapters:
            raise ToolError(f"{name} is damaged: its spine lists no chapters.")
        if missing := len(spine) - len(self.chapters):
            warn(f"{name} is damaged: it lacks {missing} of the chapters that its spine lists.")

    def chapter(self, index: int) -> Page:
        """A chapter's text, titled by the table of contents or else by the chapter itself."""
        path = self.chapters[index]
        if path in self._encrypted:
            raise ToolError(f"{self.name} is protected by DRM, so its text cannot be read.")
        is_picture = path.lower().endswith((".jpg", ".jpeg", ".png", ".gif", ".webp"))
        page = html_to_text("" if is_picture else _decode(self._read(path)))
        if page.truncated:
            raise ToolError(f"{self.name}: {path} has more than {MAX_TAGS:,} tags.")
        own_title = page.title if page.title != self.title else ""
        title = self._contents.get(path) or own_title or redact(page.text.partition("\n")[0])[:80]
        return Page(title, redact(page.text))  # before it is cut into pages

    def chapter_title(self, index: int) -> str:
        path = self.chapters[index]
        if path.casefold() not in self._folded:
            return "(missing from the file)"
        return self._contents.get(path) or self.chapter(index).title

    @cached_property
    def _contents(self) -> dict[str, str]:
        """Titles by path. The first entry for a file names it; later ones name its sections."""
        for item in sorted(self._items.values(), key=lambda item: not _is_nav(item)):
            if _is_nav(item) or item.get("media-type") == "application/x-dtbncx+xml":
                path = self._path_of(item)
                if path.casefold() in self._folded and (entries := _entries(self._read(path))):
                    return {_resolve(path, link): title for link, title in reversed(entries)}
        return {}

    @cached_property
    def _encrypted(self) -> set[str]:
        if "meta-inf/encryption.xml" not in self._folded:
            return set()
        references = self._xml("META-INF/encryption.xml").iterfind(".//{*}CipherReference")
        return {_resolve("", reference.get("URI", "")) for reference in references}

    def _path_of(self, item: Element) -> str:
        return _resolve(self._package_path, item.get("href", ""))

    def _xml(self, path: str) -> Element:
        try:
            return fromstring(_decode(self._read(path)).lstrip())
        except (ParseError, ValueError) as error:  # defusedxml's refusals are ValueErrors
            raise ToolError(f"{self.name} is damaged: {path} cannot be read ({error}).") from None

    def _read(self, path: str) -> bytes:
        check_cancelled()
        member = path if path in self._archive.NameToInfo else self._folded.get(path.casefold())
        if member is None:
            raise ToolError(f"{self.name} is not an EPUB, or is damaged: it has no {path}.")
        info = self._archive.getinfo(member)
        # EPUB allows only these two methods, and only they are inflated piece by piece.
        if info.flag_bits & 1 or info.compress_type not in (
            zipfile.ZIP_STORED,
            zipfile.ZIP_DEFLATED,
        ):
            raise ToolError(f"{self.name}: {path} has a password or an unsupported compression.")
        self._room -= info.file_size
        if info.file_size > MAX_MEMBER_BYTES or self._room < 0:
            raise ToolError(
                f"{self.name} is too large unzipped, at {path}. The limits are "
                f"{MAX_MEMBER_BYTES:,} bytes a chapter and {MAX_BOOK_BYTES:,} a book."
            )
        with self._archive.open(info) as stream:
            return stream.read(info.file_size + 1)  # bounded even if the stated size is a lie


def _is_nav(item: Element) -> bool:
    return "nav" in item.get("properties", "").split()


def _entries(contents: bytes) -> list[tuple[str, str]]:
    """The links and labels of an EPUB 3 navigation page or an EPUB 2 NCX file."""
    try:
        root = fromstring(_decode(contents).lstrip().replace("&nbsp;", " "))
    except (ParseError, ValueError) as error:
        warn(
            f"A book's table of contents is damaged ({error}), so chapters go by their own titles."
        )
        return []
    for nav in root.iterfind(".//{*}nav"):
        if "toc" in nav.get(_EPUB_TYPE, "toc").split():
            return [(link.get("href", ""), _text_of(link)) for link in nav.iterfind(".//{*}a")]
    return [
        (content.get("src", ""), _text_of(point.find("{*}navLabel")))
        for point in root.iterfind(".//{*}navPoint")
        for content in point.iterfind("{*}content")
    ]


def _resolve(base: str, link: str) -> str:
    path = posixpath.join(posixpath.dirname(base), unquote(link.partition("#")[0]))
    return posixpath.normpath(path).lstrip("/")


def _text_of(element: Element | None) -> str:
    return "" if element is None else " ".join("".join(element.itertext()).split())


def _decode(markup: bytes) -> str:
    return html_to_unicode(None, markup)[1]
