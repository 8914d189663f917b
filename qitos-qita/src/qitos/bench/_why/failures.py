"""Explains one failed run, or all the failures of an experiment."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from qitos.bench._analysis.results import arm_named, read_results
from qitos.bench._analysis.tables import count
from qitos.bench._analysis.trials import natural_order
from qitos.bench._why.allowance import DEFAULT_ROLLOUTS, Allowance
from qitos.bench._why.diagnosis import DECISIVE, Diagnosis
from qitos.bench._why.outcomes import ScoredFork
from qitos.bench._why.search import Search
from qitos.bench._why.subject import Trials, subject_of
from qitos.sdk import ConfigError, PathLike, QitosRuntimeError


def why(
    run_dir: PathLike,
    *,
    scorer: Any = None,
    expected: Any = None,
    experiment: PathLike | None = None,
    max_rollouts: int = DEFAULT_ROLLOUTS,
    max_cost: float | None = None,
    **arguments: Any,
) -> Diagnosis:
    """Find the step that lost a failed run, by forking it and scoring the forks.

    A trial of an experiment is scored by that experiment's scorer. Any other run needs ``scorer``,
    a spec, and for most scorers ``expected``. Other keywords are those of ``qitos.fork``.
    """
    subject = subject_of(run_dir, scorer, expected, experiment, **arguments)
    return Search(subject, Allowance(max_rollouts, max_cost)).run()


@dataclass
class Failure:
    """One failed trial. It has a ``diagnosis``, or an ``error`` that says why it has none."""

    arm: str
    task_id: str
    epoch: int
    search: Search | None = None
    diagnosis: Diagnosis | None = None
    error: str | None = None

    def to_dict(self) -> dict[str, Any]:
        place = {"arm": self.arm, "task_id": self.task_id, "epoch": self.epoch}
        found = vars(self.diagnosis) if self.diagnosis else {"step": None, "rollouts": 0}
        return {**place, **found, "error": self.error}

    def __str__(self) -> str:
        found = self.diagnosis
        did = f" It did: {found.lost}" if found and found.lost else ""
        said = found.summary + did if found else f"Not explained: {self.error}"
        return f"{self.task_id} ({self.arm}, epoch {self.epoch}): {said}"


def failures_in(
    folder: Path,
    allowance: Allowance,
    arms: Sequence[str],
    limit: int | None,
    trials: Trials,
    arguments: dict[str, Any],
) -> list[Failure]:
    results = read_results(folder)
    chosen = [arm_named(results, name) for name in dict.fromkeys(arms or results.arms)]
    failed = [(arm.name, t) for arm in chosen for t in arm.trials if t.success is False]
    failed.sort(key=lambda pair: (pair[1].epoch, natural_order(pair[1].task_id)))  # not by arrival
    failures = []
    for arm, trial in failed[:limit]:
        failures.append(failure := Failure(arm, trial.task_id, trial.epoch))
        try:
            if trial.run_dir is None:
                raise ConfigError("It has no trace.")
            failure.search = Search(trials.subject(trial.run_dir).changed_by(arguments), allowance)
        except QitosRuntimeError as error:
            failure.error = str(error)
    return failures


def explain(
    failures: list[Failure], concurrency: int, on_fork: Callable[[ScoredFork, int], None]
) -> None:
    """One failure that cannot be explained does not cost the others their turn."""

    def search(failure: Failure) -> None:
        try:
            failure.diagnosis = failure.search.run(on_fork) if failure.search else None
        except QitosRuntimeError as error:
            failure.error = str(error)

    with ThreadPoolExecutor(concurrency) as pool:
        try:
            list(pool.map(search, failures))
        finally:
            for failure in failures:
                if failure.search:
                    failure.search.cancel()


def grouped(failures: list[Failure]) -> dict[str, dict[str, int]]:
    """How many failures there are of each verdict, and how many decisive steps of each sort."""
    found = [failure.diagnosis for failure in failures if failure.diagnosis]
    decisive = [diagnosis for diagnosis in found if diagnosis.verdict == DECISIVE]
    groups = {
        "by_verdict": [f.diagnosis.verdict if f.diagnosis else "error" for f in failures],
        "by_tool": [diagnosis.tool or "(no tool)" for diagnosis in decisive],
        "by_kind": [diagnosis.kind or "(unknown)" for diagnosis in decisive],
    }
    return {name: dict(Counter(values).most_common()) for name, values in groups.items()}


def in_text(failures: list[Failure]) -> str:
    titles = ("Verdicts", "Decisive steps by tool", "Decisive steps by kind of error")
    parts = ["\n".join(map(str, failures))] if failures else []
    for title, group in zip(titles, grouped(failures).values(), strict=True):
        lines = [f"{number:>6}  {name}" for name, number in group.items()]
        parts += ["\n".join([f"{title}:", *lines])] if lines else []
    notes = Counter(note for f in failures if f.diagnosis for note in f.diagnosis.notes)
    parts += [f"In {count(runs, 'run')}: {note}" for note, runs in notes.items()]
    forks = sum(failure.diagnosis.rollouts for failure in failures if failure.diagnosis)
    return "\n\n".join([*parts, f"{count(len(failures), 'failure')}, {count(forks, 'fork')}."])
