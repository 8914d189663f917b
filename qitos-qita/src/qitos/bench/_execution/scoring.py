"""Scores a trial with each of its scorers, and puts the outcome in its row."""

from __future__ import annotations

import dataclasses
import json
import logging
import math
import numbers
from typing import Any

from qitos.bench._analysis.rows import OUTCOME_KEYS, Row
from qitos.bench._contracts import Job, Score, Scorer, Submission
from qitos.bench._experiment.digests import digest
from qitos.bench._experiment.file import build_component
from qitos.bench._scorers.command import leaves_files
from qitos.sdk import Env, Model, TraceError, describe_error, to_data, write_atomically

LIVE_SCORES = "live_scores.json"

_LIVE_SCORES_VERSION = 1
_MAX_NOTE_CHARS = 4000

log = logging.getLogger("qitos")


class Scoring:
    """A score that was taken in the live env is kept beside the trace, as it cannot be had again.

    It stands for as long as the scorer's spec and the expected answer are the same.
    """

    def __init__(self, job: Job) -> None:
        self._job, self._specs = job, dict(job.scorers or {"the scorer": job.scorer})
        self.scorers: dict[str, Scorer] = {
            name: build_component("scorer", spec, job.experiment_path)
            for name, spec in self._specs.items()
        }
        self._env = job.env
        self.live = [name for name, s in self.scorers.items() if s.wants_live_env(self._env)]

    def lacking(self) -> list[str]:
        """The scorers that want the live env, and have no score kept."""
        kept = self._kept()
        return [name for name in self.live if self._key(name) not in kept]

    def can_do_without_env(self, name: str) -> bool:
        """Whether the scorer can work from the workspace, and the agent's files are there."""
        return leaves_files(self._env) and not self.scorers[name].needs_live_env

    def score_live(self, prediction: Any, env: Env) -> dict[str, Score]:
        return {name: self._score(name, prediction, env) for name in self.live}

    def keep(self, scores: dict[str, Score]) -> None:
        kept = {self._key(name): _stored(score) for name, score in scores.items()}
        text = json.dumps({"format_version": _LIVE_SCORES_VERSION, "scores": kept})
        write_atomically(self._job.run_dir / LIVE_SCORES, text.encode())

    def scores(self, prediction: Any, live: dict[str, Score] | None = None) -> dict[str, Score]:
        """Each scorer's. Those of the live env are ``live``, or else the ones that were kept."""
        if live is None:
            kept, keys = self._kept(), {name: self._key(name) for name in self.live}
            live = {name: Score(**kept[key]) for name, key in keys.items() if key in kept}
        return {name: live.get(name) or self._score(name, prediction) for name in self.scorers}

    def scored(self, row: Row) -> Row:
        """``row`` with its scores, or as an error if a scorer fails. The first scorer decides."""
        try:
            scores = self.scores(row["prediction"])
        except Exception as error:
            log.debug("Scoring %s failed.", self._job.id, exc_info=True)
            return failed(row, "score", describe_error(error))
        first, *others = scores
        notes = {
            "status": "scored",
            "explanation": scores[first].explanation,
            "explanations": {n: scores[n].explanation for n in others if scores[n].explanation},
            "scoring_cost": math.fsum(score.cost or 0 for score in scores.values()),
            "scoring_unpriced": row["prediction"] is not None
            and any(scores[name].cost is None and models_of(s) for name, s in self.scorers.items()),
        }
        notes = {key: to_data(value, _MAX_NOTE_CHARS) for key, value in notes.items() if value}
        notes |= {"scores": named} if (named := _named_numbers(scores)) else {}
        return _with_outcome(row, scores[first].success, scores[first].value, notes)

    def _score(self, name: str, prediction: Any, live_env: Env | None = None) -> Score:
        job = self._job
        run_dir = str(job.run_dir) if job.run_dir.exists() else None
        submission = Submission(
            job.sample, prediction, str(job.workspace), run_dir, self._env, live_env
        )
        return _checked(self.scorers[name].score(submission))

    def _key(self, name: str) -> str:
        return digest([self._specs[name], self._job.sample.expected])

    def _kept(self) -> dict[str, Any]:
        path = self._job.run_dir / LIVE_SCORES
        if not (self.live and path.exists()):
            return {}
        try:
            stored = json.loads(path.read_bytes())
            if stored["format_version"] > _LIVE_SCORES_VERSION:
                raise TraceError(f"{path}: a later QitOS wrote this. Upgrade QitOS.")
            return dict(stored["scores"])
        except (ValueError, KeyError, TypeError) as error:
            raise TraceError(f"{path}: damaged: {error}") from error


def models_of(scorer: Scorer) -> list[Model]:
    return [part for part in vars(scorer).values() if isinstance(part, Model)]


def failed(row: Row, stage: str, error: str) -> Row:
    """``row`` as an infrastructure failure, in the ``run``, ``live score`` or ``score`` stage."""
    notes = {"status": "error", "stage": stage, "error": to_data(error, _MAX_NOTE_CHARS)}
    return _with_outcome(row, False, None, notes)


def is_error(row: Row) -> bool:
    return bool(row["metadata"].get("status") == "error")


def _with_outcome(row: Row, success: bool, score: float | None, notes: Row) -> Row:
    kept = {key: value for key, value in row["metadata"].items() if key not in OUTCOME_KEYS}
    return row | {"success": success, "score": score, "metadata": kept | notes}


def _named_numbers(scores: dict[str, Score]) -> dict[str, float | None]:
    if len(scores) == 1:
        return {part: value for score in scores.values() for part, value in score.parts.items()}
    parts = {f"{n}.{part}": value for n, s in scores.items() for part, value in s.parts.items()}
    return {**{name: score.value for name, score in scores.items()}, **parts}


def _stored(score: Score) -> dict[str, Any]:
    return dataclasses.asdict(score) | {"explanation": to_data(score.explanation, _MAX_NOTE_CHARS)}


def _checked(score: Any) -> Score:
    """With a plain bool and plain finite numbers, whichever library made them."""
    if isinstance(score, numbers.Real):
        score = Score(float(score) >= 1, value=float(score))
    if not (isinstance(score, Score) and score.success in (True, False)):
        raise TypeError(f"a scorer returns True, False, a number or a Score, not {score!r}")
    value = _finite(bool(score.success) if score.value is None else score.value)
    parts = {str(name): _finite(part) for name, part in score.parts.items()}
    return dataclasses.replace(score, success=bool(score.success), value=value, parts=parts)


def _finite(value: Any) -> float:
    if not (isinstance(value, numbers.Real) and math.isfinite(value)):
        raise TypeError(f"a score is a finite number, not {value!r}")
    return float(value)
