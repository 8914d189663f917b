"""The wire side of ``Fetcher``. It is async because only so can one deadline cut any wait short."""

from __future__ import annotations

import asyncio
import functools
import os
import re
import socket
import ssl
from collections.abc import Mapping
from ipaddress import ip_address
from typing import Any

import httpx2

from qitos._web.addresses import Address, may_be_public, parse_address
from qitos._web.limits import Limits
from qitos._web.proxy import proxy_for
from qitos._web.response import Response
from qitos.core.errors import ToolError, describe_error

MAX_REDIRECTS = 10

_SAFE_METHODS = frozenset({"GET", "HEAD", "OPTIONS"})
_RETRY_STATUSES = frozenset({408, 429, 500, 502, 503, 504})
_TOKEN = re.compile(r"[!#$%&'*+.^_`|~0-9A-Za-z-]+")
# Any other header may be a credential, so only these follow a redirect to another origin.
_HARMLESS_HEADER = re.compile(r"accept.*|content-(type|length)|host|range|user-agent")


async def exchange(
    limits: Limits,
    method: str,
    url: str,
    params: Mapping[str, Any] | None,
    headers: Mapping[str, str],
    body: Mapping[str, Any],
) -> Response:
    _check_request_text(method, headers)
    try:
        async with (
            asyncio.timeout(limits.timeout) as deadline,
            httpx2.AsyncClient(transport=_Guard(limits), timeout=None, trust_env=False) as client,
        ):
            target = httpx2.URL(url).copy_merge_params(params) if params else url
            encoded = {name.encode(): value.strip().encode() for name, value in headers.items()}
            request = client.build_request(method, target, headers=encoded, **body)
            return await _follow(client, request, limits, deadline.when() or 0)
    except TimeoutError:
        raise ToolError(f"{url} timed out after {limits.timeout:g} seconds.") from None
    except (httpx2.HTTPError, httpx2.InvalidURL, OSError, UnicodeError) as error:
        raise ToolError(f"The request to {url} failed: {describe_error(error)}") from None


def _check_request_text(method: str, headers: Mapping[str, str]) -> None:
    if not _TOKEN.fullmatch(method):
        raise ToolError(f"{method[:40]!r} is not an HTTP method.")
    for name, value in headers.items():
        if not _TOKEN.fullmatch(name) or re.search(r"[\0\r\n]", value.strip()):
            raise ToolError(f"The header {name[:80]!r} has a character that headers cannot hold.")


async def _follow(
    client: httpx2.AsyncClient, request: httpx2.Request, limits: Limits, deadline: float
) -> Response:
    for _ in range(MAX_REDIRECTS + 1):
        response, following = await _send_with_retries(client, request, limits, deadline)
        if following is None:
            return response
        _carry_credentials(request, following)
        client.cookies.set_cookie_header(following)
        request = following
    raise ToolError(f"Gave up after {MAX_REDIRECTS} redirects, the last to {_shown(request.url)}.")


def _carry_credentials(request: httpx2.Request, following: httpx2.Request) -> None:
    old, new = request.url, following.url
    is_upgrade = (old.scheme, old.port, new.scheme, new.port) == ("http", None, "https", None)
    if old.host == new.host and (is_upgrade or (old.scheme, old.port) == (new.scheme, new.port)):
        if "cookie" in request.headers:
            following.headers.setdefault("cookie", request.headers["cookie"])
        return
    for name in list(following.headers):
        if not _HARMLESS_HEADER.fullmatch(name):
            del following.headers[name]


async def _send_with_retries(
    client: httpx2.AsyncClient, request: httpx2.Request, limits: Limits, deadline: float
) -> tuple[Response, httpx2.Request | None]:
    """A request that may change something is sent again only if it never left this machine."""
    is_safe = request.method in _SAFE_METHODS
    for attempt in range(limits.max_retries):
        pause = limits.backoff_factor * 2**attempt
        try:
            response, following = await _send(client, request, limits)
        except (httpx2.NetworkError, httpx2.RemoteProtocolError) as error:
            may_repeat = is_safe or isinstance(error, httpx2.ConnectError)
            if not may_repeat or _is_tls_failure(error) or not _has_time(pause, deadline):
                raise
        else:
            asked = response.headers.get("retry-after", "")
            pause = max(pause, float(asked) if asked.isdecimal() else 0)
            may_pass = is_safe and response.status_code in _RETRY_STATUSES
            if not may_pass or not _has_time(pause, deadline):
                return response, following
        await asyncio.sleep(pause)
    return await _send(client, request, limits)


def _has_time(pause: float, deadline: float) -> bool:
    return asyncio.get_running_loop().time() + pause < deadline


def _is_tls_failure(error: BaseException | None) -> bool:
    while error is not None and not isinstance(error, ssl.SSLCertVerificationError):
        error = error.__cause__ or error.__context__
    return error is not None


async def _send(
    client: httpx2.AsyncClient, request: httpx2.Request, limits: Limits
) -> tuple[Response, httpx2.Request | None]:
    reply = await client.send(request, stream=True)
    try:
        following = reply.next_request if limits.follow_redirects else None
        body = b"" if following else await _read(reply, limits.max_bytes + 1)
    finally:
        await reply.aclose()
    response = Response(
        _shown(request.url),
        reply.status_code,
        reply.reason_phrase,
        dict(reply.headers),
        body[: limits.max_bytes],
        truncated=len(body) > limits.max_bytes,
    )
    return response, following


async def _read(reply: httpx2.Response, limit: int) -> bytes:
    if "," in reply.headers.get("content-encoding", ""):  # can take hours to yield one byte
        raise ToolError("Refused: the response is compressed more than once.")
    body = bytearray()
    async for chunk in reply.aiter_bytes():  # httpx2 inflates a megabyte at a time
        body += chunk
        if len(body) >= limit:
            break
    return bytes(body)


def _shown(url: httpx2.URL) -> str:
    return str(url.copy_with(userinfo=b""))


class _Guard(httpx2.AsyncBaseTransport):
    """Looks a host up once and connects to the very address that it checked."""

    def __init__(self, limits: Limits) -> None:
        self.rules = limits.rules
        self.tls = _tls_context(limits.verify_tls, os.environ.get("SSL_CERT_FILE"))
        self.after_public = False
        self.transports: list[httpx2.AsyncHTTPTransport] = []

    async def handle_async_request(self, request: httpx2.Request) -> httpx2.Response:
        self.rules.check_url(str(request.url), after_public=self.after_public)
        host = request.url.raw_host.decode("ascii")
        proxy = proxy_for(str(request.url))
        addresses = await self._checked_addresses(host, through_proxy=proxy is not None)
        if proxy is not None:
            reply = await self._transport(proxy).handle_async_request(request)
        else:
            reply = await self._connect(request, host, addresses)
        self.after_public |= may_be_public(addresses)
        return reply

    async def aclose(self) -> None:
        for transport in self.transports:
            await transport.aclose()

    async def _checked_addresses(self, host: str, through_proxy: bool) -> list[Address]:
        if (literal := parse_address(host)) is not None:
            return [literal]
        try:
            found = await asyncio.get_running_loop().getaddrinfo(host, 0, type=socket.SOCK_STREAM)
        except socket.gaierror as error:
            if through_proxy and not self.rules.block_private:
                return []  # behind a proxy, outside names often resolve only there
            raise ToolError(f'The host "{host}" was not found: {error.strerror}.') from None
        # IPv4 first: where IPv6 is broken, it tends to hang instead of failing.
        unique = dict.fromkeys(ip_address(entry[4][0]) for entry in found)
        addresses = sorted(unique, key=lambda address: address.version)
        for address in addresses:
            self.rules.check_address(host, address, after_public=self.after_public)
        return addresses

    async def _connect(
        self, request: httpx2.Request, host: str, addresses: list[Address]
    ) -> httpx2.Response:
        pinned = httpx2.Request(
            request.method,
            request.url.copy_with(host=str(addresses[0])),
            headers=request.headers,
            stream=request.stream,
            extensions={**request.extensions, "sni_hostname": host},
        )
        try:
            return await self._transport().handle_async_request(pinned)
        except httpx2.ConnectError as error:
            if len(addresses) == 1 or _is_tls_failure(error):
                raise
        return await self._connect(request, host, addresses[1:])

    def _transport(self, proxy: str | None = None) -> httpx2.AsyncHTTPTransport:
        """A new one for each request, so that two names at one address never share a session."""
        self.transports.append(httpx2.AsyncHTTPTransport(verify=self.tls, proxy=proxy))
        return self.transports[-1]


@functools.cache
def _tls_context(verify: bool, certificate_file: str | None) -> ssl.SSLContext:
    """Slow to build. httpx2 reads ``certificate_file`` itself; here it only keys the cache."""
    return httpx2.create_ssl_context(verify=verify)
