"""One HTTP exchange under the address rules, bounded in time and size.

The web tools and the text browser share it. Its libraries are the extra ``qitos-core[web]``.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from qitos._web.limits import Limits
from qitos._web.response import Response
from qitos.core.errors import ToolError
from qitos.core.secrets import is_secret_name, register_secret

USER_AGENT = "QitOS-WebTool/1.0"
"""The name that QitOS gives to web servers."""


@dataclass(frozen=True)
class Fetcher(Limits):
    """An HTTP client with limits on addresses, size and time.

    ``timeout`` covers all: name lookups, redirects, retries and reading the body.
    """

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
