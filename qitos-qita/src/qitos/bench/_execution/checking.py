"""Tests a benchmark itself: can each task be passed, and can it be failed?"""

from __future__ import annotations

import tempfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from qitos.bench._contracts import Job, Sample, Score, Scorer, Solution
from qitos.bench._execution import workspace
from qitos.bench._execution.live import LiveEnv
from qitos.bench._execution.plan import Plan
from qitos.bench._execution.scoring import Scoring
from qitos.bench._experiment.file import load_experiment
from qitos.sdk import PathLike, describe_error, to_data

_MAX_REASON_CHARS = 2000


@dataclass
class TaskChecks:
    """``sound`` tasks can be both passed and failed. Each mapping gives a reason by task id."""

    tasks: int
    sound: int = 0
    cannot_pass: dict[str, str] = field(default_factory=dict)
    cannot_fail: dict[str, str] = field(default_factory=dict)
    errors: dict[str, str] = field(default_factory=dict)
    no_solution: list[str] = field(default_factory=list)


class _Outcome(NamedTuple):
    success: bool | None
    """None after an error."""
    reason: str


def check_experiment(path: PathLike, **settings: Any) -> TaskChecks:
    """Score each task's reference solution and a do-nothing agent, in the first arm's env."""
    experiment = load_experiment(path, **settings)
    arm, scorer = next(iter(experiment.arms)), experiment.build("scorer", experiment.scorer)
    with tempfile.TemporaryDirectory(prefix="qitos-check-", ignore_cleanup_errors=True) as folder:
        plan = Plan(experiment, Path(folder), experiment.settings.requests_per_minute)
        plan.check_envs(arm)

        def try_both(sample: Sample) -> tuple[_Outcome | None, _Outcome]:
            job, solution = plan.job(arm, sample, 0), _solution_of(sample, scorer)
            return _try(job, solution) if solution else None, _try(job, Solution())

        with ThreadPoolExecutor(experiment.settings.concurrency) as pool:
            outcomes = list(pool.map(try_both, plan.samples))
    checks = TaskChecks(len(outcomes))
    for sample, (solved, idle) in zip(plan.samples, outcomes, strict=True):
        _note(checks, sample.task.id, solved, idle)
    return checks


def _solution_of(sample: Sample, scorer: Scorer) -> Solution | None:
    if sample.solution or scorer.needs_live_env or not scorer.expects_answer:
        return sample.solution
    answers = sample.expected if isinstance(sample.expected, list) else [sample.expected]
    return Solution(answers[0]) if answers and answers[0] is not None else None


def _try(job: Job, solution: Solution) -> _Outcome:
    try:
        score, mishaps = _play(job, solution)
    except Exception as error:  # a benchmark's code may raise anything, and the other tasks count
        return _Outcome(None, to_data(describe_error(error), _MAX_REASON_CHARS))
    reason = " ".join([f"Score {score.value:g}.", *mishaps, score.explanation])
    return _Outcome(score.success, to_data(reason.strip(), _MAX_REASON_CHARS))


def _play(job: Job, solution: Solution) -> tuple[Score, list[str]]:
    """The first scorer's score, and what went wrong on the way to it."""
    scoring = Scoring(job)
    only_answers = type(solution) is Solution and not solution.steps
    is_plain = only_answers and not (scoring.live or job.sample.setup or job.sample.task.env_spec)
    mishaps, live = [], {}
    try:
        workspace.lay_out(job)
        with nullcontext() if is_plain else LiveEnv(job) as env:
            if env is not None:
                mishaps = solution.apply(env)
                workspace.set_aside(job)
                live = scoring.score_live(solution.answer, env)
        return next(iter(scoring.scores(solution.answer, live).values())), mishaps
    finally:
        workspace.remove_files(job)


def _note(checks: TaskChecks, task_id: str, solved: _Outcome | None, idle: _Outcome) -> None:
    checks.sound += bool(solved and solved.success and idle.success is False)
    if solved is None:
        checks.no_solution.append(task_id)
    elif solved.success is None:
        checks.errors[task_id] = f"With its solution: {solved.reason}"
    elif not solved.success:
        checks.cannot_pass[task_id] = solved.reason
    if idle.success is None:
        checks.errors.setdefault(task_id, f"With nothing done: {idle.reason}")
    elif idle.success:
        checks.cannot_fail[task_id] = idle.reason
