import asyncio
import json
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import qitos
from qitos import ToolRegistry, tool
from qitos.core.errors import ConfigError, EnvError, ToolError
from qitos.core.message import image_part
from qitos.engine import EngineHook
from qitos.mcp import MCPServerStdio, MCPToolSet, ToolFilter, mcp_server_to_function_tools
from support.agents import CallsInOrder, run_tools
from support.waiting import wait_for_end

SERVER = str(Path(__file__).with_name("plain_server.py"))


def spec(*args, **options):
    return {"use": "mcp", "command": sys.executable, "args": [SERVER, *args], **options}


def started():
    return [int(pid) for file in Path().rglob("pids") for pid in file.read_text().split()]


@pytest.fixture(autouse=True)
def no_process_is_left(_in_temporary_folder):
    yield
    wait_for_end(started(), seconds=2)  # a killed process takes a moment to go


def test_results_images_and_errors_from_every_page_of_the_list():
    echo, picture, failed = run_tools(
        spec(), ("echo", {"n": "3", "env": "7"}), ("picture", {}), ("fail", {})
    )
    assert echo == {"status": "success", "content": json.dumps({"n": 3, "env": "7"})}
    assert (picture["content"], picture["images"]) == ("look\na note", [image_part(b"\x89PNG")])
    assert failed == {"status": "error", "error": "no such row"}


def test_the_server_gets_the_workspace_and_only_listed_variables(monkeypatch, tmp_path):
    monkeypatch.setenv("OTHER_API_KEY", "not-for-the-server")
    (tmp_path / "work").mkdir()
    toolset = spec(env={"LISTED": "1"}, cwd="{workspace}")
    [about] = run_tools(toolset, ("about", {}), workspace="work")
    assert about["structured"]["cwd"] == str(tmp_path / "work")
    assert {"LISTED", "OTHER_API_KEY"} & set(about["structured"]["variables"]) == {"LISTED"}


def test_a_call_that_hangs_times_out_and_the_next_works():
    hung, echo = run_tools(spec(timeout=0.5, connect_timeout=30), ("hang", {}), ("echo", {}))
    assert "no answer in 0.5 seconds" in hung["error"]
    assert echo["status"] == "success"


def test_a_server_that_dies_gives_errors_with_its_last_output():
    for result in run_tools(spec(), ("die", {}), ("echo", {})):
        assert "out of memory" in result["error"]


@pytest.mark.parametrize(
    ("server", "error"),
    [
        (MCPServerStdio(sys.executable, [SERVER, "crash"]), "missing setting: DATABASE"),
        (MCPServerStdio(sys.executable, [SERVER, "silent"], timeout=1), "no answer in 1 seconds"),
        (MCPServerStdio("no-such-mcp-server"), '"no-such-mcp-server" was not found'),
    ],
)
def test_a_server_that_cannot_start_says_why(server, error):
    with pytest.raises(EnvError, match=error):
        asyncio.run(server.connect())


def test_a_failed_setup_closes_the_server():
    with pytest.raises(ToolError, match="has not ended"):
        MCPToolSet(sys.executable, [SERVER, "endless"]).setup({})
    with pytest.raises(ConfigError, match=r'no tool "dei"\. Did you mean "die"'):
        MCPToolSet(sys.executable, [SERVER], blocked_tool_names=["dei"]).setup({})


def test_a_cancelled_run_closes_the_server():
    engine = CallsInOrder([("hang", {})], toolset=[spec()]).build_engine()

    class CancelSoon(EngineHook):
        def on_before_tool_use(self, ctx, engine):
            threading.Timer(0.1, engine.cancel).start()

    engine.register_hook(CancelSoon())
    assert engine.run("Wait.").state.stop_reason == "cancelled_immediate"
    assert started()


def test_a_rerun_starts_no_server():
    agent = CallsInOrder([("echo", {"n": 1}), ("picture", {})], toolset=[spec()])
    run = agent.run("Call.", return_state=True)
    fresh = CallsInOrder(agent.calls, toolset=[spec()])
    assert qitos.rerun(run.run_dir, fresh).matched
    assert len(started()) == 2


def test_concurrent_runs_of_one_agent_each_have_their_own_server():
    barrier = threading.Barrier(3, timeout=30)

    @tool
    def meet() -> None:
        barrier.wait()

    agent = CallsInOrder([("meet", {}), ("about", {})], toolset=[spec(), meet])
    with ThreadPoolExecutor() as pool:
        runs = list(pool.map(lambda t: agent.run(t, return_state=True, trace=False), "abc"))
    assert len({run.records[1].action_results[0]["structured"]["pid"] for run in runs}) == 3


def test_the_async_api_from_the_users_own_loop():
    async def main():
        server = MCPServerStdio(sys.executable, [SERVER])
        await server.connect()
        assert len(await server.list_tools()) == 6
        tools = await mcp_server_to_function_tools(server, ToolFilter(["echo"]), name_prefix="p")
        call = ("p__echo", {"n": 1})
        in_sync_run = run_tools(tools, call)[0]
        run = await qitos.AsyncEngine(CallsInOrder([call], toolset=tools)).arun("Call.")
        assert in_sync_run == run.records[0].action_results[0] == await tools[0](n=1)
        await asyncio.create_task(server.cleanup())
        await server.cleanup()
        with pytest.raises(ToolError, match="not connected"):
            tools[0].run(n=1)

    asyncio.run(main())


def test_a_server_outlives_the_loop_that_connected_it():
    server = MCPServerStdio(sys.executable, [SERVER])
    asyncio.run(server.connect())
    echo = asyncio.run(mcp_server_to_function_tools(server))[0]
    assert echo.run(n=2)["content"] == '{"n": 2}'
    assert not echo.spec.read_only
    asyncio.run(server.cleanup())


def test_a_coroutine_tool_may_call_an_mcp_tool():
    @tool
    async def relay(runtime_context) -> dict:
        return runtime_context["registry"].call("echo", n=4)

    assert run_tools([spec(), relay], ("relay", {}))[0]["content"] == '{"n": 4}'


def test_a_registry_outside_a_run_and_a_whole_command_line():
    toolset = MCPToolSet(f"{sys.executable} {SERVER}", allowed_tool_names=["e*"], name_prefix="s")
    registry = ToolRegistry().include(toolset)
    registry.setup()
    assert registry.list_tools() == ["s__echo"]
    assert registry.call("s__echo", n=1)["status"] == "success"
    registry.teardown()


def test_filters_combine():
    names = ["git_log", "git_reset", "git_show", "other"]
    kept = ToolFilter(["git_*"], ["git_reset"], lambda name: name != "git_show")
    assert list(filter(kept.matches, names)) == ["git_log"]
    assert not any(map(ToolFilter([]).matches, names))


@pytest.mark.parametrize("options", [{}, {"command": "a", "url": "b"}, {"url": "b", "args": ["a"]}])
def test_options_that_do_not_fit_together(options):
    with pytest.raises(ConfigError, match="command"):
        MCPToolSet(**options)
