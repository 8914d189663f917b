"""Forks a failed run, one fork at a time, until it is clear where the run was lost."""

from __future__ import annotations

import json
import threading
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from qitos.bench._execution.workspace import remove_tree
from qitos.bench._experiment.digests import digest
from qitos.bench._experiment.folder import locked
from qitos.bench._why.belief import Belief, Finding
from qitos.bench._why.diagnosis import (
    DETERMINISTIC,
    FORMAT_VERSION,
    UNDECIDED,
    Diagnosis,
    diagnose,
    stored_form,
)
from qitos.bench._why.forks import ForkWorker, ScoredFork, seed_for
from qitos.bench._why.subject import Subject
from qitos.sdk import ConfigError, QitosRuntimeError, Trace, TraceError, to_data, write_atomically

FOLDER, RESULT, LOG = "why", "why.json", "rollouts.json"
DEFAULT_ROLLOUTS = 100

_SURE_OF_A_STEP, _SURE_OF_NONE = 0.99, 0.9
_TWINS_TO_BE_DETERMINISTIC = 6
_MAX_ERRORS_IN_A_ROW = 3


@dataclass
class Allowance:
    """What may still be spent, by all the searches that share it."""

    max_rollouts: int = DEFAULT_ROLLOUTS
    max_cost: float | None = None
    spent: float = 0.0
    _lock: threading.Lock = field(default_factory=threading.Lock)

    def admits(self, rollouts: int, expected_cost: float) -> bool:
        is_affordable = self.max_cost is None or self.spent + expected_cost <= self.max_cost
        return rollouts < self.max_rollouts and is_affordable

    def pay(self, cost: float | None) -> None:
        with self._lock:
            self.spent += cost or 0


class Search:
    """Each fork is logged in the run's ``why`` folder, so a search goes on where it stopped."""

    def __init__(self, subject: Subject, allowance: Allowance) -> None:
        self._subject, self._trace, self._allowance = subject, subject.trace, allowance
        self._folder = subject.trace.run_dir / FOLDER
        self._forks: list[ScoredFork] = []
        self._worker: ForkWorker | None = None
        self._is_cancelled = False
        self._twins = 0  # the forks that have repeated the run, or -1 once one has not
        if self._trace.step_count == 0:
            raise ConfigError(f"{self._trace.run_dir} finished no step, so none can have lost it.")
        if allowance.max_cost is not None and self._usage.get("calls") != self._usage.get("priced"):
            raise ConfigError("--max-cost needs the model's prices. Use --max-rollouts.")
        self._belief = Belief(self._trace.step_count)

    def forecast(self) -> tuple[int, float | None]:
        """The tokens and the cost of the most forks allowed, were each as long as the whole run."""
        usage, most = self._usage, self._allowance.max_rollouts
        is_priced = usage.get("calls") == usage.get("priced")
        return most * usage.get("total_tokens", 0), most * usage.get(
            "cost", 0
        ) if is_priced else None

    def run(self, on_fork: Callable[[ScoredFork, int], None] | None = None) -> Diagnosis:
        with locked(self._folder):
            for fork in self._logged():
                self._take(fork)
            while (finding := self._finding()) is None:
                step = self._next_step()
                if not self._allowance.admits(len(self._forks), self._expected_cost(step)):
                    break
                self._take(self._fork_at(step))
                self._log()
                if on_fork:
                    on_fork(self._forks[-1], len(self._forks))
                self._check_progress()
            found = diagnose(
                self._trace, self._forks, self._belief, UNDECIDED if finding is None else finding
            )
            write_atomically(
                self._folder / RESULT, json.dumps(to_data(stored_form(found))).encode()
            )
        return found

    def cancel(self) -> None:
        self._is_cancelled = True
        if worker := self._worker:
            worker.cancel()

    @property
    def _usage(self) -> dict[str, Any]:
        return dict(self._trace.latest["meter"]["usage"])

    def _finding(self) -> Finding | None:
        if self._twins >= _TWINS_TO_BE_DETERMINISTIC:
            return DETERMINISTIC
        finding, probability = next(iter(self._belief.findings().items()))
        if not isinstance(finding, int):
            return finding if probability >= _SURE_OF_NONE else None
        has_winner = any(fork.success and fork.step == finding for fork in self._forks)
        return finding if probability >= _SURE_OF_A_STEP and has_winner else None

    def _next_step(self) -> int:
        """A fork at the end calls no model, and shows whether the scorer fails the run at all."""
        if not any(fork.success is not None for fork in self._forks):
            return self._trace.step_count
        finding, probability = next(iter(self._belief.findings().items()))
        if isinstance(finding, int) and probability >= _SURE_OF_A_STEP:
            return finding  # to see what it should have done
        return 0 if self._twins >= 2 else self._belief.next_step()

    def _expected_cost(self, step: int) -> float:
        before = self._trace.snapshot_at(step)["meter"]["usage"].get("cost", 0)
        seen = [fork.cost or 0 for fork in self._forks if fork.step >= step]
        return float(max([self._usage.get("cost", 0) - before, *seen]))

    def _fork_at(self, step: int) -> ScoredFork:
        name = f"{len(self._forks):03}-at-step-{step}"
        places = self._folder / "runs" / name, self._folder / "workspaces" / name
        for place in places:  # those of a fork that was interrupted
            remove_tree(place)
        seed = seed_for(f"{self._trace.start['run_id']} {name}")
        self._worker = ForkWorker(self._subject, step, seed)
        if self._is_cancelled:
            raise KeyboardInterrupt
        fork = self._worker.fork(*places)
        fork.result = None
        return fork

    def _take(self, fork: ScoredFork) -> None:
        self._forks.append(fork)
        self._allowance.pay(fork.cost)
        if fork.success is None:
            return
        if (
            fork.success
            and fork.step == self._trace.step_count
            and not self._has_failed_at_the_end()
        ):
            raise ConfigError(
                f"{self._trace.run_dir} has not failed: it succeeds if it is scored again, or if "
                "it is allowed to go on."
            )
        self._belief.add(fork.step, fork.success)
        if fork.step < self._trace.step_count and self._twins >= 0:
            self._twins = self._twins + 1 if self._is_twin(fork) else -1

    def _has_failed_at_the_end(self) -> bool:
        return any(f.success is False and f.step == self._trace.step_count for f in self._forks)

    def _is_twin(self, fork: ScoredFork) -> bool:
        return not fork.success and _replies(Trace(fork.run_dir)) == _replies(self._trace)

    def _check_progress(self) -> None:
        last = self._forks[-_MAX_ERRORS_IN_A_ROW:]
        if len(last) == _MAX_ERRORS_IN_A_ROW and all(fork.success is None for fork in last):
            raise QitosRuntimeError(
                f"{_MAX_ERRORS_IN_A_ROW} forks in a row ended in error: {last[-1].error} "
                "Run the command again to go on."
            )

    @property
    def _settings(self) -> str:
        """Forks that were made or scored in another way say nothing about these."""
        job, arguments = self._subject.job, self._subject.arguments
        config, agent = arguments.get("config"), arguments.get("agent")
        given = [job.scorer, job.sample.expected, arguments.get("overrides") or None]
        given += [item if isinstance(item, str) else None for item in (config, agent)]
        return digest([*given, len(self._trace.events)])

    def _logged(self) -> list[ScoredFork]:
        path = self._folder / LOG
        try:
            log = json.loads(path.read_bytes()) if path.exists() else {}
            if log.get("format_version", FORMAT_VERSION) > FORMAT_VERSION:
                raise TraceError(f"{path}: a later QitOS wrote this. Upgrade QitOS.")
            if log and log["settings"] != self._settings:
                self._set_aside()
                return []
            runs = self._folder / "runs"
            return [
                ScoredFork(**f | {"run_dir": str(runs / f["run_dir"])})
                for f in log.get("forks", ())
            ]
        except (ValueError, KeyError, TypeError) as error:
            raise TraceError(f"{path}: damaged: {error}. Delete it to start anew.") from error

    def _set_aside(self) -> None:
        """They were paid for, so they are kept."""
        own = [path for path in self._folder.iterdir() if not path.name.startswith("earlier-")]
        earlier = self._folder / f"earlier-{len([*self._folder.glob('earlier-*')]) + 1}"
        earlier.mkdir()
        for path in own:
            path.rename(earlier / path.name)

    def _log(self) -> None:
        forks = [fork.to_dict() | {"run_dir": Path(fork.run_dir).name} for fork in self._forks]
        log = {"format_version": FORMAT_VERSION, "settings": self._settings, "forks": forks}
        write_atomically(self._folder / LOG, json.dumps(log).encode())


def _replies(trace: Trace) -> list[Any]:
    """Each decision, with the words around it. Servers make up the ids of calls."""
    decisions = (d for step in trace.steps.values() for d in step.of_type("decision"))
    return [
        (d["rationale"], d["final_answer"], [(a["name"], a["args"]) for a in d["actions"]])
        for d in decisions
    ]
