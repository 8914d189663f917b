"""One HTTP exchange under the address rules, bounded in time and size.

The web tools and the text browser share it. Its libraries are the extra ``qitos-core[web]``.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from qitos._web.addresses import AddressRules
from qitos.core.errors import ToolError
from qitos.core.secrets import is_secret_name, register_secret

USER_AGENT = "QitOS-WebTool/1.0"
"""The name that QitOS gives to web servers."""
MAX_BYTES = 10_000_000
"""The most bytes of a response that are read by default."""

_BINARY_TYPES = ("image/", "audio/", "video/", "font/", "application/pdf", "application/zip")


@dataclass(frozen=True)
class Response:
    """A fetched response.

    ``url`` is where the redirects ended. ``truncated`` says that ``body`` is only the start.
    """

    url: str
    status_code: int
    reason: str
    headers: dict[str, str]
    body: bytes
    truncated: bool = False

    @property
    def media_type(self) -> str:
        return self.headers.get("content-type", "").partition(";")[0].strip().lower()

    @property
    def failure(self) -> str | None:
        if self.status_code < 400:
            return None
        return f"{self.url} answered HTTP {self.status_code} {self.reason}".rstrip() + "."

    def text(self) -> str | None:
        """The body as text, or None if it is binary."""
        if self.media_type.startswith(_BINARY_TYPES) and not self.media_type.endswith("+xml"):
            return None
        from w3lib.encoding import html_to_unicode

        text = html_to_unicode(self.headers.get("content-type"), self.body)[1]
        return None if "\0" in text[:4096] else text


@dataclass(frozen=True)
class Fetcher:
    """An HTTP client with limits on addresses, size and time.

    ``timeout`` covers all: name lookups, redirects, retries and reading the body.
    """

    rules: AddressRules = field(default_factory=AddressRules)
    headers: Mapping[str, str] = field(default_factory=dict)
    timeout: float = 30
    max_retries: int = 2
    backoff_factor: float = 0.4
    max_bytes: int = MAX_BYTES
    verify_tls: bool = True
    follow_redirects: bool = True

    def __post_init__(self) -> None:
        register_header_secrets(self.headers)

    def fetch(
        self,
        url: str,
        method: str = "GET",
        *,
        params: Mapping[str, Any] | None = None,
        headers: Mapping[str, str] | None = None,
        data: Mapping[str, Any] | str | None = None,
        json: Any = None,
    ) -> Response:
        """The response, whatever its status. ``ToolError`` says why there is none."""
        from qitos._web.exchange import exchange
        from qitos.core._aio import run_coroutine

        url = url.strip()
        self.rules.check_url(url)
        if data is not None and json is not None:
            raise ToolError("Give the body as data or as JSON, not as both.")
        layers = ({"User-Agent": USER_AGENT}, self.headers, headers or {})
        merged = {name.lower(): value for layer in layers for name, value in layer.items()}
        body = {"content" if isinstance(data, str) else "data": data, "json": json}
        return run_coroutine(exchange(self, method.upper(), url, params, merged, body))


def register_header_secrets(headers: Mapping[str, str]) -> None:
    """Keep configured credentials out of traces, even when a server echoes them."""
    for name, value in headers.items():
        if is_secret_name(name):
            register_secret(value)
            register_secret(value.rpartition(" ")[2])  # the token without its scheme
