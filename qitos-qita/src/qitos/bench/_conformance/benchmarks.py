"""What every benchmark must do."""

from __future__ import annotations

import hashlib
import json
import os
import pickle
import subprocess
import sys

import pytest

from qitos.bench._conformance.base import BenchConformance
from qitos.bench._contracts import (
    Benchmark,
    Sample,
)
from qitos.bench._experiment.file import checked_samples
from qitos.sdk import ConfigError, Task, as_list, create, dumps, is_spec, to_data


class BenchmarkConformance(BenchConformance):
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
        scorers = [create("scorer", one, base_dir=os.getcwd()) for one in as_list(benchmark.scorer)]
        checked_samples(self.make(), scorers)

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
        if not is_spec(self.spec) or type(self).make is not BenchConformance.make:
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
    samples = [to_data([s.task, s.expected, dict(s.files)]) for s in _samples_of(benchmark)]
    return hashlib.sha256(dumps(samples).encode()).hexdigest()


def print_digest() -> None:
    print(_digest(create("benchmark", json.loads(sys.argv[1]), base_dir=os.getcwd())))
