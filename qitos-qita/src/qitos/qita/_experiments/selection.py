"""The trials that an address asks for, in its order."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from typing import Any

from qitos.bench._analysis.groups import NO_VALUE
from qitos.bench._analysis.results import arm_named
from qitos.bench._analysis.trials import natural_order
from qitos.qita._experiments.snapshot import VERDICTS, Entry, Snapshot
from qitos.sdk import ConfigError

FIELD, SCORE = "meta.", "score."
"""What the name of a metadata field, and of a score, has before it in an address."""

_MEASURES = ("steps", "tokens", "cost", "seconds")
_MATCHED: dict[str, Callable[[Entry], str | None]] = {
    "verdict": lambda entry: entry.verdict,
    "arm": lambda entry: entry.arm,
    "stop": lambda entry: entry.trial.stop_reason,
    "cause": lambda entry: entry.cause.key if entry.cause else None,
}

Query = Mapping[str, str]


def baseline_of(snapshot: Snapshot, query: Query) -> str:
    if name := query.get("baseline"):
        return arm_named(snapshot.results, name).name
    return next(iter(snapshot.results.arms), "")


def selected(snapshot: Snapshot, query: Query) -> list[Entry]:
    if query.get("verdict") not in (None, "", *VERDICTS.values()):
        raise ConfigError(f"verdict must be one of {', '.join(VERDICTS.values())}.")
    entries = snapshot.entries
    for name, wanted in query.items():
        if name in _MATCHED and wanted:
            entries = [entry for entry in entries if _MATCHED[name](entry) == wanted]
        elif name.startswith(FIELD) and wanted:
            labels = snapshot.labels(name.removeprefix(FIELD))
            entries = [entry for entry in entries if wanted in labels[id(entry.trial)]]
    if query.get("min") or query.get("max"):
        low, high = _bound(query, "min", -math.inf), _bound(query, "max", math.inf)
        scores = ((entry, entry.trial.value(query.get("score") or None)) for entry in entries)
        entries = [entry for entry, score in scores if score is not None and low <= score <= high]
    if "flipped" in query:
        comparisons = snapshot.comparisons(baseline_of(snapshot, query))
        flipped = {flip.task_id for comparison in comparisons for flip in comparison.flipped}
        entries = [entry for entry in entries if entry.trial.task_id in flipped]
    return _sorted(snapshot, entries, query["sort"]) if query.get("sort") else entries


def _bound(query: Query, name: str, default: float) -> float:
    try:
        return float(query.get(name) or default)
    except ValueError:
        raise ConfigError(f"{name} must be a number.") from None


def _sorted(snapshot: Snapshot, entries: list[Entry], sort: str) -> list[Entry]:
    """A ``-`` before the key reverses the order. Trials that lack the value always come last."""
    key = _sort_key(snapshot, sort.removeprefix("-"))
    keys = {entry: key(entry) for entry in entries}
    known = [entry for entry in entries if keys[entry] is not None]
    known.sort(key=keys.__getitem__, reverse=sort.startswith("-"))
    return known + [entry for entry in entries if keys[entry] is None]


def _sort_key(snapshot: Snapshot, name: str) -> Callable[[Entry], Any]:
    if name == "task":
        places = {task: place for place, task in enumerate(snapshot.by_task)}
        return lambda entry: places[entry.trial.task_id]
    if name == "arm":
        arms = list(snapshot.results.arms)
        return lambda entry: arms.index(entry.arm)
    if name in _MATCHED:
        return _MATCHED[name]
    if name in _MEASURES:
        return lambda entry: getattr(entry.trial, name)
    if name == "score" or name.startswith(SCORE):
        return lambda entry: entry.trial.value(name[len(SCORE) :] or None)
    if name.startswith(FIELD):
        labels = snapshot.labels(name.removeprefix(FIELD))
        return lambda entry: label_order(labels[id(entry.trial)][0])
    keys = ("task", *_MATCHED, "score", *_MEASURES, f"{SCORE}NAME", f"{FIELD}NAME")
    raise ConfigError(f"sort must be one of {', '.join(keys)}.")


def label_order(label: str) -> tuple[float, tuple[str, str]] | None:
    """Numbers by their size, and then words."""
    try:
        return float(label), natural_order(label)
    except ValueError:
        return None if label == NO_VALUE else (math.inf, natural_order(label))
