"""What every trace processor must do."""

from __future__ import annotations

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any

import pytest

from qitos.core.scripted import ScriptedModel
from qitos.testing._runs import TASK, ProbeAgent, run_cleanly
from qitos.testing.base import Conformance

_METHODS = ("on_trace_start", "on_trace_end", "on_span_start", "on_span_end")


class _Watched:
    """Passes a run's calls on, and keeps the failures that the engine would only log."""

    def __init__(self, processor: Any) -> None:
        self.processor = processor
        self.failures: list[Exception] = []

    def __getattr__(self, name: str) -> Any:
        if name not in _METHODS:  # so that the exit of the process is no second shutdown
            raise AttributeError(name)
        method = getattr(self.processor, name)

        def call(argument: Any) -> None:
            try:
                method(argument)
            except Exception as error:
                self.failures.append(error)

        return call


class TraceProcessorConformance(Conformance):
    """Sends the processor five short runs. Point ``spec`` at a place where they do no harm."""

    kind = "trace_processor"

    def test_it_listens_to_something(self) -> None:
        processor = self.make()
        assert any(hasattr(processor, name) for name in _METHODS), f"It has none of {_METHODS}."

    @pytest.mark.usefixtures("live")
    def test_it_takes_a_run_that_answers_and_one_that_fails(self) -> None:
        with self._watched() as processor:
            run_cleanly(ProbeAgent(), trace_processors=[processor])
            ProbeAgent(llm=ScriptedModel()).run(TASK, trace_processors=[processor], trace=False)

    @pytest.mark.usefixtures("live")
    def test_it_takes_concurrent_runs(self) -> None:
        with self._watched() as processor, ThreadPoolExecutor(3) as pool:
            agents = [ProbeAgent() for _ in range(3)]
            list(pool.map(lambda agent: run_cleanly(agent, trace_processors=[processor]), agents))

    @contextmanager
    def _watched(self) -> Iterator[_Watched]:
        watched = _Watched(self.make())
        try:
            yield watched
        finally:
            for name in ("force_flush", "shutdown"):
                if hasattr(watched.processor, name):
                    getattr(watched.processor, name)()
        if watched.failures:
            raise watched.failures[0]
