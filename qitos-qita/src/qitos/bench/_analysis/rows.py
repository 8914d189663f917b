"""Turns one ``BenchmarkRunResult`` row, ours or another tool's, into a trial."""

from __future__ import annotations

import math
import os
import sys
from pathlib import Path
from typing import Any

from qitos.bench._analysis.trials import Sharing, Trial
from qitos.sdk import as_text, shorten

DEFAULT_ARM = "default"

Row = dict[str, Any]

OUTCOME_KEYS = (
    *("status", "error", "stage", "attempts"),
    *("explanation", "explanations", "scores", "scoring_cost", "scoring_unpriced"),
)
"""The keys of a row's metadata that each scoring writes anew."""

_OWN_KEYS = {
    *OUTCOME_KEYS,
    *("arm", "epoch", "task", "run_error", "known_cost", "sharing"),
    *("user_tokens", "user_cost", "user_shared_cost", "user_unpriced"),
}
_VERDICTS = {"true": True, "1": True, "1.0": True, "false": False, "0": False, "0.0": False}


def trial_of(row: Row, folder: Path) -> tuple[str, Trial]:
    """The arm's name and the trial, whose epoch is -1 if the row gives none."""
    metadata = row.get("metadata") or {}
    if not isinstance(metadata, dict):
        raise ValueError('"metadata" must be an object.')
    if row.get("task_id") in (None, ""):
        raise ValueError('the row has no "task_id".')
    success, score, error = _success(row.get("success")), _score(row), None
    success = score >= 1 if success is None and score is not None else success
    if metadata.get("status") == "error":
        success, error = None, as_text(metadata.get("error") or "an infrastructure failure")
    elif success is None:
        error = 'the row has no "success"'
    epoch, tokens = _number(metadata, "epoch"), row.get("token_usage")
    run_dir, stop_reason = row.get("trace_run_dir"), row.get("stop_reason")
    arm = DEFAULT_ARM if metadata.get("arm") in (None, "") else as_text(metadata["arm"])
    return sys.intern(arm), Trial(
        task_id=as_text(row["task_id"]),
        epoch=-1 if epoch is None else int(epoch),
        success=success,
        error=error,
        stop_reason=sys.intern(as_text(stop_reason)) if stop_reason else None,
        steps=_number(row, "steps"),
        tokens=_total_tokens(tokens) if isinstance(tokens, dict) else _number(row, "token_usage"),
        cost=_number(row, "cost"),
        seconds=_number(row, "latency_seconds"),
        run_dir=os.path.normpath(os.path.join(folder, str(run_dir))) if run_dir else None,
        score=score,
        scores=_named_scores(metadata.get("scores")),
        metadata=_fields(metadata) or None,
        known_cost=_number(metadata, "known_cost"),
        scoring_cost=_number(metadata, "scoring_cost"),
        is_scoring_unpriced=bool(metadata.get("scoring_unpriced")),
        user_tokens=_number(metadata, "user_tokens"),
        user_cost=_number(metadata, "user_cost"),
        is_user_unpriced=bool(metadata.get("user_unpriced")),
        sharing=_sharing(metadata.get("sharing")),
        explanation=_note(metadata.get("explanation")),
        explanations=_named_notes(metadata.get("explanations")),
        run_error=_note(metadata.get("run_error")),
    )


def _note(value: Any) -> str | None:
    return as_text(value) if value else None


def _named_notes(notes: Any) -> dict[str, str] | None:
    return {name: as_text(n) for name, n in notes.items()} if isinstance(notes, dict) else None


def _sharing(fields: Any) -> Sharing | None:
    if not (isinstance(fields, dict) and "shared_calls" in fields):
        return None
    return Sharing(*(_number(fields, name) or 0 for name in Sharing._fields))


def _score(row: Row) -> float | None:
    """Beside a ``success``, another tool's ``score`` may be anything, such as a letter."""
    try:
        return _number(row, "score")
    except ValueError:
        if row.get("success") is None:
            raise
        return None


def _named_scores(scores: Any) -> dict[str, float] | None:
    items = scores.items() if isinstance(scores, dict) else ()
    return {n: v for n, v in items if isinstance(v, int | float) and math.isfinite(v)} or None


def _fields(metadata: Row) -> Row:
    """The task's metadata, and in another tool's rows whatever else is there."""
    task = metadata.get("task")
    others = {key: value for key, value in metadata.items() if key not in _OWN_KEYS}
    return others | task if isinstance(task, dict) else others | ({"task": task} if task else {})


def _success(value: Any) -> bool | None:
    verdict = _VERDICTS.get(str(value).lower())
    if verdict is None and value is not None:
        raise ValueError(f'"success" must be true or false, not {shorten(repr(value), 60)}.')
    return verdict


def _total_tokens(usage: Row) -> float | None:
    if total := _number(usage, "total_tokens"):
        return total
    parts = [_number(usage, f"{part}_tokens") for part in ("prompt", "completion")]
    return sum(filter(None, parts)) or None


def _number(fields: Row, name: str) -> float | None:
    value = fields.get(name)
    if value in (None, ""):
        return None
    try:
        number = float(value)
    except (TypeError, ValueError, OverflowError):
        raise ValueError(f'"{name}" must be a number, not {shorten(repr(value), 60)}.') from None
    if not math.isfinite(number):  # how data frames write a missing value
        return None
    return value if type(value) is int else number
