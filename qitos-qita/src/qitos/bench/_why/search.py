"""Forks a failed run, one fork at a time, until it is clear where the run was lost."""

from __future__ import annotations

import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

from qitos.bench._analysis.outages import own_outage
from qitos.bench._execution.workspace import remove_tree
from qitos.bench._experiment.digests import digest
from qitos.bench._experiment.folder import locked
from qitos.bench._why.allowance import Allowance
from qitos.bench._why.belief import Belief, Finding
from qitos.bench._why.decisions import essence
from qitos.bench._why.diagnosis import (
    DETERMINISTIC,
    FORMAT_VERSION,
    UNDECIDED,
    Diagnosis,
    diagnose,
    stored_form,
)
from qitos.bench._why.forks import ForkWorker, spending
from qitos.bench._why.outcomes import ScoredFork
from qitos.bench._why.seeds import seed_for
from qitos.bench._why.subject import Subject
from qitos.sdk import (
    ConfigError,
    QitosRuntimeError,
    StopReason,
    Trace,
    TraceError,
    load_config,
    to_data,
    write_atomically,
)

FOLDER, RESULT, LOG = "why", "why.json", "rollouts.json"

_SURE_OF_A_STEP, _SURE_OF_NONE = 0.99, 0.9
_TWINS_TO_BE_DETERMINISTIC = 6
_MAX_ERRORS_IN_A_ROW = 3
_SCORINGS_TO_BE_A_SUCCESS = 5  # a scorer may be flaky
_NEEDS_PRICES = "--max-cost needs the prices of each model that a fork calls. Use --max-rollouts."


class Search:
    """Each fork is logged in the run's ``why`` folder, so a search goes on where it stopped."""

    def __init__(self, subject: Subject, allowance: Allowance) -> None:
        self._subject, self._trace, self._allowance = subject, subject.trace, allowance
        self._folder = subject.trace.run_dir / FOLDER
        self._forks: list[ScoredFork] = []
        self._worker: ForkWorker | None = None
        self._is_cancelled = False
        self._twins = 0  # the forks that have repeated the run, or -1 once one has not
        self._broke_off = _broke_off(self._trace)
        self._end = self._trace.step_count + self._broke_off
        if self._end == 0:
            raise ConfigError(f"{self._trace.run_dir} finished no step, so none can have lost it.")
        self._spent = spending(self._trace.latest["meter"])
        self._is_priced = self._spent["calls"] == self._spent["priced"]
        if allowance.max_cost is not None and not self._is_priced:
            raise ConfigError(_NEEDS_PRICES)
        self._belief = Belief(self._end, self._broke_off)
        allowance.pay(sum(fork.cost or 0 for fork in self._logged() or ()))

    def forecast(self) -> tuple[int, float | None]:
        """The tokens and the cost of the most forks allowed, were each as long as the whole run."""
        most = self._allowance.max_rollouts
        cost = most * self._spent["cost"] if self._is_priced else None
        return most * self._spent["total_tokens"], cost

    def run(self, on_fork: Callable[[ScoredFork, int], None] | None = None) -> Diagnosis:
        with locked(self._folder):
            if (logged := self._logged()) is None:
                self._set_aside()
            for fork in logged or ():
                self._take(fork)
            while (finding := self._finding()) is None and self._make_fork():
                self._log()
                if on_fork:
                    on_fork(self._forks[-1], len(self._forks))
                self._check_progress()
            self._check_it_failed(tries=1)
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

    def _finding(self) -> Finding | None:
        if not self._has_failed():
            return None
        if self._twins >= _TWINS_TO_BE_DETERMINISTIC:
            return DETERMINISTIC
        finding, probability = next(iter(self._belief.findings().items()))
        if not isinstance(finding, int):
            return finding if probability >= _SURE_OF_NONE else None
        has_winner = any(fork.success and fork.step == finding for fork in self._forks)
        return finding if probability >= _SURE_OF_A_STEP and has_winner else None

    def _next_step(self) -> int:
        """A fork at the end calls no model, and shows whether the scorer fails the run at all."""
        if not self._has_failed():
            return self._end
        finding, probability = next(iter(self._belief.findings().items()))
        if isinstance(finding, int) and probability >= _SURE_OF_A_STEP:
            return finding  # to see what it should have done
        return 0 if self._twins >= 2 else self._belief.next_step()

    def _expected_cost(self, step: int) -> float:
        before = spending(self._trace.snapshot_at(step)["meter"])["cost"]
        seen = [fork.cost or 0 for fork in self._forks if fork.step >= step]
        return float(max([self._spent["cost"] - before, *seen]))

    def _make_fork(self) -> bool:
        """False if the allowance has no room for it."""
        step = self._next_step()
        expected = self._expected_cost(step)
        if not self._allowance.reserve(len(self._forks), expected):
            return False
        try:
            self._take(fork := self._fork_at(step))
            self._allowance.pay(fork.cost or 0)
        finally:
            self._allowance.pay(-expected)
        return True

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
        if fork.success is None:
            return
        self._check_it_failed(tries=1 if fork.tokens else _SCORINGS_TO_BE_A_SUCCESS)
        self._belief.add(fork.step, fork.success)
        if fork.step < self._end and self._twins >= 0:
            self._twins = self._twins + 1 if self._is_twin(fork) else -1

    def _outcomes_at_the_end(self) -> list[bool]:
        return [f.success for f in self._forks if f.step == self._end and f.success is not None]

    def _has_failed(self) -> bool:
        return self._broke_off or not all(self._outcomes_at_the_end())

    def _check_it_failed(self, tries: int) -> None:
        outcomes = self._outcomes_at_the_end()
        if len(outcomes) >= tries and all(outcomes):
            raise ConfigError(
                f"{self._trace.run_dir} has not failed: it succeeds if it is scored again, or if "
                "it is allowed to go on."
            )

    def _is_twin(self, fork: ScoredFork) -> bool:
        return not fork.success and _replies(Trace(fork.run_dir)) == _replies(self._trace)

    def _check_progress(self) -> None:
        fork = self._forks[-1]
        if self._allowance.max_cost is not None and fork.cost is None and fork.success is not None:
            raise ConfigError(_NEEDS_PRICES)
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
        given.append(load_config(config).data if isinstance(config, str | Path) else None)
        given.append(agent if isinstance(agent, str) else None)
        return digest([*given, len(self._trace.events)])

    def _logged(self) -> list[ScoredFork] | None:
        """None if the log is of other settings."""
        path, runs = self._folder / LOG, self._folder / "runs"
        try:
            log = json.loads(path.read_bytes()) if path.exists() else {}
            if log.get("format_version", FORMAT_VERSION) > FORMAT_VERSION:
                raise TraceError(f"{path}: a later QitOS wrote this. Upgrade QitOS.")
            if log and log["settings"] != self._settings:
                return None
            forks = log.get("forks", ())
            return [ScoredFork(**f | {"run_dir": str(runs / f["run_dir"])}) for f in forks]
        except (ValueError, KeyError, TypeError, AttributeError) as error:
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


def _broke_off(trace: Trace) -> bool:
    """Whether the agent's own doing, such as a crash or a call without end, cut a step short."""
    reasons = (StopReason.UNRECOVERABLE_ERROR, StopReason.BUDGET_TIME)
    step = trace.steps.get(trace.step_count)
    has_decided = bool(step and step.of_type("decision"))
    is_cut_short = bool(trace.end and trace.end["stop_reason"] in reasons)
    return has_decided and is_cut_short and not own_outage(trace.run_dir)


def _replies(trace: Trace) -> list[Any]:
    return [essence(d) for step in trace.steps.values() for d in step.of_type("decision")]
