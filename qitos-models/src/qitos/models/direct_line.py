"""HTTP/1.1 straight to a server: one write for a request, and llhttp to read the response.

A general client written in Python costs more for a request than all the rest of an agent's step.
"""

from __future__ import annotations

import select
import socket
import ssl
import time
from collections.abc import Iterator
from contextlib import suppress

import httpx2
from httptools import HttpParserError, HttpParserUpgrade, HttpResponseParser

from qitos.models.line import Body, Line, Response, Route, tls_context

_IDLE_SECONDS = 5.0  # after which many servers close a connection
_READ_BYTES = 65_536
_MAX_PIECES = 1024  # in one system call
_MAX_HEAD_BYTES = 100 * 1024


class _Reader:
    """The response that is arriving. The parser calls the ``on_`` methods."""

    def __init__(self) -> None:
        self._parser = HttpResponseParser(self)
        self._parser.set_dangerous_leniencies(  # they endanger a proxy, and a client is none
            lenient_headers=True,
            lenient_chunked_length=True,
            lenient_optional_cr_before_lf=True,
            lenient_spaces_after_chunk_size=True,
        )
        self.begin()

    def begin(self) -> None:
        self.status = 0
        self.headers: dict[str, str] = {}
        self.pieces: list[bytes] = []
        self.is_complete = self.allows_another = False

    def feed(self, data: bytes) -> None:
        try:
            self._parser.feed_data(data)
        except (HttpParserError, HttpParserUpgrade) as error:
            self.allows_another = False
            if not self.is_complete:
                raise httpx2.RemoteProtocolError(f"It does not speak HTTP: {error}.") from error

    @property
    def ends_with_connection(self) -> bool:
        is_chunked = "chunked" in self.headers.get("transfer-encoding", "").lower()
        return bool(self.status) and not (is_chunked or "content-length" in self.headers)

    def on_message_begin(self) -> None:
        if self.is_complete:
            raise HttpParserError("nobody asked for a second response")

    def on_header(self, name: bytes, value: bytes) -> None:
        key, text = name.decode("latin-1").lower(), value.decode("latin-1").strip()
        self.headers[key] = f"{self.headers[key]}, {text}" if key in self.headers else text

    def on_headers_complete(self) -> None:
        if (status := self._parser.get_status_code()) >= 200:
            self.status = status
        else:  # such as "100 Continue", which the real response follows
            self.headers.clear()

    def on_body(self, piece: bytes) -> None:
        self.pieces.append(piece)

    def on_message_complete(self) -> None:
        if self.status:
            self.is_complete, self.allows_another = True, self._parser.should_keep_alive()


class DirectLine(Line):
    _idle_since = 0.0

    def send(self, route: Route, body: Body, connect: float, timeout: float) -> Response:
        if self._socket and not self._is_usable():
            self.close()
        connected = self._socket or self._connect(route.url, connect)
        if connected.gettimeout() != timeout:
            connected.settimeout(timeout)
        length = b"" if body is None else b"content-length: %d\r\n" % sum(map(len, body))
        reader = self._reader
        reader.begin()
        try:
            _send_all(connected, [route.head, length, b"\r\n", *(body or ())])
        except TimeoutError as error:
            raise httpx2.WriteTimeout(str(error)) from error
        except OSError:
            pass  # a server may refuse a request before it has read it all, and its reason follows
        size = 0
        while not reader.status:
            if size > _MAX_HEAD_BYTES:
                raise httpx2.RemoteProtocolError("Its headers do not end.")
            size += self._receive(connected)
        content = self._body(connected)
        if encoding := reader.headers.get("content-encoding"):
            packed = httpx2.Response(200, headers={"content-encoding": encoding}, content=content)
            content = packed.iter_bytes()
        return Response(reader.status, reader.headers, content)

    def end_request(self) -> None:
        self._idle_since = time.monotonic()
        if self._socket and not self._reader.allows_another:
            self.close()

    def close(self) -> None:
        connected, self._socket = self._socket, None
        if connected:
            connected.close()

    def _is_usable(self) -> bool:
        """An idle connection has something to read only if the server has closed it."""
        return time.monotonic() < self._idle_since + _IDLE_SECONDS and not self._poller.poll(0)

    def _connect(self, url: httpx2.URL, timeout: float) -> socket.socket:
        host, is_secure = url.raw_host.decode(), url.scheme == "https"
        self._reader = _Reader()
        try:
            port = (443 if is_secure else 80) if url.port is None else url.port
            self._take(connected := socket.create_connection((host, port), timeout))
            with suppress(OSError):  # macOS refuses this if the server has already hung up
                connected.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            if is_secure:
                self._take(connected := tls_context().wrap_socket(connected, server_hostname=host))
        except (OSError, UnicodeError) as error:
            raise httpx2.ConnectError(str(error)) from error
        self._poller = select.poll()
        self._poller.register(connected, select.POLLIN)
        return connected

    def _body(self, connected: socket.socket) -> Iterator[bytes]:
        reader = self._reader
        while not reader.is_complete:
            if reader.pieces:
                yield b"".join(reader.pieces)
                reader.pieces.clear()
            self._receive(connected)
        yield b"".join(reader.pieces)
        reader.pieces.clear()

    def _receive(self, connected: socket.socket) -> int:
        try:
            data = connected.recv(_READ_BYTES)
        except TimeoutError as error:
            raise httpx2.ReadTimeout(str(error)) from error
        except OSError as error:
            raise httpx2.ReadError(str(error)) from error
        if data:
            self._reader.feed(data)
        elif self._reader.ends_with_connection:
            self._reader.is_complete = True
        else:
            what = "the end of its reply" if self._reader.status else "it replied"
            raise httpx2.RemoteProtocolError(f"The server closed it before {what}.")
        return len(data)


def _send_all(connected: socket.socket, pieces: list[bytes]) -> None:
    sent = 0 if isinstance(connected, ssl.SSLSocket) else connected.sendmsg(pieces[:_MAX_PIECES])
    if sent < sum(map(len, pieces)):
        connected.sendall(memoryview(b"".join(pieces))[sent:])
