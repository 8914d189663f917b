"""One open page, and a window that moves over its lines."""

from __future__ import annotations

import dataclasses
import hashlib
import re
from dataclasses import dataclass
from typing import Any
from urllib.parse import urljoin

from qitos.envs.text_web.services import Services
from qitos.sdk import BrowserOps, Fetcher, ToolError, read_page, redact

LINE_WIDTH = 200
LINES_BEFORE_MATCH = 2
MAX_KEYWORD_CHARS = 500

# A line is broken between words. A URL is kept whole, up to a point; other long runs are cut.
_LINE_PIECE = re.compile(
    rf"(.{{1,{LINE_WIDTH}}}(?= |$)|\S{{0,{LINE_WIDTH}}}://\S{{1,2000}}|.{{{LINE_WIDTH}}}) ?"
)
# Between the words of a phrase may stand a line break, emphasis, or the markup of a link.
_WORD_GAP = r"(?>[\s*`\[]|\]\([^)]{0,2000}\))++"


@dataclass
class _Place:
    """All that a snapshot holds. The page itself is loaded again when it is next needed."""

    url: str = ""
    digest: str = ""
    top: int = 0
    keyword: str = ""
    match: int = 0


@dataclass(frozen=True)
class _Document:
    url: str
    title: str
    lines: list[str]
    digest: str
    truncated: bool


class TextBrowser(BrowserOps):
    def __init__(self, fetcher: Fetcher, services: Services, window_lines: int) -> None:
        self._fetcher, self._services, self._window = fetcher, services, window_lines
        self._place = _Place()
        self._document: _Document | None = None

    def web_search(self, query: str, max_results: int = 8) -> dict[str, Any]:
        if not query.strip():
            raise ToolError("The query is empty.")
        return {"query": query, "results": self._services.search(query, max_results)}

    def visit_url(self, url: str) -> dict[str, Any]:
        if self._place.url and url.startswith(("/", "./", "../", "?", "#")):
            url = urljoin(self._place.url, url)
        self._document = document = self._load(url)
        self._place = _Place(document.url, document.digest)
        return self._view()

    def page_down(self, lines: int | None = None) -> dict[str, Any]:
        total = len(self._open().lines)
        if self._place.top + self._window >= total:
            return self._view("This is already the end of the page.")
        top = self._place.top + max(lines or self._window, 1)
        self._place.top = top if top < total else total - self._window
        return self._view()

    def page_up(self, lines: int | None = None) -> dict[str, Any]:
        if self._place.top == 0:
            return self._view("This is already the top of the page.")
        self._open()
        self._place.top = max(self._place.top - max(lines or self._window, 1), 0)
        return self._view()

    def find_in_page(self, keyword: str) -> dict[str, Any]:
        if not 0 < len(keyword.strip()) <= MAX_KEYWORD_CHARS:
            raise ToolError(f"Give a keyword of 1 to {MAX_KEYWORD_CHARS} characters.")
        return self._go_to_match(keyword.strip(), 0)

    def find_next(self) -> dict[str, Any]:
        if not self._place.keyword:
            raise ToolError("Nothing was looked for on this page yet. Use find_in_page first.")
        return self._go_to_match(self._place.keyword, self._place.match + 1)

    def archive_search(self, url: str, date: str | None = None) -> dict[str, Any]:
        copy_url, day = self._services.archived_copy(url, date)
        return {**self.visit_url(copy_url), "archived_on": day}

    def snapshot(self) -> dict[str, Any]:
        return dataclasses.asdict(self._place)

    def restore(self, snapshot: dict[str, Any]) -> None:
        self._place, self._document = _Place(**snapshot), None

    def _load(self, url: str) -> _Document:
        response = self._fetcher.fetch(url)
        if response.failure:
            raise ToolError(response.failure)
        page = read_page(response)
        lines = [
            piece
            for line in redact(page.text).splitlines()  # before long lines are wrapped
            for piece in ([line] if len(line) <= LINE_WIDTH else _LINE_PIECE.findall(line))
        ]
        digest = hashlib.sha256(page.text.encode(errors="replace")).hexdigest()[:16]
        return _Document(response.url, page.title, lines, digest, page.truncated)

    def _open(self) -> _Document:
        if not self._place.url:
            raise ToolError("No page is open. Use visit_url first.")
        if self._document is None:
            self._document = self._load(self._place.url)
            self._place.top = min(self._place.top, max(len(self._document.lines) - 1, 0))
        return self._document

    def _go_to_match(self, keyword: str, index: int) -> dict[str, Any]:
        found = _matching_lines(self._open().lines, keyword)
        self._place.keyword, self._place.match = keyword, index % (len(found) or 1)
        if not found:
            return {
                "url": self._place.url,
                "matches": 0,
                "note": f'"{keyword}" is not on the page.',
            }
        line = found[self._place.match]
        self._place.top = max(line - min(LINES_BEFORE_MATCH, self._window // 4), 0)
        note = "That was the last match, so this is the first again." if index >= len(found) else ""
        counts = {"matches": len(found), "match": self._place.match + 1, "match_line": line + 1}
        return {**self._view(note), **counts}

    def _view(self, note: str = "") -> dict[str, Any]:
        document, top = self._open(), self._place.top
        shown = document.lines[top : top + self._window]
        notes = [note]
        if document.digest != self._place.digest:
            self._place.digest = document.digest
            notes.append("The page was loaded again, and has changed since you last saw it.")
        if document.truncated:
            notes.append("The page is too large, and only its start was loaded.")
        if not document.lines:
            notes.append("The page has no text. It may need JavaScript.")
        note = " ".join(filter(None, notes))
        return {
            "url": document.url,
            "title": document.title,
            "content": "\n".join(shown),
            "first_line": top + bool(shown),
            "last_line": top + len(shown),
            "total_lines": len(document.lines),
            **({"note": note} if note else {}),
        }


def _matching_lines(lines: list[str], keyword: str) -> list[int]:
    """Each line on which a match starts. A match may run over a line break, even within a word."""
    text = "\n".join(lines)
    words = (r"\n?".join(map(re.escape, word)) for word in keyword.split())
    phrase = re.compile(rf"(?:{_WORD_GAP}|\s+)".join(words), re.IGNORECASE)
    found: dict[int, None] = {}
    line = position = 0
    for match in phrase.finditer(text):
        line += text.count("\n", position, match.start())
        position = match.start()
        found[line] = None
    return list(found)
