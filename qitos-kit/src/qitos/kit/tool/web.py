"""HTTP requests, and web pages as text."""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence
from typing import Annotated, Any

from pydantic import Field

from qitos.sdk import (
    MAX_BYTES,
    USER_AGENT,
    AddressRules,
    BaseTool,
    Fetcher,
    Response,
    ToolError,
    ToolPermission,
    ToolRegistry,
    ToolSet,
    cut_outside_secrets,
    html_to_text,
    image_part,
    marked_methods,
    read_page,
    redact,
    tool,
)

Chars = Annotated[int, Field(ge=1)]
Seconds = Annotated[float, Field(gt=0, le=600)]

MAX_CONTENT_CHARS = 100_000

_NETWORK = ToolPermission(network=True)
_IMAGE_TYPES = ("image/png", "image/jpeg", "image/gif", "image/webp")
# These say nothing about the content, and a clock would make equal runs look different.
_DULL_HEADERS = ("date", "age", "connection", "keep-alive", "transfer-encoding")


class _HTTPTool(BaseTool):
    def __init__(
        self,
        headers: dict[str, str] | None = None,
        timeout: float = 30,
        max_retries: int = 2,
        backoff_factor: float = 0.4,
        user_agent: str = USER_AGENT,
        allowed_hosts: Sequence[str] | None = None,
        block_private: bool = False,
    ) -> None:
        rules = AddressRules(allowed_hosts, block_private)
        headers = {"User-Agent": user_agent, **(headers or {})}
        self.fetcher = Fetcher(rules, headers, timeout, max_retries, backoff_factor)

    def _send(
        self,
        timeout: float | None,
        verify_tls: bool,
        allow_redirects: bool,
        max_chars: int,
        /,
        **request: Any,
    ) -> dict[str, Any]:
        fetcher = dataclasses.replace(
            self.fetcher,
            timeout=timeout or self.fetcher.timeout,
            verify_tls=verify_tls,
            follow_redirects=allow_redirects,
            max_bytes=min(4 * max_chars + 4096, MAX_BYTES),  # and room for a charset label
        )
        return _result(fetcher.fetch(**request), max_chars)


def _result(response: Response, max_chars: int) -> dict[str, Any]:
    text = response.text()
    if text is None:
        text = f"[binary data, not shown: {response.media_type or 'type unknown'}]"
    failure = response.failure
    return {
        **({"status": "error", "error": failure} if failure else {"status": "success"}),
        "status_code": response.status_code,
        "url": response.url,
        "headers": {k: v for k, v in response.headers.items() if k not in _DULL_HEADERS},
        "content": cut_outside_secrets(text, 0, max_chars),
        "truncated": response.truncated or len(text) > max_chars,
    }


class HTTPRequest(_HTTPTool):
    """The tool that makes an HTTP request with any method."""

    @tool(name="http_request", permissions=_NETWORK)
    def run(
        self,
        method: str,
        url: str,
        params: dict[str, Any] | None = None,
        data: dict[str, Any] | str | None = None,
        json_data: dict[str, Any] | list[Any] | None = None,
        headers: dict[str, str] | None = None,
        timeout: Seconds | None = None,
        verify_tls: bool = True,
        allow_redirects: bool = True,
        max_content_chars: Chars = MAX_CONTENT_CHARS,
    ) -> dict[str, Any]:
        """Send an HTTP request with any method, and get the status code, headers and body.

        Args:
            params: Added to the URL's query.
            data: Form fields, or the body as text.
            json_data: A body to send as JSON.
        """
        request = {"params": params, "data": data, "json": json_data, "headers": headers}
        options = (timeout, verify_tls, allow_redirects, max_content_chars)
        return self._send(*options, url=url, method=method.strip(), **request)


class HTTPGet(_HTTPTool):
    """The tool that makes an HTTP GET request."""

    @tool(name="http_get", permissions=_NETWORK, read_only=True, concurrency_safe=True)
    def run(
        self,
        url: str,
        params: dict[str, Any] | None = None,
        headers: dict[str, str] | None = None,
        timeout: Seconds | None = None,
        verify_tls: bool = True,
        allow_redirects: bool = True,
        max_content_chars: Chars = MAX_CONTENT_CHARS,
    ) -> dict[str, Any]:
        """Send a GET request, and get the status code, headers and raw body.

        Args:
            params: Added to the URL's query.
        """
        options = (timeout, verify_tls, allow_redirects, max_content_chars)
        return self._send(*options, url=url, params=params, headers=headers)


class HTTPPost(_HTTPTool):
    """The tool that makes an HTTP POST request."""

    @tool(name="http_post", permissions=_NETWORK)
    def run(
        self,
        url: str,
        data: dict[str, Any] | str | None = None,
        json_data: dict[str, Any] | list[Any] | None = None,
        headers: dict[str, str] | None = None,
        timeout: Seconds | None = None,
        verify_tls: bool = True,
        allow_redirects: bool = True,
        max_content_chars: Chars = MAX_CONTENT_CHARS,
    ) -> dict[str, Any]:
        """Send a POST request, and get the status code, headers and body.

        Args:
            data: Form fields, or the body as text.
            json_data: A body to send as JSON.
        """
        options = (timeout, verify_tls, allow_redirects, max_content_chars)
        body = {"data": data, "json": json_data}
        return self._send(*options, url=url, method="POST", headers=headers, **body)


class HTMLExtractText(BaseTool):
    """The tool that gives the visible text of some HTML."""

    @tool(name="extract_web_text", read_only=True, concurrency_safe=True)
    def run(self, html: str, max_chars: Chars = 6000, keep_links: bool = False) -> dict[str, Any]:
        """Get the title and readable text of some HTML, without scripts, styles or markup.

        Args:
            keep_links: Put each link's URL after its text.
        """
        page = html_to_text(html, keep_links=keep_links)
        content = cut_outside_secrets(page.text, 0, max_chars)
        return {
            "status": "success",
            "title": page.title,
            "content": content,
            "length": len(content),
            "truncated": len(page.text) > max_chars or page.truncated,
        }


class WebToolSet(ToolSet):
    """HTTP requests and web pages as text.

    Args:
        headers: Sent with every request, to whichever host the model names.
        timeout: Seconds for a whole request, with its redirects and retries.
        max_retries: Further attempts at a request that is safe to repeat.
        allowed_hosts: The only hosts that may be contacted: `host`, `host:port` or `*.domain`.
        block_private: Refuse loopback and private addresses too.
    """

    name = "web"

    def __init__(
        self,
        headers: dict[str, str] | None = None,
        timeout: float = 30,
        max_retries: int = 2,
        allowed_hosts: Sequence[str] | None = None,
        block_private: bool = False,
    ) -> None:
        self._requests = [
            kind(
                headers,
                timeout,
                max_retries,
                allowed_hosts=allowed_hosts,
                block_private=block_private,
            )
            for kind in (HTTPRequest, HTTPGet, HTTPPost)
        ]
        self.fetcher = self._requests[0].fetcher

    def tools(self) -> list[Any]:
        return [*self._requests, *marked_methods(self), HTMLExtractText()]

    @tool(permissions=_NETWORK, read_only=True, concurrency_safe=True)
    def web_fetch(
        self, url: str, max_chars: Chars = 20_000, offset: Annotated[int, Field(ge=0)] = 0
    ) -> dict[str, Any]:
        """Read a web page as Markdown with its links. Also reads PDFs, plain text and images.

        Args:
            offset: The character to start from. A shortened result gives it as `next_offset`.
        """
        response = self.fetcher.fetch(url)
        if response.failure:
            return _result(response, min(max_chars, 1000))
        result = {"status": "success", "status_code": response.status_code, "url": response.url}
        if response.media_type in _IMAGE_TYPES and not response.truncated:
            return {**result, "content": image_part(response.body, response.media_type)}
        page, end = read_page(response), offset + max_chars
        text = redact(page.text)  # before it is cut into parts
        if offset > len(text):
            raise ToolError(f"offset is {offset}, but the page has {len(text)} characters.")
        rest = {"next_offset": end} if end < len(text) else {}
        shown = {"title": page.title, "content": text[offset:end]}
        return {**result, **shown, "truncated": bool(rest) or page.truncated, **rest}


def web_tools(**options: Any) -> ToolRegistry:
    """The tools of ``WebToolSet(**options)``."""
    return ToolRegistry().include(WebToolSet(**options))
