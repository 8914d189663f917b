"""What every executor and its workers must do."""

from __future__ import annotations

import json
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import closing, suppress
from pathlib import Path
from typing import Any

import pytest

from qitos.bench._conformance.base import QUESTION, BenchConformance
from qitos.bench._contracts import (
    Executor,
    Job,
    Worker,
    WorkerLost,
)
from qitos.bench._execution.plan import Plan
from qitos.bench._experiment.file import load_experiment
from qitos.sdk import AgentModule, ConfigError, Decision, EnvError, StateSchema

_SLOW_STEPS, _STEP_SECONDS = 400, 0.05


class Waiter(AgentModule[StateSchema, Any, Any]):
    """Answers at once, unless its task is to wait."""

    def init_state(self, task: str, **kwargs: Any) -> StateSchema:
        return StateSchema(task=task, max_steps=_SLOW_STEPS)

    def decide(self, state: StateSchema, observation: Any) -> Decision[Any]:
        if state.task == QUESTION:
            return Decision.final("3")
        time.sleep(_STEP_SECONDS)
        return Decision.wait()

    def reduce(self, state: StateSchema, observation: Any, decision: Decision[Any]) -> StateSchema:
        return state


class ExecutorConformance(BenchConformance):
    """The rules of ``Executor`` and ``Worker``, on three trials that call no model."""

    kind = "executor"

    @pytest.fixture
    def executor(self) -> Iterator[Executor]:
        executor = self._make_a(Executor)
        try:
            executor.start()
        except (ConfigError, EnvError) as error:
            pytest.skip(f"It cannot start here: {error}")
        with closing(executor):
            yield executor

    def test_a_worker_runs_trials_and_can_be_closed_twice(self, executor: Executor) -> None:
        with ThreadPoolExecutor(2) as pool:
            worker, other = pool.map(lambda _: executor.worker(), range(2))
        assert isinstance(worker, Worker), f"worker must give a Worker, not {worker!r:.80}."
        with closing(worker), closing(other):
            assert worker is not other, "worker must give a new Worker each time."
            for job, is_right in zip(_jobs(), (True, False), strict=False):
                row = worker.run(job)
                assert row and (row["prediction"], row["success"]) == ("3", is_right), (
                    f"run must give the row that LocalWorker().run(job) does, not {row!r:.400}."
                )
                assert job.run_dir.is_dir(), "run must leave the trial's files in job.folder."
            worker.close()

    def test_cancel_stops_a_trial_from_another_thread(self, executor: Executor) -> None:
        job = _jobs()[-1]
        with closing(executor.worker()) as worker, ThreadPoolExecutor(1) as pool:
            running = pool.submit(worker.run, job)
            for _ in range(_SLOW_STEPS // 4):  # a remote trial's files come only at its end
                if job.run_dir.exists() or wait([running], _STEP_SECONDS).done:
                    break
            worker.cancel()
            with suppress(WorkerLost):
                assert running.result() is None, "After cancel, run must stop and give None."


def _jobs() -> list[Job]:
    """A trial that succeeds, one that fails, and one that takes long."""
    tasks = [(QUESTION, "3"), (QUESTION, "4"), ("Wait.", "3")]
    rows = (json.dumps({"question": question, "answer": answer}) for question, answer in tasks)
    Path("tasks.jsonl").write_text("\n".join(rows))
    config = {"agent": f"{__name__}:Waiter", "model": "scripted", "max_steps": _SLOW_STEPS}
    Path("experiment.yaml").write_text(json.dumps({"config": config, "benchmark": "tasks.jsonl"}))
    plan = Plan(load_experiment("experiment.yaml"), Path("results").absolute())
    return [plan.job(*trial) for trial in plan.trials()]
