"""Whatever a tool has only promised is done inside its call."""

import asyncio
import itertools
import sys

import pytest

import qitos
from qitos import AsyncEngine, ToolError, function_tool, tool
from qitos.core.effects import sleep
from support.agents import react, run, run_tools


def test_generators_and_iterators_run_to_their_end():
    def steps():
        progress = {"done": 0}
        for progress["done"] in (1, 2):
            yield progress
        return "finished"

    async def pages():
        for number in (1, 2):
            await asyncio.sleep(0)
            yield number

    async def later():
        return zip("ab", (1, 2), strict=True)

    def table():
        return {"rows": filter(None, [0, 5]), "pages": pages()}

    tools = [steps, pages, later, table]
    assert run_tools(tools, *((each.__name__, {}) for each in tools)) == [
        [{"done": 1}, {"done": 2}, "finished"],
        [1, 2],
        [["a", 1], ["b", 2]],
        {"rows": [5], "pages": [1, 2]},
    ]


def test_a_generator_changes_state_and_is_not_run_again_in_a_rerun(tmp_path):
    calls = []

    def count(runtime_context):
        yield "started"
        calls.append(1)
        runtime_context["state"].metadata["counted"] = True

    def agent():
        return react("Action: count()", "Final Answer: ok", toolset=[count])

    result = run(agent(), trace_logdir=tmp_path)
    assert result.state.metadata["counted"]
    assert qitos.rerun(result.run_dir, agent()).matched and calls == [1]


def test_a_generator_that_fails_or_overruns_is_an_error():
    def broken():
        yield 1
        raise ToolError("The disk is full.")

    @tool(timeout_s=0.05)
    def slow():
        while True:
            yield sleep(0.01)

    failed, late = run_tools([broken, slow], ("broken", {}), ("slow", {}))
    assert "The disk is full." in failed["error"] and "timed out" in late["error"]


def test_a_long_generator_ends_and_an_endless_one_is_closed():
    ended = []

    @function_tool
    def lines(count: int | None = None):
        try:
            yield from itertools.islice(itertools.repeat("x" * 100_000), count)
        finally:
            ended.append(count)

    assert len(lines.run(count=30)) == 30
    with pytest.raises(ToolError, match="stopped before its end"):
        lines.run()
    assert ended == [30, None]


@pytest.mark.parametrize("streams", [False, True])
def test_coroutine_tools_run_on_the_callers_loop(streams):
    async def main():
        loop = asyncio.get_running_loop()

        @function_tool
        async def inner():
            return "inner"

        @tool(timeout_s=60)
        async def here():
            return [asyncio.get_running_loop() is loop, inner.run()]

        async def feed():
            yield asyncio.get_running_loop() is loop

        async def leave():
            sys.exit(3)

        replies = [f"Action: {name}()" for name in ("here", "feed", "leave")]
        engine = AsyncEngine(react(*replies, "Final Answer: ok", toolset=[here, feed, leave]))
        if not streams:
            return await engine.arun("Go.")
        return [event async for event in engine.arun_stream("Go.")][-1]["result"]

    here, feed, leave = (record.action_results[0] for record in asyncio.run(main()).records[:3])
    assert (here, feed) == ([True, "inner"], [True]) and "SystemExit" in leave["error"]


def test_cancelling_the_run_cancels_a_tool_on_the_callers_loop():
    async def main():
        started, stopped = asyncio.Event(), asyncio.Event()

        async def hang():
            started.set()
            try:
                await asyncio.Event().wait()
            finally:
                stopped.set()

        engine = AsyncEngine(react("Action: hang()", toolset=[hang]))
        running = asyncio.ensure_future(engine.arun("Go."))
        await started.wait()
        running.cancel()
        await asyncio.wait_for(stopped.wait(), 60)
        await asyncio.wait([running])
        return running.cancelled()

    assert asyncio.run(main())
