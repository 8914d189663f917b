import asyncio
import contextlib
import threading

import pytest

from qitos import AsyncEngine, Engine
from qitos.core.effects import emit, sleep
from qitos.engine import EngineHook
from qitos.render import ClaudeStyleHook
from qitos.tracing import TraceProcessor, TraceWriter, add_trace_processor, set_trace_processors
from support.agents import manifest_of, react, run

ADD, DONE = "Action: add(a=1, b=2)", "Final Answer: 3"


class Everything:
    def __init__(self):
        self.calls = []

    def __getattr__(self, name):
        if name in ("on_event", "on_model_delta") or not name.startswith("on_"):
            raise AttributeError(name)
        return lambda *arguments: self.calls.append((name[3:], arguments[0]))


def test_every_hook_is_called_in_order():
    hook = Everything()
    run(react(ADD, DONE), hooks=[hook], critics=["pass-through"])

    def around(*phases):
        return [f"{when}_{phase}" for phase in phases for when in ("before", "after")]

    head = ["before_step", *around("decide")]
    act = ["before_act", *around("tool_use"), "after_act"]
    tail = [*around("reduce", "critic", "check_stop"), "after_step"]
    expected = ["run_start", *head, *act, *tail, *head, *tail, "run_end"]
    assert [name for name, _ in hook.calls] == expected
    used = dict(hook.calls)["after_tool_use"]
    assert (used.tool_name, used.tool_args, used.tool_result) == ("add", {"a": 1, "b": 2}, 3)
    assert dict(hook.calls)["after_step"].stop_reason == "final"


def test_recovery_denial_and_compaction_hooks():
    def compact():
        emit("compaction", stage="test")

    hook = Everything()
    agent = react(OSError(), ADD, "Action: compact()", DONE, toolset=["math", compact])
    run(agent, hooks=[hook], permissions={"deny": ["add"]})
    seen = dict(hook.calls)
    assert isinstance(seen["recover"].error, OSError)
    assert seen["permission_denied"].permission_decision == "deny"
    assert seen["before_compact"].payload == seen["after_compact"].payload == {"stage": "test"}


def test_hooks_can_be_removed():
    kept, removed, engine = Everything(), Everything(), Engine(react(DONE))
    engine.register_hook(kept)
    engine.register_hook(removed)
    engine.unregister_hook(removed)
    engine.run("x")
    count = len(kept.calls)
    engine.clear_hooks()
    engine.run("x")
    assert (len(kept.calls), removed.calls) == (count, []) and count


def test_a_failing_hook_or_processor_is_reported_once_and_the_run_goes_on(caplog):
    class BadHook(EngineHook):
        def on_after_step(self, ctx, engine):
            raise RuntimeError("hook bug")

    class BadProcessor(TraceProcessor):
        def on_span_end(self, span):
            raise RuntimeError("processor bug")

    assert (
        run(react(ADD, DONE), hooks=[BadHook()], trace_processors=[BadProcessor()]).final_result
        == "3"
    )
    assert caplog.text.count("hook bug") == caplog.text.count("processor bug") == 1


def test_processors_get_a_tree_of_spans():
    processor = Everything()
    set_trace_processors([processor])
    try:
        run(react("Action: add(a='x')", DONE))
    finally:
        set_trace_processors([])
    ended = [span for name, span in processor.calls if name == "span_end"]
    shape = [(span.kind, span.parent_id, bool(span.error)) for span in ended[1:4]]
    assert shape == [("model", "step.0", False), ("tool", "step.0", True), ("step", None, False)]
    assert processor.calls[-1][1].manifest["summary"]["tool_errors"] == 1


def test_the_terminal_view_is_plain_when_piped(capsys, tmp_path):
    (tmp_path / "a.txt").write_text("old\n")
    edit = 'Thought: [bold]\x1b[2J\nAction: str_replace(path="a.txt", old_str="old", new_str="new")'
    run(react(edit, DONE, toolset=["editor"]), render=True, theme="minimal")
    shown = capsys.readouterr().out
    assert "\x1b" not in shown
    assert all(part in shown for part in ("Step 1", "[bold]", "-old", "+new", "tokens", "final"))
    with pytest.raises(ValueError, match="research"):
        ClaudeStyleHook(theme="reserch")


def test_async_runs_stream_and_use_coroutine_tools():
    async def twice(n: int):
        await asyncio.sleep(0)
        return 2 * n

    async def main():
        engine = AsyncEngine(react("Action: twice(n=2)", DONE, toolset=[twice]))
        events = [event async for event in engine.arun_stream("x")]
        inside_a_loop = react("Action: twice(n=4)", DONE, toolset=[twice])
        return events, await engine.arun("x"), run(inside_a_loop)

    events, result, synchronous = asyncio.run(main())
    assert (events[0]["type"], events[-1]["type"]) == ("run_start", "run_end")
    assert events[-1]["result"].records[0].action_results == [4]
    assert (result.final_result, synchronous.records[0].action_results) == ("3", [8])


def test_cancelling_the_task_cancels_the_run():
    started = threading.Event()

    def wait():
        started.set()
        sleep(60)

    async def main():
        engine = AsyncEngine(
            react("Action: wait()", toolset=[wait]), trace_writer=TraceWriter(".", "run")
        )
        task = asyncio.ensure_future(engine.arun("x"))
        await asyncio.to_thread(started.wait)
        task.cancel()
        with contextlib.suppress(asyncio.CancelledError):
            await task

    asyncio.run(main())
    assert manifest_of("run")["summary"]["stop_reason"] == "cancelled_immediate"


def test_an_added_processor_gets_every_later_run():
    ended = []

    class Counting(TraceProcessor):
        def on_trace_end(self, trace):
            ended.append(trace)

    add_trace_processor(Counting())
    try:
        run(react(DONE)), run(react(DONE))
    finally:
        set_trace_processors([])
    run(react(DONE))
    assert len(ended) == 2
