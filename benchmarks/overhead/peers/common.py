"""The job every driver runs, and the stopwatch around it."""

from __future__ import annotations

import asyncio
import inspect
import json
import resource
import sys
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any

TASK = "Look up keys until you know the answer."
FILLER = ("lorem ipsum dolor sit amet " * 38)[:1000]
SCHEMA = {"type": "object", "properties": {"key": {"type": "string"}}, "required": ["key"]}
TOOLS: list[Any] = [
    {
        "type": "function",
        "function": {"name": "lookup", "description": "Look up a key.", "parameters": SCHEMA},
    }
]
CALLS: list[str] = []

Run = Callable[[], Any]
"""One agent run, sync or async, returning the final answer."""


@dataclass(frozen=True)
class Job:
    url: str
    steps: int
    runs: int


def lookup(key: str) -> str:
    """Look up a key.

    Args:
        key: The key to look up.
    """
    CALLS.append(key)
    return f"{key}: {FILLER}"


async def alookup(key: str) -> str:
    """Look up a key."""
    return lookup(key)


def answer_calls(message: dict[str, Any]) -> list[dict[str, Any]]:
    """Run an assistant message's tool calls; return the messages to add to the history."""
    added = [message]
    for call in message["tool_calls"]:
        result = lookup(**json.loads(call["function"]["arguments"]))
        added.append({"role": "tool", "tool_call_id": call["id"], "content": result})
    return added


def peak_rss_mb() -> float:
    unit = 2**20 if sys.platform == "darwin" else 2**10
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / unit


def execute(runs: list[Run], loop: asyncio.AbstractEventLoop) -> list[Any]:
    if inspect.iscoroutinefunction(runs[0]):
        return loop.run_until_complete(asyncio.gather(*(loop.create_task(r()) for r in runs)))
    if len(runs) == 1:
        return [runs[0]()]
    with ThreadPoolExecutor(len(runs)) as pool:
        return list(pool.map(lambda run: run(), runs))


def measure(
    setup: Callable[[Job], Callable[[str], Run]], more: Callable[[], dict[str, float]] = dict
) -> None:
    """Time a driver called as ``URL STEPS RUNS TAG``; ``setup(job)(model)`` builds one run."""
    import_s = time.process_time()
    url, steps, count, tag = sys.argv[1:]
    job, loop = Job(url, int(steps), int(count)), asyncio.new_event_loop()
    build = setup(job)
    execute([build(f"bench-2-warm{tag}")], loop)
    first_run_s = time.process_time() - import_s
    runs = [build(f"bench-{job.steps}-{tag}-{i}") for i in range(job.runs)]
    CALLS.clear()

    rss, cpu, wall = peak_rss_mb(), time.process_time(), time.perf_counter()
    answers = execute(runs, loop)
    result = {
        "cpu_s": time.process_time() - cpu,
        "wall_s": time.perf_counter() - wall,
        "peak_rss_mb": peak_rss_mb() - rss,
        "process_rss_mb": peak_rss_mb(),
        "import_s": import_s,
        "first_run_s": first_run_s,
    }

    expected = [f"k{i}" for i in range(job.steps)] * job.runs
    assert sorted(CALLS) == sorted(expected), f"{len(CALLS)} tool calls, wanted {len(expected)}"
    assert answers == ["done"] * job.runs, answers[:3]
    print(json.dumps(result | more()))
