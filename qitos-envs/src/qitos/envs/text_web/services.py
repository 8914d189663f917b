"""The search engine and the archive that the text browser asks."""

from __future__ import annotations

import dataclasses
import json
import re
from dataclasses import dataclass
from typing import Any
from urllib.parse import urlsplit

from qitos.sdk import AddressRules, Fetcher, ToolError, describe_error, install_command, redact

WAYBACK_URL = "https://archive.org/wayback/available"
MAX_SNIPPET_CHARS = 500

_NOTHING_FOUND = (  # ddgs says the same of both
    "No results came back. Either nothing matches, or the search engines refused the request. "
    "Try other words, or try again later."
)
_DATE = re.compile(r"(\d{4})(?:[-/]?(0[1-9]|1[0-2])(?:[-/]?(0[1-9]|[12]\d|3[01])(\d{6})?)?)?")


@dataclass(frozen=True)
class Services:
    """An endpoint that the user set is exempt from ``allowed_hosts`` and ``block_private``."""

    fetcher: Fetcher
    search_url: str | None
    archive_url: str | None

    def search(self, query: str, max_results: int) -> list[dict[str, str]]:
        if self.search_url is None:
            hits, keys = self._ask_ddgs(query, max_results), ("title", "href", "body")
        else:
            hits, keys = self._ask_searxng(self.search_url, query), ("title", "url", "content")
        rows = ([" ".join(str(hit.get(key) or "").split()) for key in keys] for hit in hits)
        return [
            {"title": title, "url": url, "snippet": redact(snippet)[:MAX_SNIPPET_CHARS]}
            for title, url, snippet in rows
            if url
        ][:max_results]

    def archived_copy(self, url: str, date: str | None) -> tuple[str, str]:
        """The URL of the nearest copy, and its day."""
        params = {"url": url}
        if date:
            if (parts := _DATE.fullmatch(date.strip())) is None:
                raise ToolError(f'"{date[:40]}" is not a date. Use YYYY, YYYY-MM or YYYY-MM-DD.')
            params["timestamp"] = "".join(parts.groups(""))
        match self._get_json(self.archive_url, params, "The archive"):
            case {"archived_snapshots": {"closest": {"url": str(copy), "timestamp": str(time)}}}:
                return copy, f"{time[:4]}-{time[4:6]}-{time[6:8]}"
            case {"archived_snapshots": _}:
                raise ToolError(f"The archive has no copy of {url}.")
        raise ToolError("The archive's answer is not that of a Wayback availability API.")

    def _ask_searxng(self, endpoint: str, query: str) -> list[dict[str, Any]]:
        parts = urlsplit(endpoint)
        path = parts.path.rstrip("/").removesuffix("/search") + "/search"
        params = {"q": query, "format": "json"}
        match self._get_json(parts._replace(path=path).geturl(), params, "The search server"):
            case {"results": [], "unresponsive_engines": [_, *_] as engines}:
                raise ToolError(f"No results, and some search engines failed: {engines}")
            case {"results": list(results)}:
                return [result for result in results if isinstance(result, dict)]
        raise ToolError("The search server's answer has no results list. Is it SearXNG?")

    def _ask_ddgs(self, query: str, max_results: int) -> list[dict[str, Any]]:
        problem = "Search is not set up. The env needs search_url, the address of a SearXNG server"
        if self.fetcher.rules.allowed_hosts is not None:
            raise ToolError(f"{problem}, because ddgs would not keep to allowed_hosts.")
        try:
            from ddgs import DDGS
            from ddgs.exceptions import DDGSException
        except ImportError:
            raise ToolError(f"{problem}, or: {install_command('qitos-envs', 'ddgs')}") from None
        try:
            engine = DDGS(timeout=max(int(self.fetcher.timeout), 1))
            return list(engine.text(query, max_results=max_results))
        except DDGSException as error:
            if str(error).startswith("No results"):
                raise ToolError(_NOTHING_FOUND) from None
            raise ToolError(f"The search failed: {describe_error(error)}") from error

    def _get_json(self, endpoint: str | None, params: dict[str, str], who: str) -> Any:
        fetcher = self.fetcher
        if endpoint is not None:
            fetcher = dataclasses.replace(fetcher, rules=AddressRules())
        response = fetcher.fetch(endpoint or WAYBACK_URL, params=params)
        if response.failure:
            is_json_off = response.status_code == 403 and "format" in params
            hint = ' SearXNG does so unless "json" is among its search.formats.' * is_json_off
            raise ToolError(f"{who} answered HTTP {response.status_code}.{hint}")
        try:
            return json.loads(response.body)
        except (ValueError, RecursionError):
            raise ToolError(f"{who} did not answer with JSON.") from None
