"""HTML and PDF as text that a model can read. Libraries are imported on first use."""

from __future__ import annotations

import io
import itertools
import re
import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING
from urllib.parse import quote, urljoin

from qitos._web.limits import MAX_BYTES
from qitos._web.response import Response
from qitos.core.effects import check_cancelled
from qitos.core.errors import ToolError, describe_error

if TYPE_CHECKING:
    from bs4 import BeautifulSoup, Tag

MAX_PAGE_CHARS = 2_000_000
MAX_TAGS = 100_000  # conversion time goes by tags, not by size
"""The most tags of a page that are read."""

_UNSEEN = frozenset({"script", "style", "template", "noscript", "svg", "title", "iframe"})
_INVISIBLE_STYLE = re.compile(r"display\s*:\s*none", re.IGNORECASE)
_PARAGRAPH = re.compile(r"p|h[1-6]|pre|blockquote|table|[uod]l|section|article|figure|hr")
_LINE = re.compile(
    r"div|li|tr|d[dt]|header|footer|nav|main|aside|form|address|(fig)?caption|option|summary"
    r"|details|fieldset|legend|center"
)
_HTML_START = re.compile(r"\s*<(!doctype html|html|head|body|h1|div|p|title|meta)\b", re.I)


@dataclass(frozen=True)
class Page:
    """A fetched page as text."""

    title: str
    text: str
    truncated: bool = False


def read_page(response: Response) -> Page:
    """A response as Markdown if it is HTML, and as plain text if it is a PDF or other text."""
    if response.body[:1024].lstrip().startswith(b"%PDF-"):
        if response.truncated:
            raise ToolError(f"The PDF is over the limit of {len(response.body):,} bytes.")
        return pdf_to_text(response.body)
    text = response.text()
    if text is None:
        raise ToolError(f"{response.url} is {response.media_type or 'binary data'}, not text.")
    page = Page("", text)
    if "html" in response.media_type or (not response.media_type and _HTML_START.match(text)):
        page = html_to_markdown(text, response.url)
    is_cut = response.truncated or page.truncated or len(page.text) > MAX_PAGE_CHARS
    return Page(page.title, page.text[:MAX_PAGE_CHARS], is_cut)


def html_to_text(html: str, *, keep_links: bool = False) -> Page:
    """The visible text, a block to a line. A kept link reads ``text (url)``."""
    start = _within_limits(html)
    title, soup = _parse(start, "")
    return Page(title, _plain_text(soup, keep_links), len(start) < len(html))


def html_to_markdown(html: str, url: str = "") -> Page:
    """The visible content as Markdown, with links made absolute against ``url``."""
    from markdownify import MarkdownConverter

    start = _within_limits(html)
    title, soup = _parse(start, url)
    _number_long_lists(soup)
    converter = MarkdownConverter(
        heading_style="ATX",
        bullets="-",
        escape_asterisks=False,
        escape_underscores=False,
        table_infer_header=True,
        wrap=True,  # with no width, this joins the lines of a paragraph
        wrap_width=None,
    )
    try:
        text = converter.convert_soup(soup)
    except RecursionError:  # markdownify recurses, and broken pages nest without end
        text = _plain_text(soup, keep_links=True)
    text = re.sub(r"\n{3,}", "\n\n", text.replace("\xa0", " ")).strip()
    return Page(title, text, len(start) < len(html))


def pdf_to_text(data: bytes) -> Page:
    try:
        import pypdf
    except ImportError:
        raise ToolError("Reading a PDF needs the package pypdf, which is not installed.") from None

    pages: list[str] = []
    size = 0
    try:
        reader = pypdf.PdfReader(io.BytesIO(data))
        for number, page in enumerate(reader.pages, 1):
            check_cancelled()
            if text := page.extract_text().strip():
                pages.append(f"[Page {number}]\n{text}")
            if (size := size + len(text)) > MAX_PAGE_CHARS:
                break
        title = str(reader.metadata.title or "") if reader.metadata else ""
    except Exception as error:  # a damaged file surfaces as almost any type
        raise ToolError(f"The PDF cannot be read: {describe_error(error)}") from error
    if not pages:
        raise ToolError("The PDF holds no text. It may be a scan.")
    return Page(title, "\n\n".join(pages)[:MAX_PAGE_CHARS], size > MAX_PAGE_CHARS)


def _within_limits(html: str) -> str:
    surplus = next(itertools.islice(re.finditer("<[a-zA-Z]", html), MAX_TAGS, None), None)
    return html[: min(surplus.start() if surplus else MAX_BYTES, MAX_BYTES)]


def _number_long_lists(soup: BeautifulSoup) -> None:
    """markdownify numbers an item by counting all before it, which takes minutes on a long list."""
    for numbered in soup.find_all("ol"):
        if len(items := numbered.find_all("li", recursive=False)) > 500:
            numbered.name = "ul"
            for number, item in enumerate(items, 1):
                item.insert(0, f"{number}. ")


def _parse(html: str, url: str) -> tuple[str, BeautifulSoup]:
    import bs4

    # Beautiful Soup second-guesses input that looks like XML, a URL or a file name.
    warnings.filterwarnings("ignore", category=bs4.UnusualUsageWarning, module=__name__)
    soup = bs4.BeautifulSoup(html.encode("utf-8", "replace"), "lxml", from_encoding="utf-8")
    titles = (tag for tag in soup.find_all("title") if tag.find_parent("svg") is None)
    title = next((" ".join(tag.get_text().split()) for tag in titles), "")
    if base := soup.select_one("base[href]"):
        url = _absolute(url, str(base["href"])) or url
    for tag in soup.find_all(True):
        if _is_unseen(tag):
            tag.clear()  # removing it would search its parent each time
            tag.name = "span"
        elif tag.name in ("a", "img"):
            attribute = "href" if tag.name == "a" else "src"
            tag[attribute] = _absolute(url, str(tag.get(attribute, "")))
    return title, soup


def _is_unseen(tag: Tag) -> bool:
    if tag.name in ("html", "body"):  # some pages hide until a script has run
        return False
    style = str(tag.get("style", ""))
    return tag.name in _UNSEEN or tag.has_attr("hidden") or bool(_INVISIBLE_STYLE.search(style))


def _absolute(base: str, link: str) -> str:
    """A link that can be followed and holds nothing that would end it in Markdown, or ''."""
    link = link.strip()
    if not link or link.lower().startswith(("javascript:", "data:")):
        return ""
    try:
        return re.sub(r"[\s()<>]", lambda match: quote(match[0]), urljoin(base, link))
    except ValueError:
        return ""


def _plain_text(root: Tag, keep_links: bool) -> str:
    parts: list[str] = []
    owed, is_spaced = 0, False
    for piece, is_verbatim in _pieces(root, keep_links):
        if isinstance(piece, int):
            owed = max(owed, piece) if piece else min(owed + 1, 2)
            continue
        text = piece if is_verbatim else " ".join(piece.split())
        is_spaced |= not is_verbatim and piece[:1].isspace()
        if text:
            parts += [("\n" * owed or " " * is_spaced) if parts else "", text]
            owed, is_spaced = 0, not is_verbatim and piece[-1].isspace()
    return "".join(parts).rstrip()


def _pieces(root: Tag, keep_links: bool) -> Iterator[tuple[str | int, bool]]:
    """Text, or the line breaks owed (0 for one more), each with whether it is preformatted."""
    from bs4.element import PreformattedString, Tag

    pending: list[tuple[object, bool]] = [(root, False)]
    while pending:
        node, is_verbatim = pending.pop()
        if isinstance(node, Tag):
            before, after = _edges(node, keep_links)
            inside = is_verbatim or node.name == "pre"
            children = [(child, inside) for child in reversed(node.contents)]
            pending += [(after, False), *children, (before, False)]
        elif isinstance(node, str | int) and not isinstance(node, PreformattedString):
            yield node, is_verbatim  # comments and doctypes are "preformatted" to the library


def _edges(tag: Tag, keep_links: bool) -> tuple[str | int, str | int]:
    if _PARAGRAPH.fullmatch(tag.name):
        return 2, 2
    if _LINE.fullmatch(tag.name):
        return 1, 1
    if tag.name == "br":
        return 0, ""
    if tag.name in ("td", "th") and tag.find_previous_sibling(True):
        return " | ", ""
    return "", f" ({tag['href']})" if keep_links and tag.name == "a" and tag["href"] else ""
