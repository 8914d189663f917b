"""The ``stop_early`` of an experiment file, and what the output folder records of it."""

from __future__ import annotations

import hashlib
from collections.abc import Collection, Mapping, Sequence
from typing import Any, Self

import pydantic

from qitos.bench._analysis.stopping import FORMAT_VERSION
from qitos.sdk import ConfigError

_DEFAULT_MARGIN = 0.05  # of the range of scores


class StopEarly(pydantic.BaseModel, allow_inf_nan=False):
    """Arms within ``margin`` of the baseline are equal to it. ``seed`` orders the tasks."""

    margin: float | None = pydantic.Field(None, ge=0)
    seed: int = 0
    score_range: tuple[float, float] = (0.0, 1.0)

    @pydantic.model_validator(mode="after")
    def _fit_the_margin(self) -> Self:
        width = self.score_range[1] - self.score_range[0]
        if width <= 0:
            raise ValueError("score_range is the lowest score and then the highest")
        if self.margin is None:
            self.margin = _DEFAULT_MARGIN * width
        if self.margin >= width:
            raise ValueError("the margin spans all scores. For 5 points of success, write 0.05")
        return self


def from_switch(value: Any) -> Any:
    """``true`` stands for the defaults."""
    if isinstance(value, Mapping):
        for key in value.keys() - StopEarly.model_fields.keys():
            raise ValueError(f'"{key}" is none of {", ".join(StopEarly.model_fields)}')
        return value
    if value is None:
        return value
    try:
        return {} if pydantic.TypeAdapter(bool).validate_python(value) else None
    except pydantic.ValidationError:
        raise ValueError("expected true, false or options such as {margin: 0.05}") from None


def describe_rule(options: StopEarly, task_ids: Sequence[str]) -> dict[str, Any]:
    """The order goes by a hash, and so is the same in every version of Python."""

    def rank(task_id: str) -> bytes:
        return hashlib.sha256(ascii(("stop_early", options.seed, task_id)).encode()).digest()

    rule = {"format_version": FORMAT_VERSION, "active": True, **options.model_dump(mode="json")}
    return rule | {"order": sorted(task_ids, key=rank)}


def extended_rule(
    old: Mapping[str, Any], new: Mapping[str, Any], tried: Collection[str]
) -> dict[str, Any] | None:
    """From a folder's record and a new run's.

    Added tasks come last, and those that were ``tried`` keep their place, so that verdicts stand.
    """
    before, rule = old.get("stop_early"), new.get("stop_early")
    if not rule:
        return before | {"active": False} if before else None
    if (baseline := next(iter(old["arms"]))) != next(iter(new["arms"])):
        raise _refusal(f'its baseline is "{baseline}", so that arm must come first')
    if old["epochs"] > new["epochs"]:
        raise _refusal(f"it has {old['epochs']} epochs, and a task counts only with them all")
    if not before:
        return dict(rule)
    if before["seed"] != rule["seed"]:
        raise _refusal(f"its seed is {before['seed']}, and a second order would be a second chance")
    known, chosen = set(before["order"]), set(rule["order"])
    added = [task for task in rule["order"] if task not in known]
    kept = [task for task in before["order"] if task in chosen or task in tried or not added]
    return {**rule, "order": kept + added}


def _refusal(reason: str) -> ConfigError:
    return ConfigError(f"stop_early does not fit the output folder: {reason}.")
