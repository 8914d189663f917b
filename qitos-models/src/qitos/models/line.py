"""A connection that carries one request at a time, and the one that goes through a proxy."""

from __future__ import annotations

import functools
import resource
import socket
import ssl
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any, NamedTuple

import httpx2

Body = list[bytes] | None
"""The pieces of a request's body. A long conversation is sent without being copied."""

_CONNECTED = ("connect_tcp.complete", "start_tls.complete")


class Route:
    """Where one kind of request goes, with all its headers but the length. Names are lowercase."""

    def __init__(self, method: str, url: httpx2.URL, headers: Mapping[str, str]) -> None:
        self.method, self.url = method, url
        self.headers = {"host": url.netloc.decode(), **headers}
        self.shown = f"{url.scheme}://{url.netloc.decode()}{url.path}"
        fields = "".join(f"{name}: {value}\r\n" for name, value in self.headers.items())
        self.head = f"{method} {url.raw_path.decode()} HTTP/1.1\r\n{fields}".encode("ascii")


class Response(NamedTuple):
    status: int
    headers: Mapping[str, str]
    body: Iterator[bytes]


class Line(ABC):
    """Whatever goes wrong is an ``httpx2.RequestError``. No line follows a redirect, which would
    carry the prompt, and perhaps the key, to a host that nobody configured.
    """

    is_scarce = False
    """Whether half of the allowed files were open as it connected."""
    _socket: socket.socket | None = None

    @abstractmethod
    def send(self, route: Route, body: Body, connect: float, timeout: float) -> Response:
        """Wait ``connect`` seconds at most for a connection, and ``timeout`` for anything else."""

    @abstractmethod
    def end_request(self) -> None:
        """Get ready for another request, however much of the response was read."""

    @abstractmethod
    def close(self) -> None: ...

    def hang_up(self) -> None:
        """Wake whichever thread is waiting on this line."""
        if connected := self._socket:
            with suppress(OSError):  # it is closed already
                # Not SSLSocket's own method, which would pull the session from under the reader.
                socket.socket.shutdown(connected, socket.SHUT_RDWR)

    def _take(self, connected: socket.socket) -> None:
        limit, _ = resource.getrlimit(resource.RLIMIT_NOFILE)
        self._socket = connected
        self.is_scarce = 0 < limit <= 2 * connected.fileno()  # numbers go lowest first


class ProxiedLine(Line):
    def __init__(self, proxy: str) -> None:
        self._client = httpx2.Client(
            verify=tls_context(), proxy=proxy, trust_env=False, follow_redirects=False
        )
        self._response: httpx2.Response | None = None

    def send(self, route: Route, body: Body, connect: float, timeout: float) -> Response:
        limits = {"connect": connect, "read": timeout, "write": timeout}
        extensions = {"timeout": limits, "trace": self._trace}
        content = None if body is None else b"".join(body)
        request = httpx2.Request(
            route.method, route.url, headers=route.headers, content=content, extensions=extensions
        )
        response = self._response = self._client.send(request, stream=True)
        return Response(response.status_code, response.headers, response.iter_bytes())

    def end_request(self) -> None:
        response, self._response = self._response, None
        if response:
            response.close()

    def close(self) -> None:
        self._client.close()

    def _trace(self, event: str, info: Mapping[str, Any]) -> None:
        """The HTTP library's ``trace`` extension, which is how it shows a new socket."""
        if event.endswith(_CONNECTED):
            self._take(info["return_value"].get_extra_info("socket"))


@functools.cache
def tls_context() -> ssl.SSLContext:
    context = httpx2.create_ssl_context()
    context.set_alpn_protocols(["http/1.1"])
    return context
