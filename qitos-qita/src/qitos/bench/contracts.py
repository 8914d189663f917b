"""What a benchmark, a scorer and an executor are, for those who write one."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from qitos.core.errors import QitosRuntimeError
from qitos.core.task import Task

if TYPE_CHECKING:
    from qitos.bench.results import Row
    from qitos.bench.trial import Job


@dataclass
class Sample:
    """The agent gets ``task``, and ``files`` in its workspace. Only the scorer gets ``expected``.

    ``origin``, such as ``tasks.csv:12``, names the sample in errors.
    """

    task: Task
    expected: Any = None
    files: Mapping[str, str | bytes] = field(default_factory=dict)
    origin: str = ""


class Benchmark(ABC):
    """A factory that declares ``base_dir`` gets the experiment file's folder."""

    name = "benchmark"
    split = "test"
    scorer: Any = "exact"
    """The spec of the scorer for an experiment that names none."""
    answer_packages: tuple[str, ...] = ()
    """Installed packages that hold the answers. A trial's sandbox hides them."""

    @abstractmethod
    def samples(self) -> Iterable[Sample]:
        """The same samples in the same order each time. Raise ``ConfigError`` for bad data."""


@dataclass
class Submission:
    """What a trial left. ``prediction`` is None if the agent gave no answer.

    ``env`` is the spec of the trial's env. A scorer must not change ``workspace``, which does not
    exist if the agent left no files.
    """

    sample: Sample
    prediction: Any
    workspace: str | None = None
    run_dir: str | None = None
    env: Any = None


@dataclass
class Score:
    """``cost`` is what scoring itself cost."""

    success: bool
    explanation: str = ""
    cost: float | None = None


class Scorer(ABC):
    def check(self, sample: Sample) -> None:  # noqa: B027
        """Raise ``ValueError`` if ``sample`` cannot be scored. This runs before any trial."""

    @abstractmethod
    def score(self, submission: Submission) -> Score | bool:
        """Judge the answer. An exception is an infrastructure failure, never a wrong answer."""


class WorkerLost(QitosRuntimeError):
    """A worker died during a trial, which is then tried again on a new one."""


class Worker(ABC):
    """Runs one trial at a time."""

    @abstractmethod
    def run(self, job: Job) -> Row | None:
        """Do what ``LocalWorker().run(job)`` does, leaving the trial's files in ``job.folder``."""

    @abstractmethod
    def cancel(self) -> None:
        """From another thread, ask the trial to stop so that it can be resumed."""

    def close(self) -> None:  # noqa: B027
        """Release the worker, alive or not."""


class Executor(ABC):
    """Supplies workers. Retries, limits and ``results.jsonl`` stay with the caller."""

    in_process = False
    """Whether the workers share this process, and so its request-rate limit."""

    def start(self) -> None:  # noqa: B027
        """Connect. Called once, before the first worker is asked for."""

    @abstractmethod
    def worker(self) -> Worker:
        """A new worker. Several threads call this."""

    def close(self) -> None:  # noqa: B027
        """Undo ``start``."""
