"""QitOS with its trace on. Threads for fan-out. Also reports the size of the traces."""

import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path

from qitos.kit import ReActAgent
from qitos.models import OpenAICompatibleModel

from .common import TASK, Job, Run, lookup, measure


def setup(logdir: str, job: Job) -> Callable[[str], Run]:
    def build(name: str) -> Run:
        model = OpenAICompatibleModel(name, api_key="unused", base_url=job.url)
        agent = ReActAgent(llm=model, toolset=[lookup])
        prefix = "warm" if "warm" in name else "timed"
        return partial(agent.run, TASK, job.steps + 5, trace_logdir=logdir, trace_prefix=prefix)

    return build


def trace_size(logdir: str) -> dict[str, float]:
    return {"trace_bytes": sum(f.stat().st_size for f in Path(logdir).glob("timed*/**/*"))}


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        measure(partial(setup, folder), partial(trace_size, folder))
