"""Which trial comes next, and under ``stop_early`` which are no longer needed."""

from __future__ import annotations

import bisect
import itertools
from collections import deque
from collections.abc import Collection, Iterator

from qitos.bench._analysis.results import read_record
from qitos.bench._analysis.rows import Row, trial_of
from qitos.bench._analysis.stopping import StopRule, Stops
from qitos.bench._contracts import Job
from qitos.bench._execution.plan import Plan
from qitos.bench._experiment.folder import key_of
from qitos.sdk import ConfigError

# No verdict comes while an earlier trial is under way, so others may get only so far ahead of it.
_LEAD_FOR_EACH_WORKER = 10

Key = tuple[str, str, int]


class Schedule(Iterator[Job]):
    """Every missing trial. Those that ended in error come last, so as not to hold up the rest."""

    def __init__(self, plan: Plan) -> None:
        self._plan = plan
        self._jobs: Iterator[Job] = iter(())

    def fill(self, done: Collection[Key], errors: Collection[Key]) -> None:
        self._jobs = (
            self._plan.job(arm, sample, epoch)
            for is_retry in (False, True)
            for arm, sample, epoch in self._plan.trials()
            if (key := (arm, sample.task.id, epoch)) not in done and (key in errors) == is_retry
        )

    def see(self, row: Row) -> None:
        """Take in a row of this run or of an earlier one."""

    @property
    def skipped(self) -> int:
        """The trials that early stops have made needless."""
        return 0

    def __next__(self) -> Job:
        return next(self._jobs)


class StoppingSchedule(Schedule):
    """Jobs, task by task. When it has none, it may have more after a trial has ended."""

    def __init__(self, plan: Plan) -> None:
        super().__init__(plan)
        self._arms = list(plan.experiment.arms)
        record = read_record(plan.folder) or {}
        self._rule = StopRule.from_record(record["stop_early"])
        self._stops = Stops(self._rule, list(record["arms"]), record["epochs"])
        self._samples = {sample.task.id: sample for sample in plan.samples}
        self._fresh: dict[str, deque[tuple[int, int]]] = {arm: deque() for arm in self._arms}
        self._retries: dict[str, deque[tuple[int, int]]] = {arm: deque() for arm in self._arms}
        self._under_way: dict[Key, int] = {}
        self._started = 0

    def fill(self, done: Collection[Key], errors: Collection[Key]) -> None:
        """Queue what is not ``done``, as each trial's place in the order and its epoch."""
        tasks = ((n, task) for n, task in enumerate(self._rule.order) if task in self._samples)
        epochs = range(self._plan.experiment.settings.epochs)
        for (place, task), epoch, arm in itertools.product(tasks, epochs, self._arms):
            if (key := (arm, task, epoch)) not in done:
                (self._retries if key in errors else self._fresh)[arm].append((place, epoch))

    def see(self, row: Row) -> None:
        self._under_way.pop(key_of(row), None)
        arm, trial = trial_of(row, self._plan.folder)
        if (score := trial.value()) is not None and not self._rule.allows(score):
            low, high = self._rule.score_range
            raise ConfigError(
                f'Task "{trial.task_id}" scored {score:g}, and stop_early expects {low:g} to '
                f"{high:g}. Give it the lowest and highest possible scores, as in "
                "stop_early: {score_range: [0, 10]}, and run again. Finished trials are kept."
            )
        self._stops.add(arm, trial.task_id, trial.epoch, score)

    @property
    def skipped(self) -> int:
        return sum(
            len(queue) - bisect.bisect_left(queue, (self._tasks_needed(arm), 0))
            for queues in (self._fresh, self._retries)
            for arm, queue in queues.items()
        )

    def __next__(self) -> Job:
        oldest = next(iter(self._under_way.values()), self._started)
        lead = _LEAD_FOR_EACH_WORKER * self._plan.experiment.settings.concurrency
        for queues in (self._fresh, self._retries) if self._started - oldest < lead else ():
            if due := [
                a for a, queue in queues.items() if queue and queue[0][0] < self._tasks_needed(a)
            ]:
                arm = min(due, key=lambda arm: queues[arm][0])
                place, epoch = queues[arm].popleft()
                task = self._rule.order[place]
                self._under_way[arm, task, epoch] = self._started
                self._started += 1
                return self._plan.job(arm, self._samples[task], epoch)
        raise StopIteration

    def _tasks_needed(self, arm: str) -> int:
        stop = self._stops.of(arm, among=self._arms)
        return stop.tasks if stop else len(self._rule.order)
