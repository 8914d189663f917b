"""What hooks and trace processors, which watch runs, must do."""

from __future__ import annotations

import copy
import difflib
import inspect
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any, ClassVar

import pytest

from qitos.core.errors import describe_error
from qitos.engine.critic import Critic, CriticResult
from qitos.engine.hooks import EngineHook
from qitos.testing._base import Conformance
from qitos.testing._runs import ANSWER, TASK, ProbeAgent, assert_reruns, broken_model, run_cleanly
from qitos.tracing.processor import TraceProcessor


class _Watched:
    """Passes a run's calls on, and keeps the failures that the engine would only log."""

    def __init__(self, watcher: Any) -> None:
        self.watcher = watcher
        self.failures: list[str] = []

    def __getattr__(self, name: str) -> Any:
        if not name.startswith("on_"):  # so that the exit of the process is no second shutdown
            raise AttributeError(name)
        method = getattr(self.watcher, name)

        def call(subject: Any, *others: Any) -> None:
            given = copy.deepcopy(subject) if name == "on_event" else subject
            try:
                method(given, *others)
            except Exception as error:
                self.failures.append(f"{name} raised {describe_error(error)}")
            if name == "on_event" and given != subject:
                self.failures.append("on_event changed the event, which is read-only.")

        return call


class _WatcherConformance(Conformance):
    _base: ClassVar[type]

    def test_its_methods_are_ones_that_a_run_can_call(self) -> None:
        watcher = self.make()
        known = [name for name in vars(self._base) if name.startswith("on_")]
        own = [name for name in dir(watcher) if name.startswith("on_")]
        for name in own:
            method = getattr(watcher, name)
            if name not in known:
                meant = difflib.get_close_matches(name, known, 1, 0.75) if callable(method) else []
                assert not meant, f"No run calls {name}. Did you mean {meant[0]}?"
            elif method is not None:
                assert not inspect.iscoroutinefunction(method), f"{name} must not be async."
                wanted = list(inspect.signature(getattr(self._base, name)).parameters)[1:]
                try:
                    inspect.signature(method).bind(*wanted)
                except TypeError:
                    raise AssertionError(f"{name} must take ({', '.join(wanted)}).") from None

    def test_it_listens_to_something(self) -> None:
        own = {name for name in dir(self.make()) if name.startswith("on_")}
        assert own & set(vars(self._base)), f"It has none of the methods of {self._base.__name__}."

    @contextmanager
    def _watched(self) -> Iterator[Any]:
        watched = _Watched(self.make())
        try:
            yield watched
        finally:
            for name in ("force_flush", "shutdown") if self._base is TraceProcessor else ():
                if hasattr(watched.watcher, name):
                    getattr(watched.watcher, name)()
        assert not watched.failures, watched.failures[0]


class TraceProcessorConformance(_WatcherConformance):
    """The rules of ``TraceProcessor``. Point ``spec`` where five short runs do no harm."""

    kind = "trace_processor"
    _base = TraceProcessor

    @pytest.mark.usefixtures("live")
    def test_it_takes_a_run_that_answers_and_one_that_fails(self) -> None:
        with self._watched() as processor:
            run_cleanly(ProbeAgent(), trace_processors=[processor])
            ProbeAgent(llm=broken_model).run(TASK, trace_processors=[processor], trace=False)

    @pytest.mark.usefixtures("live")
    def test_it_takes_concurrent_runs(self) -> None:
        with self._watched() as processor, ThreadPoolExecutor(3) as pool:
            agents = [ProbeAgent() for _ in range(3)]
            list(pool.map(lambda agent: run_cleanly(agent, trace_processors=[processor]), agents))


class _Content(Critic):
    def evaluate(self, state: Any, decision: Any, results: list[Any]) -> CriticResult:
        return CriticResult()


class HookConformance(_WatcherConformance):
    """The rules of ``EngineHook``, on runs that answer, are denied a tool, and fail."""

    kind = "hook"
    _base = EngineHook

    def test_it_takes_every_sort_of_run(self) -> None:
        with self._watched() as hook:
            ProbeAgent().run(TASK, hooks=[hook], critics=[_Content()])
            ProbeAgent().run(TASK, hooks=[hook], permissions={"deny": ["add"]}, trace=False)
            ProbeAgent(llm=broken_model).run(TASK, hooks=[hook], trace=False)

    def test_it_does_not_steer_the_run(self) -> None:
        rule = "A hook must only watch, and the run went another way without it. Use a critic."
        result = ProbeAgent().run(TASK, hooks=[self.make()], return_state=True)
        assert result.final_result == ANSWER, rule
        assert_reruns(result, ProbeAgent(), rule)
