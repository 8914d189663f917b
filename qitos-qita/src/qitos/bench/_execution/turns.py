"""Hands out jobs so that trials which share replies run one after another.

A trial then knows at its start all that it can take, and needs no lock and no common disk.
"""

from __future__ import annotations

import dataclasses
import logging
from collections.abc import Iterable, Iterator

from qitos.bench._analysis.results import read_record
from qitos.bench._analysis.tables import count
from qitos.bench._contracts import Job
from qitos.bench._execution.plan import Plan
from qitos.bench._execution.reply_log import read_entries
from qitos.bench._execution.scoring import is_error
from qitos.bench._experiment.folder import stored_rows

log = logging.getLogger("qitos")


def sharing_arms(plan: Plan) -> list[str]:
    """Every arm of the folder, also one that has left the file. None unless replies are shared."""
    if not plan.experiment.settings.share_replies:
        return []
    rows = stored_rows(plan.folder)
    if apart := sum("sharing" not in row["metadata"] and not is_error(row) for row in rows):
        log.warning(
            "%s ran without share_replies, with no replies to share.", count(apart, "trial")
        )
    return list((read_record(plan.folder) or {})["arms"])


class Turns:
    """``sharing`` names the arms that share replies. With none, jobs come as they are."""

    def __init__(self, jobs: Iterator[Job], sharing: Iterable[str] = ()) -> None:
        self._jobs, self._sharing = jobs, list(sharing)
        self._busy: set[tuple[str, int]] = set()
        self.waiting: list[Job] = []

    def take(self) -> Job | None:
        """The first job whose turn it is. If there is none, some may still be ``waiting``."""
        for index, held in enumerate(self.waiting):
            if self._begin(held):
                return self.waiting.pop(index)
        for job in self._jobs:
            if self._begin(job):
                return job
            self.waiting.append(job)
        return None

    def end(self, job: Job) -> None:
        self._busy.discard(_group(job))

    def with_replies(self, job: Job) -> Job:
        """The job with what the other arms have got so far in its task and epoch."""
        if not self._sharing:
            return job
        others = (dataclasses.replace(job, arm=arm) for arm in self._sharing if arm != job.arm)
        entries = (entry for other in others for entry in read_entries(other.run_dir))
        paid_for = {(entry["arm"], entry["request"], entry["repeat"]): entry for entry in entries}
        return dataclasses.replace(job, replies=list(paid_for.values()))

    def _begin(self, job: Job) -> bool:
        if self._sharing and _group(job) in self._busy:
            return False
        self._busy.add(_group(job))
        return True


def _group(job: Job) -> tuple[str, int]:
    return job.sample.task.id, job.epoch
