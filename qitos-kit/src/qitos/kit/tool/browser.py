"""The text-browser tools. They need an env with ``browser`` ops, such as ``TextWebEnv``."""

from __future__ import annotations

from typing import Annotated

from pydantic import Field

from qitos.kit.workspace.base import KitToolSet, Result, SingleTool, method_tool, success
from qitos.sdk import BrowserOps, ToolOptions, ToolPermission

Lines = Annotated[int, Field(ge=1)]

# They change only the window, which a resumed run restores first. Each may have to load the page.
_BROWSING: ToolOptions = {
    "required_ops": ["browser"],
    "permissions": ToolPermission(network=True),
    "read_only": True,
}
_SEARCHING: ToolOptions = {**_BROWSING, "concurrency_safe": True}


class TextBrowserToolSet(KitToolSet):
    """Search, open, scroll and find in web pages. Needs `env: text-web`."""

    name = "text-browser"

    @method_tool(**_SEARCHING)
    def web_search(
        self,
        query: str,
        max_results: Annotated[int, Field(ge=1, le=50)] = 8,
        *,
        browser_ops: BrowserOps,
    ) -> Result:
        """Search the web, and get titles, URLs and snippets. Open a result with visit_url."""
        return success(**browser_ops.web_search(query, max_results))

    @method_tool(**_BROWSING)
    def visit_url(self, url: str, *, browser_ops: BrowserOps) -> Result:
        """Open a web page or a PDF, and see its first lines as Markdown with links."""
        return success(**browser_ops.visit_url(url))

    @method_tool(**_BROWSING)
    def page_down(self, lines: Lines | None = None, *, browser_ops: BrowserOps) -> Result:
        """Scroll the open page down by one window, or by so many lines."""
        return success(**browser_ops.page_down(lines))

    @method_tool(**_BROWSING)
    def page_up(self, lines: Lines | None = None, *, browser_ops: BrowserOps) -> Result:
        """Scroll the open page up by one window, or by so many lines."""
        return success(**browser_ops.page_up(lines))

    @method_tool(**_BROWSING)
    def find_in_page(self, keyword: str, *, browser_ops: BrowserOps) -> Result:
        """Scroll to the first place where the open page has this word or phrase, in any case."""
        return success(**browser_ops.find_in_page(keyword))

    @method_tool(**_BROWSING)
    def find_next(self, *, browser_ops: BrowserOps) -> Result:
        """Scroll to the next match of the last find_in_page."""
        return success(**browser_ops.find_next())

    @method_tool(**_BROWSING)
    def archive_search(
        self, url: str, date: str | None = None, *, browser_ops: BrowserOps
    ) -> Result:
        """Open an archived copy of a page that has changed or is gone.

        Args:
            date: YYYY, YYYY-MM or YYYY-MM-DD. The nearest copy is opened; by default, the latest.
        """
        return success(**browser_ops.archive_search(url, date))


class WebSearch(SingleTool):
    """The tool that searches the web."""

    def __init__(self) -> None:
        super().__init__(TextBrowserToolSet().web_search)


class VisitURL(SingleTool):
    """The tool that opens a page in the text browser."""

    def __init__(self) -> None:
        super().__init__(TextBrowserToolSet().visit_url)


class PageDown(SingleTool):
    """The tool that scrolls the open page down."""

    def __init__(self) -> None:
        super().__init__(TextBrowserToolSet().page_down)


class PageUp(SingleTool):
    """The tool that scrolls the open page up."""

    def __init__(self) -> None:
        super().__init__(TextBrowserToolSet().page_up)


class FindInPage(SingleTool):
    """The tool that finds a text in the open page."""

    def __init__(self) -> None:
        super().__init__(TextBrowserToolSet().find_in_page)


class FindNext(SingleTool):
    """The tool that goes to the next match in the open page."""

    def __init__(self) -> None:
        super().__init__(TextBrowserToolSet().find_next)


class ArchiveSearch(SingleTool):
    """The tool that opens an archived copy of a page."""

    def __init__(self) -> None:
        super().__init__(TextBrowserToolSet().archive_search)
