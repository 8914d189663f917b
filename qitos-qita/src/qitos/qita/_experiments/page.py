"""The data behind the experiment page."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from qitos.qita._experiments import figures
from qitos.qita._experiments.selection import Query, baseline_of, label_order, selected
from qitos.qita._experiments.snapshot import Entry, Snapshot
from qitos.qita._experiments.trial import link_to
from qitos.qita.reading import Json, NotFound
from qitos.qita.views import RunViews
from qitos.sdk import ConfigError, shorten

_PAGE_ROWS, _PAGE_MARKS = 50, 600
_LISTED = 40  # causes, a field's values, and trials under way
_BRIEF_CHARS = 200


def experiment_view(views: RunViews, snapshot: Snapshot, query: Query, page: int) -> Json:
    if (layout := query.get("view") or "grid") not in ("grid", "list"):
        raise ConfigError("view must be grid or list.")
    results, baseline = snapshot.results, baseline_of(snapshot, query)
    comparisons = snapshot.comparisons(baseline)
    flips = {(c.b, flip.task_id): flip for c in comparisons for flip in c.flipped}
    chosen = selected(snapshot, query)
    if layout == "grid":
        shown = _grid(views, snapshot, chosen, flips, page)
    else:
        shown = _list(views, snapshot, chosen, page)
    return {
        "id": views.id_of(snapshot.folder),
        "name": results.name,
        "benchmark": results.benchmark,
        **snapshot.progress,
        "unfinished": _unfinished(views, snapshot),
        "baseline": baseline,
        **snapshot.figures,
        **figures.comparison_figures(comparisons),
        "task_count": len(snapshot.by_task),
        "flipped_count": len({task for _, task in flips}),
        "verdicts": snapshot.counts["verdict"],
        "stops": dict(snapshot.counts["stop"].most_common(_LISTED)),
        "causes": [[*cause, n] for cause, n in snapshot.counts["cause"].most_common(_LISTED)],
        "is_graded": snapshot.is_graded,
        "score_names": snapshot.score_names,
        "fields": [[name, _choices(snapshot, name)] for name in snapshot.fields],
        "chosen": len(chosen),
        **shown,
    }


def _unfinished(views: RunViews, snapshot: Snapshot) -> list[Json]:
    if snapshot.progress["state"] not in ("running", "interrupted"):
        return []
    found = []
    for folder in snapshot.runs_without_a_row():
        with suppress(NotFound):  # it is only starting
            row = views.open(views.id_of(folder)).row
            brief = {key: row[key] for key in ("run_id", "outcome", "steps")}
            found += [] if row["parent"] else [brief | {"id": views.id_of(folder)}]
        if len(found) == _LISTED:
            break
    return found


def _choices(snapshot: Snapshot, field: str) -> list[str] | None:
    """A field's values, unless they are too many or too long to choose from."""
    values = snapshot.values(field)
    if len(values) > _LISTED or any(len(value) > _BRIEF_CHARS for value in values):
        return None
    return sorted(values, key=lambda label: (label_order(label) is None, label_order(label)))


def _paged(has_failure: Sequence[bool], size: int, page: int) -> tuple[slice, Json]:
    """``failure_pages`` are the nearest before and after this one that have a failure."""
    pages = max(-(-len(has_failure) // size), 1)
    page = min(max(page, 1), pages)
    failing = [n for n in range(1, pages + 1) if any(has_failure[(n - 1) * size : n * size])]
    before, after = (n for n in reversed(failing) if n < page), (n for n in failing if n > page)
    nearest = [next(before, None), next(after, None)]
    rows = slice((page - 1) * size, page * size)
    return rows, {"page": page, "pages": pages, "failure_pages": nearest}


def _grid(
    views: RunViews, snapshot: Snapshot, chosen: list[Entry], flips: dict[Any, Any], page: int
) -> Json:
    """A task has a row if any of its trials is chosen, and the others are there for comparison."""
    tasks = list(dict.fromkeys(entry.trial.task_id for entry in chosen))
    failed = {entry.trial.task_id for entry in chosen if entry.cause}
    widest = max(map(len, snapshot.by_task.values()), default=1)
    size = min(max(_PAGE_MARKS // widest, 1), _PAGE_ROWS)
    rows, paging = _paged([task in failed for task in tasks], size, page)
    wanted = set(chosen)

    def cell(task: str, arm: str) -> Json:
        entries = (entry for entry in snapshot.by_task[task] if entry.arm == arm)
        marks = [_mark(views, snapshot, e) | {"is_chosen": e in wanted} for e in entries]
        if (flip := flips.get((arm, task))) is None:
            return {"trials": marks, "flip": None}
        a, b = link_to(flip.run_a, views.root), link_to(flip.run_b, views.root)
        return {"trials": marks, "flip": {"gain": flip.rate_b > flip.rate_a, "a": a, "b": b}}

    arms = snapshot.results.arms
    grid = [{"id": task, "cells": [cell(task, arm) for arm in arms]} for task in tasks[rows]]
    return {"tasks": grid, **paging}


def _mark(views: RunViews, snapshot: Snapshot, entry: Entry) -> Json:
    trial = entry.trial
    mark = {
        "epoch": trial.epoch,
        "verdict": entry.verdict,
        "run": link_to(trial.run_dir, views.root),
    }
    score = figures.score_text(trial.value()) if snapshot.is_graded else None
    more = {"stop": trial.stop_reason, "score": score, "shared": figures.shared_text(trial)}
    return mark | {key: value for key, value in more.items() if value}


def _list(views: RunViews, snapshot: Snapshot, chosen: list[Entry], page: int) -> Json:
    rows, paging = _paged([entry.cause is not None for entry in chosen], _PAGE_ROWS, page)

    def row(entry: Entry) -> Json:
        trial, mark = entry.trial, _mark(views, snapshot, entry)
        labels = (snapshot.labels(name)[id(trial)] for name in snapshot.fields)
        reason = trial.error or trial.run_error or trial.explanation
        return {
            **mark,
            **figures.trial_figures(trial),
            "task": trial.task_id,
            "arm": entry.arm,
            "answer": _brief(_answer(views, mark["run"])),
            "reason": _brief(reason),
            "fields": [_brief(", ".join(values)) for values in labels],
        }

    return {"trials": [row(entry) for entry in chosen[rows]], **paging}


def _answer(views: RunViews, run_id: str | None) -> Any:
    try:
        return run_id and views.open(run_id).row["final_result"]
    except NotFound:  # a link leads it out of the log directory
        return None


def _brief(text: str | None) -> str | None:
    return text and shorten(text, _BRIEF_CHARS)
