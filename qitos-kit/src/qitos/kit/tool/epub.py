"""Listing, reading and searching the chapters of an EPUB."""

from __future__ import annotations

import math
import re
from typing import Annotated

from pydantic import Field

from qitos.kit.tool._epub_book import open_book
from qitos.kit.workspace.base import READS, Result, WorkspaceToolSet, method_tool
from qitos.sdk import FileOps, ToolError, ToolRegistry

SNIPPET_CHARS = 400
MAX_QUERY_WORDS = 30


class EpubToolSet(WorkspaceToolSet):
    """List, read and search the chapters of EPUB books."""

    name = "epub"

    @method_tool(**READS)
    def list_chapters(self, path: str, *, file_ops: FileOps) -> Result:
        """List the chapters of an EPUB in reading order. They count from 0."""
        with open_book(file_ops, path) as book:
            chapters = [
                {"index": index, "title": book.chapter_title(index), "href": href}
                for index, href in enumerate(book.chapters)
            ]
        about = {"path": book.name, "title": book.title, "authors": book.authors}
        return {"status": "success", **about, "chapters": chapters}

    @method_tool(**READS)
    def read_chapter(
        self,
        path: str,
        chapter_index: int,
        max_chars: Annotated[int, Field(ge=1)] = 8000,
        offset: Annotated[int, Field(ge=0)] = 0,
        *,
        file_ops: FileOps,
    ) -> Result:
        """Read the text of one chapter of an EPUB.

        Args:
            offset: The character to start from, such as a `next_offset` or a search hit's `offset`.
        """
        with open_book(file_ops, path) as book:
            if not 0 <= chapter_index < len(book.chapters):
                last = len(book.chapters) - 1
                raise ToolError(f"chapter_index is {chapter_index}, but must be from 0 to {last}.")
            chapter = book.chapter(chapter_index)
        total, end = len(chapter.text), offset + max_chars
        if offset > total:
            raise ToolError(f"offset is {offset}, but the chapter has {total} characters.")
        return {
            "status": "success",
            "chapter_index": chapter_index,
            "title": chapter.title,
            "content": chapter.text[offset:end],
            "truncated": end < total,
            **({"next_offset": end} if end < total else {}),
        }

    @method_tool(**READS)
    def search(
        self,
        path: str,
        query: str,
        top_k: Annotated[int, Field(ge=1, le=100)] = 5,
        *,
        file_ops: FileOps,
    ) -> Result:
        """Find the passages of an EPUB that best match some words or a phrase."""
        words = re.findall(r"\w+", query)
        if not 0 < len(words) <= MAX_QUERY_WORDS:
            raise ToolError(f"Give a query of 1 to {MAX_QUERY_WORDS} words.")
        with open_book(file_ops, path) as book:
            chapters = [book.chapter(index) for index in range(len(book.chapters))]
        passages = [
            (index, paragraph)
            for index, chapter in enumerate(chapters)
            for paragraph in re.finditer(r".+(?:\n.+)*", chapter.text)
        ]
        hits = []
        for place, position in _rank([paragraph[0] for _, paragraph in passages], words)[:top_k]:
            index, paragraph = passages[place]
            start = max(position - SNIPPET_CHARS // 3, 0)
            where = {"chapter_index": index, "title": chapters[index].title}
            snippet = paragraph[0][start : start + SNIPPET_CHARS]
            hits.append({**where, "offset": paragraph.start() + start, "snippet": snippet})
        return {"status": "success", "query": query, "hits": hits}


def epub_tools(workspace_root: str = ".") -> ToolRegistry:
    """The tools of an ``EpubToolSet``."""
    return ToolRegistry().include(EpubToolSet(workspace_root))


def _rank(passages: list[str], words: list[str]) -> list[tuple[int, int]]:
    """Each matching passage, best first, with where its best match starts.

    The whole phrase counts most, then rare words. An ASCII word matches from a word's start, and
    any other anywhere, since some scripts put no space between words.
    """
    terms = [rf"(?<![a-z]){word}" if word.isascii() else word for word in words]
    scores: dict[int, float] = {}
    best: dict[int, tuple[float, int]] = {}
    for pattern in dict.fromkeys([r"\W+".join(terms), *terms]):
        finder = re.compile(pattern, re.IGNORECASE)
        found = {i: match for i, text in enumerate(passages) if (match := finder.search(text))}
        rarity = math.log(1 + len(passages) / (len(found) or 1))
        for place, match in found.items():
            repeats = len(finder.findall(passages[place]))
            scores[place] = scores.get(place, 0) + rarity * (1.25 - 0.25 / repeats)
            if place not in best or rarity > best[place][0]:
                best[place] = rarity, match.start()
    return [(place, best[place][1]) for place in sorted(scores, key=lambda i: (-scores[i], i))]
