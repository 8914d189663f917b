"""Requests to one server, and its replies."""

from __future__ import annotations

import base64
import time
import weakref
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from types import MappingProxyType
from typing import Any
from urllib.parse import urlsplit

import httpx2

from qitos.models.address import Address, check_header, headers_for
from qitos.models.direct_line import DirectLine
from qitos.models.failures import (
    ServerError,
    TimedOutError,
    UnreachableError,
    interpret,
    raise_reported_error,
    read_error_body,
    read_json,
)
from qitos.models.line import Body, Line, ProxiedLine, Response, Route
from qitos.models.watchdog import watchdog
from qitos.sdk import (
    ConfigError,
    check_cancelled,
    clean_text,
    describe_error,
    proxy_for,
    seconds_left,
)

MAX_REPLY_BYTES = 64 * 2**20
_CONNECT_SECONDS = 10.0
_NONE: Mapping[str, str] = MappingProxyType({})


class Reply:
    """A reply with a good status, whose body is still to be read."""

    def __init__(self, url: str, response: Response, timeout: float) -> None:
        self.url = url
        self.content_type = response.headers.get("content-type", "")
        self._response = response
        self._timeout = timeout
        self._deadline = time.monotonic() + timeout

    def read(self) -> bytes:
        return b"".join(self._chunks())

    def json(self) -> dict[str, Any]:
        return self._checked(self.read())

    def events(self) -> Iterator[dict[str, Any] | None]:
        """Each server-sent event, and None for ``[DONE]``. Every event restarts the timeout."""
        data: list[bytes] = []
        for line in self._lines():
            if line.startswith(b"data:"):
                data.append(line[5:])
            elif line.startswith(b"error:"):  # older llama.cpp
                raise interpret(self.url, None, read_error_body(line[6:]), {})
            elif not line and data:
                event, data = b"\n".join(data).strip(), []
                if event:
                    yield None if event == b"[DONE]" else self._checked(event)
                    self._deadline = time.monotonic() + self._timeout
                if event == b"[DONE]" and "transfer-encoding" not in self._response.headers:
                    return  # a chunked body is read to its end, so that the connection is reused

    def _checked(self, data: bytes) -> dict[str, Any]:
        body: dict[str, Any] = read_json(self.url, data)
        raise_reported_error(self.url, body)
        return body

    def _lines(self) -> Iterator[bytes]:
        unended: list[bytes] = []
        try:
            for chunk in self._chunks():
                *ends, rest = chunk.split(b"\n")
                for end in ends:
                    yield b"".join((*unended, end)).rstrip(b"\r")
                    unended.clear()
                unended.append(rest)
        except (httpx2.ReadError, httpx2.RemoteProtocolError):
            return  # the events so far show whether the reply was whole, or only its usage is lost
        yield from (b"".join(unended), b"")

    def _chunks(self) -> Iterator[bytes]:
        size = 0
        for chunk in self._response.body:
            check_cancelled()
            if (size := size + len(chunk)) > MAX_REPLY_BYTES:
                raise ServerError(f"{self.url} sent more than {MAX_REPLY_BYTES >> 20} MB.")
            if time.monotonic() > self._deadline:  # keep-alive bytes are not a reply
                raise _timed_out(self.url, self._timeout)
            yield chunk


class Endpoint:
    """Shared by every model and thread that uses one address."""

    def __init__(self, address: Address) -> None:
        try:
            self._base = httpx2.URL(address.base_url.strip())
            is_web = self._base.scheme in ("http", "https") and bool(self._base.host)
            urlsplit(str(self._base)).port  # noqa: B018  # raises for a port out of range
        except (httpx2.InvalidURL, ValueError):
            is_web = False
        if not is_web:
            shown = clean_text(address.base_url)
            raise ConfigError(f'base_url must be like http://HOST:PORT/v1, not "{shown}".')
        self._proxy = proxy_for(str(self._base))
        self._api_key, self._headers = address.api_key, headers_for(address)
        if self._base.username or self._base.password:
            login = base64.b64encode(f"{self._base.username}:{self._base.password}".encode())
            self._headers["authorization"] = f"Basic {login.decode()}"
        self._routes: dict[tuple[Any, ...], Route] = {}
        # A line for each request in flight. One shared pool would look over all of its
        # connections, under a lock, twice in every request.
        self._idle: list[Line] = []
        weakref.finalize(self, _close_all, self._idle)

    @contextmanager
    def request(
        self, path: str, body: Body, timeout: float, headers: Mapping[str, str] = _NONE
    ) -> Iterator[Reply]:
        """POST ``body``, or GET without one. Every failure is a ``ModelError``."""
        key = ("GET" if body is None else "POST", path, tuple(headers.items()))
        route = self._routes.get(key) or self._routes.setdefault(key, self._route(*key))
        line = self._take_line()
        try:
            watchdog.watch(line)
            response = line.send(route, body, _time_to_connect(timeout), timeout)
            reply = Reply(route.shown, response, timeout)
            if response.status >= 300:
                refusal = read_error_body(reply.read())
                raise interpret(route.shown, response.status, refusal, response.headers)
            yield reply
        except httpx2.RequestError as error:
            raise _explain(error, route.shown, timeout) from error
        finally:
            watchdog.release(line)
            line.end_request()
            if line.is_scarce:  # idle, it would keep a descriptor from a run that needs one
                line.close()
            else:
                self._idle.append(line)

    def _take_line(self) -> Line:
        try:
            return self._idle.pop()
        except IndexError:
            return ProxiedLine(self._proxy) if self._proxy else DirectLine()

    def _route(self, method: str, path: str, more: Iterable[tuple[str, str]]) -> Route:
        folder, mark, query = self._base.raw_path.partition(b"?")
        query = b"&" + query if query and "?" in path else mark + query
        url = self._base.copy_with(raw_path=folder.rstrip(b"/") + path.encode() + query)
        headers = dict(self._headers)
        for name, value in more:  # beside the user's own, such as other beta flags
            check_header(name := name.lower(), value, self._api_key)
            headers[name] = ",".join(filter(None, (headers.get(name), value)))
        return Route(method, url, headers)


def _time_to_connect(timeout: float) -> float:
    """Until there is a socket, the watchdog has nothing to hang up."""
    left = seconds_left()
    return min(timeout, _CONNECT_SECONDS, timeout if left is None else max(left, 0.001))


def _explain(error: httpx2.RequestError, url: str, timeout: float) -> ServerError:
    if (left := seconds_left()) is not None and left <= 0:
        return ServerError(f"The run's time budget ended before {url} replied.")
    if isinstance(error, httpx2.ConnectError | httpx2.ConnectTimeout):
        message = f"Cannot reach {url}: {error}. Is the server running, and base_url right?"
        return UnreachableError(message, transient="CERTIFICATE" not in str(error))
    if isinstance(error, httpx2.TimeoutException):
        return _timed_out(url, timeout)
    return ServerError(f"The connection to {url} broke: {describe_error(error)}", transient=True)


def _timed_out(url: str, seconds: float) -> ServerError:
    message = f"{url} timed out after {seconds:.3g} s. For a slow model, raise timeout."
    return TimedOutError(message, transient=True)


def _close_all(lines: list[Line]) -> None:
    for line in lines:
        line.close()
