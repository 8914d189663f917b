"""The text-browser tools. They need an env with ``browser`` ops, such as ``TextWebEnv``."""

from __future__ import annotations

from typing import Annotated, Any

from pydantic import Field

from qitos.core.browser import BrowserOps
from qitos.core.tool import BaseTool, ToolOptions, ToolPermission, tool
from qitos.core.tool_registry import ToolSet

Lines = Annotated[int, Field(ge=1)]

# They change only the window, which a resumed run restores first. Each may have to load the page.
_BROWSING: ToolOptions = {
    "required_ops": ["browser"],
    "permissions": ToolPermission(network=True),
    "read_only": True,
}
_SEARCHING: ToolOptions = {**_BROWSING, "concurrency_safe": True}


class WebSearch(BaseTool):
    @tool("web_search", **_SEARCHING)
    def run(
        self,
        query: str,
        max_results: Annotated[int, Field(ge=1, le=50)] = 8,
        *,
        browser_ops: BrowserOps,
    ) -> dict[str, Any]:
        """Search the web, and get titles, URLs and snippets. Open a result with visit_url."""
        return {"status": "success", **browser_ops.web_search(query, max_results)}


class VisitURL(BaseTool):
    @tool("visit_url", **_BROWSING)
    def run(self, url: str, *, browser_ops: BrowserOps) -> dict[str, Any]:
        """Open a web page or a PDF, and see its first lines as Markdown with links."""
        return {"status": "success", **browser_ops.visit_url(url)}


class PageDown(BaseTool):
    @tool("page_down", **_BROWSING)
    def run(self, lines: Lines | None = None, *, browser_ops: BrowserOps) -> dict[str, Any]:
        """Scroll the open page down by one window, or by so many lines."""
        return {"status": "success", **browser_ops.page_down(lines)}


class PageUp(BaseTool):
    @tool("page_up", **_BROWSING)
    def run(self, lines: Lines | None = None, *, browser_ops: BrowserOps) -> dict[str, Any]:
        """Scroll the open page up by one window, or by so many lines."""
        return {"status": "success", **browser_ops.page_up(lines)}


class FindInPage(BaseTool):
    @tool("find_in_page", **_BROWSING)
    def run(self, keyword: str, *, browser_ops: BrowserOps) -> dict[str, Any]:
        """Scroll to the first place where the open page has this word or phrase, in any case."""
        return {"status": "success", **browser_ops.find_in_page(keyword)}


class FindNext(BaseTool):
    @tool("find_next", **_BROWSING)
    def run(self, *, browser_ops: BrowserOps) -> dict[str, Any]:
        """Scroll to the next match of the last find_in_page."""
        return {"status": "success", **browser_ops.find_next()}


class ArchiveSearch(BaseTool):
    @tool("archive_search", **_BROWSING)
    def run(self, url: str, date: str | None = None, *, browser_ops: BrowserOps) -> dict[str, Any]:
        """Open an archived copy of a page that has changed or is gone.

        Args:
            date: YYYY, YYYY-MM or YYYY-MM-DD. The nearest copy is opened; by default, the latest.
        """
        return {"status": "success", **browser_ops.archive_search(url, date)}


class TextBrowserToolSet(ToolSet):
    """Search, open, scroll and find in web pages. Needs `env: text-web`."""

    name = "text-browser"

    def tools(self) -> list[BaseTool]:
        kinds = (WebSearch, VisitURL, PageDown, PageUp, FindInPage, FindNext, ArchiveSearch)
        return [kind() for kind in kinds]
