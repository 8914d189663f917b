"""The reference servers over stdio, and a server of the SDK's own over HTTP."""

import asyncio
import socket
import subprocess
import threading
from pathlib import Path

import pytest
import uvicorn
from mcp.server import MCPServer

from qitos.core.errors import EnvError, ToolError
from qitos.core.message import image_part
from qitos.mcp import MCPServerStdio, MCPServerStreamableHttp, mcp_server_to_function_tools
from support.agents import run_tools
from support.http import Reply, serve
from support.programs import require_program


def git(*args):
    return subprocess.run(["git", *args], check=True, capture_output=True, text=True).stdout


def test_the_git_server(tmp_path):
    require_program("git", "mcp-server-git")
    git("init")
    git("config", "user.name", "Test")
    git("config", "user.email", "test@example.org")
    git("commit", "--allow-empty", "-m", "Start")
    Path("a.txt").write_text("a\n")
    repo = {"repo_path": str(tmp_path)}
    status, _, _, failed = run_tools(
        {"use": "mcp", "command": "mcp-server-git", "args": ["--repository", "{workspace}"]},
        ("git_status", repo),
        ("git_add", {**repo, "files": ["a.txt"]}),
        ("git_commit", {**repo, "message": "Add a"}),
        ("git_show", {**repo, "revision": "no-such-revision"}),
    )
    assert "a.txt" in status["content"]
    assert git("log", "--format=%s") == "Add a\nStart\n"
    assert "no-such-revision" in failed["error"]


def test_the_filesystem_server(tmp_path):
    require_program("mcp-server-filesystem")
    (root := tmp_path / "root").mkdir()
    (root / "dot.png").write_bytes(b"\x89PNG")
    server = MCPServerStdio("mcp-server-filesystem", [str(root)])
    asyncio.run(server.connect())
    try:
        tools = asyncio.run(mcp_server_to_function_tools(server))
        _, text, picture, missing = run_tools(
            tools,
            ("write_file", {"path": str(root / "n.txt"), "content": "héllo"}),
            ("read_text_file", {"path": str(root / "n.txt")}),
            ("read_media_file", {"path": str(root / "dot.png")}),
            ("read_text_file", {"path": str(root / "missing.txt")}),
        )
    finally:
        asyncio.run(server.cleanup())
    assert text == {"status": "success", "content": "héllo"}
    assert picture == {"status": "success", "content": "", "images": [image_part(b"\x89PNG")]}
    assert "ENOENT" in missing["error"]
    read_only = {tool.name: tool.spec.read_only for tool in tools}
    assert (read_only["read_text_file"], read_only["write_file"]) == (True, False)


@pytest.fixture
def http_server():
    calculator = MCPServer("calculator", log_level="ERROR")

    @calculator.tool()
    def add(a: int, b: int) -> int:
        return a + b

    app = calculator.streamable_http_app()

    async def guarded(scope, receive, send):
        if scope["type"] == "lifespan" or (b"x-team", b"blue") in scope["headers"]:
            return await app(scope, receive, send)
        await send({"type": "http.response.start", "status": 401})
        await send({"type": "http.response.body"})

    server = uvicorn.Server(uvicorn.Config(guarded, log_config=None, timeout_graceful_shutdown=1))
    with socket.create_server(("127.0.0.1", 0)) as listener:
        thread = threading.Thread(target=server.run, args=([listener],), daemon=True)
        thread.start()

        def stop():
            server.should_exit = True
            thread.join()

        yield f"http://127.0.0.1:{listener.getsockname()[1]}/mcp", stop
        stop()


def test_streamable_http(http_server):
    url, _ = http_server
    toolset = {"use": "mcp", "url": url, "headers": {"X-Team": "blue"}}
    total, wrong = run_tools(toolset, ("add", {"a": 2, "b": "3"}), ("add", {"a": 2}))
    assert total == {"status": "success", "content": "5"}
    assert 'missing argument "b"' in wrong["error"]
    with pytest.raises(EnvError, match="HTTP 401"):
        asyncio.run(MCPServerStreamableHttp(url).connect())


@pytest.mark.parametrize("scheme", ["http", "socks"])
def test_an_http_server_on_this_machine_needs_no_proxy(http_server, monkeypatch, scheme):
    toolset = {"use": "mcp", "url": http_server[0], "headers": {"X-Team": "blue"}}
    with serve(lambda request: Reply(status=502)) as proxy:
        monkeypatch.setenv("http_proxy", proxy.url.replace("http", scheme))
        monkeypatch.setenv("no_proxy", "elsewhere.test")
        (total,) = run_tools(toolset, ("add", {"a": 2, "b": 3}))
    assert (total["content"], proxy.requests) == ("5", [])


def test_an_http_server_that_goes_away(http_server):
    url, stop = http_server

    async def main():
        async with MCPServerStreamableHttp(url, {"X-Team": "blue"}) as server:
            stop()
            with pytest.raises(ToolError, match="failed"):
                await server.call_tool("add", {"a": 1, "b": 1})

    asyncio.run(main())


def test_a_silent_http_server_and_one_that_is_not_mcp():
    with socket.create_server(("127.0.0.1", 0)) as silent:
        url = f"http://127.0.0.1:{silent.getsockname()[1]}/mcp"
        with pytest.raises(EnvError, match=r"no answer in 0\.3 seconds"):
            asyncio.run(MCPServerStreamableHttp(url, timeout=0.3).connect())
    page = Reply("<p>hello", headers={"Content-Type": "text/html"})
    with serve(lambda request: page) as site, pytest.raises(EnvError, match="text/html"):
        asyncio.run(MCPServerStreamableHttp(site.url).connect())
