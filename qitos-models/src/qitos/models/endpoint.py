"""HTTP to one server.

For OpenAI's API, its SDK settles the headers once. Each request goes straight to an HTTP client,
since an SDK works out the same URL and headers again on every call, which costs more than the
request itself.
"""

from __future__ import annotations

import functools
import os
import threading
import time
import weakref
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from types import MappingProxyType
from typing import TYPE_CHECKING, Any
from urllib.parse import parse_qsl, unquote, urlsplit

from qitos.models.failures import (
    ServerError,
    TimedOutError,
    UnreachableError,
    interpret,
    raise_reported_error,
    read_error_body,
    read_json,
)
from qitos.models.watchdog import Line, watchdog
from qitos.sdk import (
    ConfigError,
    check_cancelled,
    clean_text,
    describe_error,
    is_secret_name,
    proxy_for,
    register_secret,
    seconds_left,
)

if TYPE_CHECKING:
    import ssl

    import httpx2

NO_KEY = "dummy-key"
MAX_REPLY_BYTES = 64 * 2**20
_CONNECT_SECONDS = 10.0
_NONE: Mapping[str, str] = MappingProxyType({})


@dataclass(frozen=True)
class Address:
    """Where requests go, and with which credentials. ``key_header`` replaces ``Authorization``."""

    base_url: str
    api_key: str = field(default=NO_KEY, repr=False)
    headers: tuple[tuple[str, str], ...] = field(default=(), repr=False)
    key_header: str | None = None
    is_openai: bool = True


def register_secrets(url: str | None, api_key: str, headers: Mapping[str, str]) -> None:
    register_secret(api_key)
    credentials, at, _ = (url or "").partition("://")[2].partition("/")[0].rpartition("@")
    if at:
        register_secret(password := credentials.rpartition(":")[2])
        register_secret(unquote(password))
    for name, value in (*headers.items(), *parse_qsl((url or "").partition("?")[2])):
        if is_secret_name(name):
            register_secret(value)
            register_secret(value.rpartition(" ")[2])  # the token alone, without "Bearer"


class Reply:
    """A reply with a good status, whose body is still to be read."""

    def __init__(self, url: str, response: httpx2.Response, timeout: float) -> None:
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
        import httpx2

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
        for chunk in self._response.iter_bytes():
            check_cancelled()
            if (size := size + len(chunk)) > MAX_REPLY_BYTES:
                raise ServerError(f"{self.url} sent more than {MAX_REPLY_BYTES >> 20} MB.")
            if time.monotonic() > self._deadline:  # keep-alive bytes are not a reply
                raise _timed_out(self.url, self._timeout)
            yield chunk


class Endpoint:
    """Shared by every model and thread that uses one address."""

    def __init__(self, address: Address) -> None:
        import httpx2

        try:
            self._base = httpx2.URL(address.base_url.strip())
            is_web = self._base.scheme in ("http", "https") and bool(self._base.host)
            urlsplit(str(self._base)).port  # noqa: B018  # raises for a port out of range
        except (httpx2.InvalidURL, ValueError):
            is_web = False
        if not is_web:
            shown = clean_text(address.base_url)
            raise ConfigError(f'base_url must be like http://HOST:PORT/v1, not "{shown}".')
        self._routes: dict[str, tuple[httpx2.URL, str]] = {}
        self._proxy = proxy_for(str(self._base))
        # A client for each request in flight. One shared pool would look over all of its
        # connections, under a lock, twice in every request.
        self._idle = [_new_line(self._proxy)]
        weakref.finalize(self, _close_all, self._idle)
        self._headers = httpx2.Headers(_headers(address, self._idle[0].client))

    @contextmanager
    def request(
        self, path: str, body: bytes | None, timeout: float, headers: Mapping[str, str] = _NONE
    ) -> Iterator[Reply]:
        """POST ``body``, or GET without one. Every failure is a ``ModelError``."""
        import httpx2

        url, shown = self._routes.get(path) or self._route(path)
        line = self._take_line()
        limits = {"connect": _time_to_connect(timeout), "read": timeout, "write": timeout}
        request = httpx2.Request(
            "GET" if body is None else "POST",
            url,
            headers=self._headers,
            content=body,
            extensions={"timeout": limits, "trace": line.trace},
        )
        for name, value in headers.items():  # beside the user's own, such as other beta flags
            request.headers[name] = ",".join(filter(None, (request.headers.get(name), value)))
        try:
            watchdog.watch(line)
            response = line.client.send(request, stream=True)
            try:
                reply = Reply(shown, response, timeout)
                if response.status_code >= 300:
                    refusal = read_error_body(reply.read())
                    raise interpret(shown, response.status_code, refusal, response.headers)
                yield reply
            finally:
                response.close()
        except httpx2.RequestError as error:
            raise _explain(error, shown, timeout) from error
        finally:
            watchdog.release(line)
            if line.is_scarce:  # idle, it would keep a descriptor from a run that needs one
                line.client.close()
            else:
                self._idle.append(line)

    def _take_line(self) -> Line:
        try:
            return self._idle.pop()
        except IndexError:
            return _new_line(self._proxy)

    def _route(self, path: str) -> tuple[httpx2.URL, str]:
        folder, mark, query = self._base.raw_path.partition(b"?")
        query = b"&" + query if query and "?" in path else mark + query
        url = self._base.copy_with(raw_path=folder.rstrip(b"/") + path.encode() + query)
        self._routes[path] = url, f"{url.scheme}://{url.netloc.decode()}{url.path}"
        return self._routes[path]


def _time_to_connect(timeout: float) -> float:
    """Until there is a socket, the watchdog has nothing to hang up."""
    left = seconds_left()
    return min(timeout, _CONNECT_SECONDS, timeout if left is None else max(left, 0.001))


def _explain(error: httpx2.RequestError, url: str, timeout: float) -> ServerError:
    import httpx2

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


def _usual_headers(address: Address, client: httpx2.Client) -> Mapping[str, Any]:
    if not address.is_openai:
        bearer = {"authorization": f"Bearer {address.api_key}"}
        return {"content-type": "application/json", "user-agent": "qitos", **bearer}
    import openai

    sdk = openai.OpenAI(
        api_key=address.api_key, base_url=address.base_url, http_client=client, max_retries=0
    )
    return {**sdk.default_headers, **sdk.auth_headers}


def _headers(address: Address, client: httpx2.Client) -> dict[str, str]:
    key = {address.key_header: address.api_key} if address.key_header else {}
    given = (*_usual_headers(address, client).items(), *key.items(), *address.headers)
    headers = {
        name.lower(): value.strip()
        for name, value in given
        if isinstance(value, str) and not name.startswith("X-Stainless")  # the SDK's telemetry
    }
    if address.key_header and "authorization" not in {name.lower() for name, _ in address.headers}:
        headers.pop("authorization", None)
    register_secrets(None, address.api_key, headers)  # the SDK adds some from the environment
    for name, value in headers.items():
        if not (name + value).isascii() or not (name + value).isprintable():
            what = "The API key" if address.api_key in value else f"The header {name!r}"
            raise ConfigError(f"{what} holds a line break or a character that is not ASCII.")
    return headers


def _new_line(proxy: str | None) -> Line:
    import httpx2

    # A redirect would carry the prompt, and perhaps the key, to a host that nobody configured.
    routing: dict[str, Any] = {"proxy": proxy, "trust_env": False, "follow_redirects": False}
    return Line(httpx2.Client(verify=_tls_context(), **routing))


def _close_all(lines: list[Line]) -> None:
    for line in lines:
        line.client.close()


@functools.cache
def _tls_context() -> ssl.SSLContext:
    import httpx2

    return httpx2.create_ssl_context()


_lock = threading.Lock()
_shared = functools.lru_cache(maxsize=64)(Endpoint)


def endpoint_at(address: Address) -> Endpoint:
    with _lock:
        return _shared(address)


def _forget_connections() -> None:
    global _lock
    _lock = threading.Lock()
    _shared.cache_clear()


if hasattr(os, "register_at_fork"):  # a child must not talk on its parent's sockets
    os.register_at_fork(after_in_child=_forget_connections)
