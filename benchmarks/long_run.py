"""The cost of a step, and the size of the trace, over 10,000 steps with a windowed history.

The model is a function and each tool result is 1 KB, so only the engine is timed, in CPU time.
"""

import tempfile
import time
from pathlib import Path

from qitos.engine import EngineHook
from qitos.kit import ReActAgent, WindowHistory

STEPS, BLOCK = 10_000, 1_000


def lookup(key: str) -> str:
    return f"{key}: {'lorem ipsum ' * 83}"


class Stopwatch(EngineHook):
    def __init__(self, logdir: str) -> None:
        self.logdir, self.marks = logdir, []

    def on_before_step(self, ctx, engine) -> None:
        if ctx.step_id % BLOCK == 0:
            size = sum(file.stat().st_size for file in Path(self.logdir).rglob("*.json*"))
            self.marks.append((time.process_time(), size))


def main() -> None:
    keys = iter(range(2 * STEPS))
    agent = ReActAgent(
        llm=lambda messages: f"Action: lookup(key='k{next(keys)}')",
        toolset=[lookup],
        history=WindowHistory(),
    )
    agent.run("Warm up.", 5, trace=False)
    with tempfile.TemporaryDirectory() as logdir:
        watch = Stopwatch(logdir)
        agent.run("Look up keys.", STEPS + 1, trace_logdir=logdir, hooks=[watch])
    print("| steps | CPU ms a step | trace KB a step |\n|---|--:|--:|")
    for index in (0, 4, STEPS // BLOCK - 1):
        seconds, size = (b - a for a, b in zip(*watch.marks[index : index + 2], strict=True))
        span = f"{index * BLOCK + 1:,} to {(index + 1) * BLOCK:,}"
        print(f"| {span} | {seconds * 1000 / BLOCK:.2f} | {size / 1000 / BLOCK:.2f} |")


if __name__ == "__main__":
    main()
