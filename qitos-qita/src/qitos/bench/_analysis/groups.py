"""Splits an arm's trials by a field of their tasks' metadata."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterable
from typing import Any

from qitos.bench._analysis.trials import Arm, Trial, natural_order
from qitos.sdk import as_text

NO_VALUE = "(none)"


def groups_of(arm: Arm, field: str) -> dict[str, Arm]:
    """By the field's value. A task with a list of values is in the group of each."""
    groups: dict[str, list[Trial]] = {}
    for trial in arm.trials:
        value = _value(trial, field)
        values = [one for one in (value if isinstance(value, list) else [value]) if one is not None]
        for label in {as_text(one) for one in values} or [NO_VALUE]:
            groups.setdefault(label, []).append(trial)
    return {
        label: dataclasses.replace(arm, trials=groups[label], planned=None, stop=None)
        for label in sorted(groups, key=natural_order)
    }


def has_field(arms: Iterable[Arm], field: str) -> bool:
    return any(_value(trial, field) is not None for arm in arms for trial in arm.trials)


def _value(trial: Trial, field: str) -> Any:
    """``a.b`` is looked up inside ``a``, unless it is a key itself."""
    value: Any = trial.metadata or {}
    for key in [field] if field in value else field.removeprefix("metadata.").split("."):
        value = value.get(key) if isinstance(value, dict) else None
    return value
