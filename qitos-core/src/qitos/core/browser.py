"""The ``browser`` ops group, which the text-browser tools call and an env provides."""

from __future__ import annotations

from abc import ABC, abstractmethod
from typing import Any


class BrowserOps(ABC):
    """One open page, seen through a window of lines.

    A method that moves the window returns ``url``, ``title``, ``content``, ``first_line``,
    ``last_line`` and ``total_lines``. A failure raises ``ToolError`` and leaves the page as it was.
    """

    @abstractmethod
    def web_search(self, query: str, max_results: int = 8) -> dict[str, Any]:
        """``results``, each with ``title``, ``url`` and ``snippet``."""

    @abstractmethod
    def visit_url(self, url: str) -> dict[str, Any]: ...

    @abstractmethod
    def page_down(self, lines: int | None = None) -> dict[str, Any]: ...

    @abstractmethod
    def page_up(self, lines: int | None = None) -> dict[str, Any]: ...

    @abstractmethod
    def find_in_page(self, keyword: str) -> dict[str, Any]:
        """Move to the first match. ``matches`` counts them, and is 0 if the window stayed."""

    @abstractmethod
    def find_next(self) -> dict[str, Any]: ...

    @abstractmethod
    def archive_search(self, url: str, date: str | None = None) -> dict[str, Any]:
        """Open the archived copy nearest to ``date``, and give its day as ``archived_on``."""
