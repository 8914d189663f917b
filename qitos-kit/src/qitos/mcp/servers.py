"""MCP servers, as child processes or at a URL. They work from any thread or loop."""

from __future__ import annotations

import asyncio
import atexit
import importlib.util
import itertools
import logging
import os
import re
import shutil
import signal
import tempfile
from abc import ABC, abstractmethod
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping, Sequence
from contextlib import AbstractAsyncContextManager, asynccontextmanager, suppress
from typing import IO, TYPE_CHECKING, Any, Self, TypeVar
from urllib.parse import urlsplit

from qitos.mcp._connection import Connection, in_background
from qitos.sdk import (
    ConfigError,
    EnvError,
    ToolError,
    Warden,
    describe_error,
    install_command,
    proxy_for,
    redact,
    register_header_secrets,
    register_named_secret,
)

if TYPE_CHECKING:
    from mcp import Client
    from mcp.types import CallToolResult, Tool

T = TypeVar("T")

log = logging.getLogger("qitos")

MAX_TOOL_PAGES = 1000

_STDERR_TAIL = 1000
# The SDK hides the pid, and ends a server's children only if the server will not exit by itself.
_REPORT_PID = 'echo $$ >&2; exec "$@"'


class MCPServer(ABC):
    """The base class of a connection to an MCP server.

    ``timeout`` bounds each call. ``connect_timeout`` defaults to it, but to 30 s at most.
    """

    label: str

    def __init__(self, timeout: float, connect_timeout: float | None) -> None:
        self.timeout = timeout
        self.connect_timeout = connect_timeout or min(timeout, 30)
        self._connection: Connection | None = None
        self._expired: list[Connection] = []  # left open, for the requests still out on them

    async def connect(self) -> None:
        """Raise ``EnvError`` if the server cannot be started or reached."""
        if importlib.util.find_spec("mcp") is None:
            raise ConfigError(f"MCP needs an extra. Run: {install_command('qitos-kit', 'mcp')}")
        await in_background(self._connect())

    async def list_tools(self) -> list[Tool]:
        """Every tool, from all pages of the list."""
        return await in_background(self._request(_all_tools, self.connect_timeout))

    async def call_tool(
        self, name: str, arguments: Mapping[str, Any] | None = None
    ) -> CallToolResult:
        """Raise ``ToolError`` if the server refuses the request, stays silent or has died."""
        args = dict(arguments or {})
        return await in_background(self._request(lambda c: c.call_tool(name, args), self.timeout))

    async def cleanup(self) -> None:
        """Disconnect, and end the server if we started it. ``connect`` may follow."""
        await in_background(self._cleanup())

    async def __aenter__(self) -> Self:
        await self.connect()
        return self

    async def __aexit__(self, *error: object) -> None:
        await self.cleanup()

    @abstractmethod
    def _transport(self) -> AbstractAsyncContextManager[Any]: ...

    @abstractmethod
    def _last_words(self) -> str:
        """What may explain a failure, with a leading space."""

    async def _connect(self) -> None:
        if self._connection is None or self._connection.task.done():
            self._connection = Connection(self._transport())
        connection = self._connection
        try:
            await connection.wait_until_open(self.connect_timeout)
        except Exception as error:
            connection.stop()
            await asyncio.wait([connection.task])
            reason = _reason(error, self.connect_timeout)
            message = (
                f"Cannot connect to the MCP server {self.label}: {reason}.{self._last_words()}"
            )
            raise EnvError(message) from error
        except asyncio.CancelledError:
            connection.stop()  # a later cleanup waits for it
            raise

    async def _cleanup(self) -> None:
        for connection in filter(None, [*self._expired, self._connection]):
            connection.stop()
            await asyncio.wait([connection.task])
        self._connection, self._expired = None, []

    async def _request(self, send: Callable[[Client], Awaitable[T]], timeout: float) -> T:
        """A server that has forgotten the session has not carried the request out."""
        from mcp.shared.exceptions import SessionNotFoundError

        if self._expired:
            await self._wait_for_new_session()
        connection = self._connection
        try:
            return await self._send(send, timeout)
        except ToolError as error:
            if not (connection and isinstance(error.__cause__, SessionNotFoundError)):
                raise
        if connection is self._connection:
            log.warning("The MCP server %s has ended its session. A new one begins.", self.label)
            self._expired.append(connection)
            self._connection = None
        await self._wait_for_new_session()
        return await self._send(send, timeout)

    async def _wait_for_new_session(self) -> None:
        try:
            await self._connect()
        except EnvError as error:  # the call fails, and the run goes on
            raise ToolError(str(error)) from error

    async def _send(self, send: Callable[[Client], Awaitable[T]], timeout: float) -> T:
        from mcp.shared.exceptions import ConnectionClosedError

        connection = self._connection
        if connection is None:
            raise ToolError(f"The MCP server {self.label} is not connected.")
        try:
            if connection.client is None:
                raise connection.failure or ConnectionError("the connection is closed")
            async with asyncio.timeout(timeout):
                return await send(connection.client)
        except TimeoutError as error:
            raise ToolError(
                f"The MCP server {self.label} timed out: {_reason(error, timeout)}. "
                "It may still carry the request out."
            ) from None
        except Exception as error:
            is_dead = isinstance(error, ConnectionClosedError) or connection.client is None
            problem = f"The MCP server {self.label} failed: {_reason(error, timeout)}."
            raise ToolError(problem + (self._last_words() if is_dead else "")) from error


class MCPServerStdio(MCPServer):
    """A server that runs as a child process. It inherits ``HOME``, ``PATH`` and little else."""

    def __init__(
        self,
        command: str,
        args: Sequence[str] | None = None,
        env: Mapping[str, str] | None = None,
        *,
        cwd: str | None = None,
        timeout: float = 60,
        connect_timeout: float | None = None,
    ) -> None:
        super().__init__(timeout, connect_timeout)
        self.command, self.args = os.fspath(command), [str(arg) for arg in args or ()]
        self.env, self.cwd = dict(env or {}), cwd
        self.label = f'"{os.path.basename(self.command)}"'
        self._stderr: IO[str] | None = None
        self._stderr_tail = ""
        for name, value in self.env.items():
            register_named_secret(name, str(value))
        for flag, value in itertools.pairwise(["", *self.args]):  # --api-key X, or --api-key=X
            register_named_secret(
                flag.lstrip("-") if re.fullmatch(r"--[\w-]+", flag) else "args", value
            )

    @asynccontextmanager
    async def _transport(self) -> AsyncIterator[Any]:
        from mcp.client.stdio import StdioServerParameters, stdio_client

        program = shutil.which(self.command, path=self.env.get("PATH"))
        if program is None:
            raise EnvError(
                f'the program "{self.command}" was not found. Install it, or fix its path'
            )
        args = ["-c", _REPORT_PID, "sh", os.path.abspath(program), *self.args]
        with tempfile.TemporaryFile("a+") as stderr:
            self._stderr, warden = stderr, Warden()
            env = self.env | warden.variables
            server = StdioServerParameters(command="/bin/sh", args=args, env=env, cwd=self.cwd)
            atexit.register(self._kill_process_group)
            try:
                async with stdio_client(server, errlog=stderr) as streams:
                    yield streams
            finally:
                self._kill_process_group()
                warden.end_all()
                atexit.unregister(self._kill_process_group)
                self._stderr_tail, self._stderr = self._last_words(), None

    def _pid_line(self) -> bytes:
        start = os.pread(self._stderr.fileno(), 20, 0) if self._stderr else b""
        return start.partition(b"\n")[0]

    def _kill_process_group(self) -> None:
        if (pid := self._pid_line()).isdigit():
            with suppress(ProcessLookupError, PermissionError):  # both mean that it is gone
                os.killpg(int(pid), signal.SIGKILL)

    def _last_words(self) -> str:
        if self._stderr is None:
            return self._stderr_tail
        log, room = self._stderr.fileno(), 4 * _STDERR_TAIL
        start = max(os.fstat(log).st_size - room, len(self._pid_line()))
        text = redact(os.pread(log, room, start).decode(errors="replace")).strip()
        return f" Its last output:\n{text[-_STDERR_TAIL:]}" if text else ""


class MCPServerStreamableHttp(MCPServer):
    """A server at a URL. ``headers`` go with every request."""

    def __init__(
        self,
        url: str,
        headers: Mapping[str, str] | None = None,
        *,
        timeout: float = 60,
        connect_timeout: float | None = None,
    ) -> None:
        super().__init__(timeout, connect_timeout)
        self.url, self.headers = url, dict(headers or {})
        self.label = f"at {urlsplit(url).netloc.rpartition('@')[2] or url}"  # a path may be a key
        self._status = 200
        register_header_secrets(self.headers)
        register_named_secret("url", url)

    @asynccontextmanager
    async def _transport(self) -> AsyncIterator[Any]:
        import httpx2

        from mcp.client.streamable_http import streamable_http_client

        async def note_status(response: httpx2.Response) -> None:
            self._status = response.status_code

        # Requests have their own deadline, and an event stream may rightly stay silent.
        timeout = httpx2.Timeout(self.connect_timeout, read=None)
        hooks = {"response": [note_status]}
        route = httpx2.AsyncHTTPTransport(proxy=proxy_for(self.url))
        async with (
            httpx2.AsyncClient(
                headers=self.headers, timeout=timeout, event_hooks=hooks, transport=route
            ) as http,
            streamable_http_client(
                self.url,
                http_client=http,
                max_sse_event_size=2**25,
                keep_open_on_network_error=True,
            ) as streams,
        ):
            yield streams

    def _last_words(self) -> str:
        return f" Its last answer was HTTP {self._status}." if self._status >= 300 else ""


async def _all_tools(client: Client) -> list[Tool]:
    tools: dict[str, Tool] = {}
    cursor = None
    for _ in range(MAX_TOOL_PAGES):
        page = await client.list_tools(cursor=cursor)
        tools.update((tool.name, tool) for tool in page.tools)
        if not (cursor := page.next_cursor):
            return list(tools.values())
    raise ToolError(f"its list of tools has not ended after {MAX_TOOL_PAGES} pages")


def _reason(error: BaseException, timeout: float) -> str:
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    if isinstance(error, TimeoutError):
        return f"it gave no answer in {timeout:g} seconds"
    cause = f" ({describe_error(error.__cause__)})" if error.__cause__ else ""
    return (str(error) or type(error).__name__).rstrip(".") + cause
