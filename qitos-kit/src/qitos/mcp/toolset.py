"""``{use: mcp, ...}``: a toolset that connects when a run starts and closes when it ends."""

from __future__ import annotations

import os
import shlex
import shutil
import threading
from collections.abc import Awaitable
from typing import TYPE_CHECKING, Any

from qitos.mcp._connection import submit
from qitos.mcp.bridge import ToolFilter, as_function_tool
from qitos.mcp.servers import MCPServer, MCPServerStdio, MCPServerStreamableHttp
from qitos.sdk import (
    ConfigError,
    FunctionTool,
    ToolError,
    ToolSet,
    current_run,
    did_you_mean,
    run_coroutine,
)

if TYPE_CHECKING:
    from mcp.types import CallToolResult, Tool


class MCPToolSet(ToolSet):
    """The tools of one MCP server. Each run has its own connection, and its own child process.

    Args:
        command: The program to start.
        args: Its arguments. `{workspace}`, here and in `cwd`, is the run's workspace.
        env: Variables for it. It inherits `HOME`, `PATH` and little else.
        cwd: Where it starts. By default, the current folder.
        url: A streamable HTTP endpoint, instead of `command`.
        headers: Sent to `url` with every request.
        allowed_tool_names: Keep only these tools. Patterns such as `git_*` work.
        blocked_tool_names: Leave these out.
        name_prefix: Name the tools `prefix__tool`.
        timeout: Seconds for each call.
        connect_timeout: Seconds to start. By default `timeout`, but 30 at most.
    """

    name = "mcp"
    dynamic = True

    def __init__(
        self,
        command: str | None = None,
        args: list[str] | None = None,
        env: dict[str, str] | None = None,
        cwd: str | None = None,
        url: str | None = None,
        headers: dict[str, str] | None = None,
        allowed_tool_names: list[str] | None = None,
        blocked_tool_names: list[str] | None = None,
        name_prefix: str | None = None,
        timeout: float = 60,
        connect_timeout: float | None = None,
    ) -> None:
        if bool(command) == bool(url):
            raise ConfigError("give either command (a program to start) or url (a running server).")
        if (url and (args or env or cwd)) or (command and headers):
            raise ConfigError("args, env and cwd go with command, and headers goes with url.")
        self.command, self.args, self.env, self.cwd = command, args, env, cwd
        self.url, self.headers = url, headers
        self.filter = ToolFilter(allowed_tool_names, blocked_tool_names)
        self.name_prefix = name_prefix
        self._timeouts: dict[str, Any] = {"timeout": timeout, "connect_timeout": connect_timeout}
        self._lock = threading.Lock()
        self._servers: list[tuple[str | None, MCPServer]] = []
        self._tools: list[FunctionTool] = []

    def tools(self) -> list[FunctionTool]:
        return list(self._tools)

    def setup(self, context: dict[str, Any]) -> None:
        server = self._new_server(os.path.abspath(context.get("workspace") or "."))
        try:
            run_coroutine(server.connect())
            offered = self._selected(run_coroutine(server.list_tools()))
        except BaseException:
            _close(server)
            raise
        with self._lock:
            self._servers.append((context.get("run_id"), server))
        self._tools = [as_function_tool(t, server, self.name_prefix, self._send) for t in offered]

    def teardown(self, context: dict[str, Any]) -> None:
        with self._lock:
            own = [entry for entry in self._servers if entry[0] == context.get("run_id")]
            if not own:
                return
            self._servers.remove(own[-1])
        _close(own[-1][1])

    def _new_server(self, workspace: str) -> MCPServer:
        if self.command is None:
            return MCPServerStreamableHttp(str(self.url), self.headers, **self._timeouts)
        is_whole_line = self.args is None and shutil.which(self.command) is None
        words = shlex.split(self.command) if is_whole_line else [self.command, *(self.args or ())]
        command, *args = (word.replace("{workspace}", workspace) for word in words)
        cwd = self.cwd and self.cwd.replace("{workspace}", workspace)
        return MCPServerStdio(command, args, self.env, cwd=cwd, **self._timeouts)

    def _selected(self, offered: list[Tool]) -> list[Tool]:
        """A misspelt name must not leave a tool silently missing, or silently unblocked."""
        names = [tool.name for tool in offered]
        for option in ("allowed_tool_names", "blocked_tool_names"):
            for pattern in getattr(self.filter, option) or ():
                if not any(map(ToolFilter([pattern]).matches, names)):
                    hint = did_you_mean(pattern, names)
                    raise ConfigError(f'{option}: the server has no tool "{pattern}".{hint}')
        return [tool for tool in offered if self.filter.matches(tool.name)]

    def _send(self, name: str, arguments: dict[str, Any]) -> Awaitable[CallToolResult]:
        """A registry keeps its tools between runs, so the server is looked up at each call."""
        run = current_run()
        with self._lock:
            servers = dict(self._servers)
        run_id = run.run_id if run else next(iter(servers), None)
        server = servers.get(run_id) or servers.get(None)  # None: set up by hand, for any run
        if server is None:
            raise ToolError("The MCP toolset is not connected. It connects in setup.")
        return server.call_tool(name, arguments)


def _close(server: MCPServer) -> None:
    """Not through ``run_coroutine``, which gives up at once in a cancelled run."""
    submit(server.cleanup()).result()
