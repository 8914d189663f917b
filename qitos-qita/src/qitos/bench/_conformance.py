"""The conformance suites of benchmarks, scorers and executors. ``qitos.testing`` exports them."""

from __future__ import annotations

import hashlib
import json
import os
import pickle
import subprocess
import sys
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import closing, suppress
from pathlib import Path
from typing import Any

import pytest

from qitos.agent.module import AgentModule
from qitos.bench._contracts import (
    Benchmark,
    Executor,
    Job,
    Sample,
    Score,
    Scorer,
    Submission,
    Worker,
    WorkerLost,
)
from qitos.bench._execution.plan import Plan
from qitos.bench._experiment.file import _checked_samples, load_experiment
from qitos.core.data import dumps, to_data
from qitos.core.decision import Decision
from qitos.core.errors import ConfigError, EnvError, ModelError
from qitos.core.state import StateSchema
from qitos.core.task import Task
from qitos.plugins.factory import create, is_spec
from qitos.testing import Conformance

_QUESTION = "What is 1 + 2?"
_PREDICTIONS = (None, "", "3", "I do not know. 😀", 3, ["3"], {"answer": 3})
_SLOW_STEPS, _STEP_SECONDS = 400, 0.05


class _BenchConformance(Conformance):
    def make(self, **offered: Any) -> Any:
        """A new component. Override this if a spec cannot describe it."""
        return create(self.kind, self.spec, **{"base_dir": os.getcwd(), **offered})

    def _make_a(self, contract: type) -> Any:
        built = self.make()
        assert isinstance(built, contract), f"It must be a qitos.bench.{contract.__name__}."
        return built


class BenchmarkConformance(_BenchConformance):
    """The rules of ``Benchmark``. It reads all the samples, and runs none."""

    kind = "benchmark"

    def test_an_experiment_takes_its_samples_with_its_scorer(self) -> None:
        benchmark = self._make_a(Benchmark)
        for sample in _samples_of(benchmark):
            assert isinstance(sample, Sample) and isinstance(sample.task, Task), (
                f"samples must give Samples, each with a Task, not {sample!r:.80}."
            )
            pickle.dumps(sample)  # as it goes to a worker
        assert not isinstance(benchmark.answer_packages, str), "answer_packages is a tuple."
        _checked_samples(self.make(), create("scorer", benchmark.scorer, base_dir=os.getcwd()))

    def test_the_samples_are_the_same_each_time(self) -> None:
        rule = "samples must give the same samples in the same order each time"
        first = _digest(benchmark := self.make())
        assert _digest(benchmark) == first, f"{rule}, and a second call did not."
        assert _digest(self.make()) == first, f"{rule}, and a new benchmark did not."
        assert self._digest_in_new_process() in (first, None), (
            f"{rule}, and a new process did not. A set of strings has no fixed order."
        )

    def _digest_in_new_process(self) -> str | None:
        """None for a benchmark that only this process can build."""
        if not is_spec(self.spec) or type(self).make is not _BenchConformance.make:
            return None
        code = f"import {__name__} as suite; suite.print_digest()"
        seed = "2" if os.environ.get("PYTHONHASHSEED") == "1" else "1"
        done = subprocess.run(
            [sys.executable, "-c", code, dumps(to_data(self.spec))],
            env={**os.environ, "PYTHONHASHSEED": seed, "PYTHONPATH": os.pathsep.join(sys.path)},
            capture_output=True,
            text=True,
        )
        return None if done.returncode else done.stdout.split()[-1]


def _samples_of(benchmark: Benchmark) -> list[Sample]:
    try:
        return list(benchmark.samples())
    except ConfigError as error:
        pytest.skip(f"It lacks its data here: {error}")


def _digest(benchmark: Benchmark) -> str:
    samples = [to_data(sample) for sample in _samples_of(benchmark)]
    return hashlib.sha256(dumps(samples).encode()).hexdigest()


def print_digest() -> None:
    print(_digest(create("benchmark", json.loads(sys.argv[1]), base_dir=os.getcwd())))


class ScorerConformance(_BenchConformance):
    """The rules of ``Scorer``, on answers that are missing, wrong and of other types."""

    kind = "scorer"
    samples: Sequence[Sample] = (Sample(Task("sum", _QUESTION), "3"),)
    """What to score. Give your own if ``check`` refuses this one."""

    def test_check_refuses_a_sample_only_with_a_value_error(self) -> None:
        scorer = self._make_a(Scorer)
        for expected in (None, "3"):
            with suppress(ValueError):
                scorer.check(Sample(Task("sum", _QUESTION), expected))

    def test_any_answer_gets_a_score_even_with_no_workspace(self, tmp_path: Path) -> None:
        scorer = self.make()
        for sample in self._accepted_by(scorer):
            for prediction in _PREDICTIONS:
                _score(scorer, Submission(sample, prediction, str(tmp_path / "never-made")))

    def test_it_leaves_the_workspace_as_it_is(self, tmp_path: Path) -> None:
        def contents() -> dict[Path, Any]:
            return {path: path.is_file() and path.read_bytes() for path in workspace.rglob("*")}

        (workspace := tmp_path / "workspace").mkdir()
        (workspace / "answer.txt").write_text("3")
        scorer, before = self.make(), contents()
        for sample in self._accepted_by(scorer):
            _score(scorer, Submission(sample, "3", str(workspace)))
        assert contents() == before, "A scorer must not change the workspace. Work on a copy."

    def _accepted_by(self, scorer: Scorer) -> Sequence[Sample]:
        try:
            for sample in self.samples:
                scorer.check(sample)
        except ValueError as error:
            pytest.skip(f"It refuses the suite's sample, so a test must set samples: {error}")
        return self.samples


def _score(scorer: Scorer, submission: Submission) -> None:
    try:
        score = scorer.score(submission)
    except (EnvError, ModelError) as error:
        pytest.skip(f"What it scores with does not work here: {error}")
    except Exception as error:
        raise AssertionError(
            f"On the answer {submission.prediction!r} it raised {error!r}. A wrong or missing "
            "answer must get a score, since an exception takes the trial out of the rate."
        ) from error
    is_score = isinstance(score, Score) and score.success in (True, False)
    assert is_score or isinstance(score, bool), (
        f"score must give True, False or a Score, not {score!r:.80}."
    )


class Waiter(AgentModule[StateSchema, Any, Any]):
    """Answers at once, unless its task is to wait."""

    def init_state(self, task: str, **kwargs: Any) -> StateSchema:
        return StateSchema(task=task, max_steps=_SLOW_STEPS)

    def decide(self, state: StateSchema, observation: Any) -> Decision[Any]:
        if state.task == _QUESTION:
            return Decision.final("3")
        time.sleep(_STEP_SECONDS)
        return Decision.wait()

    def reduce(self, state: StateSchema, observation: Any, decision: Decision[Any]) -> StateSchema:
        return state


class ExecutorConformance(_BenchConformance):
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
    tasks = [(_QUESTION, "3"), (_QUESTION, "4"), ("Wait.", "3")]
    rows = (json.dumps({"question": question, "answer": answer}) for question, answer in tasks)
    Path("tasks.jsonl").write_text("\n".join(rows))
    config = {"agent": f"{__name__}:Waiter", "model": "scripted", "max_steps": _SLOW_STEPS}
    Path("experiment.yaml").write_text(json.dumps({"config": config, "benchmark": "tasks.jsonl"}))
    plan = Plan(load_experiment("experiment.yaml"), Path("results").absolute())
    return [plan.job(*trial) for trial in plan.trials()]
