"""What the readers of other harnesses' results share."""

from __future__ import annotations

import json
from collections.abc import Collection
from pathlib import Path
from typing import Any, NamedTuple

from qitos.bench._analysis.trials import Arm, Trial
from qitos.sdk import ConfigError, TraceError, did_you_mean

Json = dict[str, Any]


class Log(NamedTuple):
    name: str
    benchmark: str | None
    arms: dict[str, Arm]


def parse_object(content: bytes, where: str | Path) -> Json:
    try:
        data = json.loads(content)
    except (ValueError, RecursionError) as error:
        raise TraceError(f"{where}: cut short or damaged: {error}. Copy it again.") from error
    if not isinstance(data, dict):
        raise TraceError(f"{where}: damaged: expected a JSON object.")
    return data


def check_version(where: Path, harness: str, version: Any, known: Collection[int]) -> None:
    if version not in known:
        raise TraceError(
            f"{where}: {harness}'s format version is {version!r}, and this QitOS reads up to "
            f"{max(known)}. Upgrade QitOS."
        )


def choose_score(where: Path, names: Collection[str], wanted: str | None) -> str | None:
    """The score that decides success, or None if nothing was scored."""
    listed = ", ".join(names)
    if wanted is None and len(names) > 1:
        raise ConfigError(f"{where} has several scores. Choose one with --scorer: {listed}.")
    if wanted is not None and names and wanted not in names:
        hint = did_you_mean(wanted, names) or f" It has: {listed}."
        raise ConfigError(f'{where} has no score named "{wanted}".{hint}')
    return wanted or next(iter(names), None)


def give_score(trial: Trial, scores: dict[str, float], chosen: str | None, why_not: str) -> None:
    """A trial without the chosen score is an error, and never a wrong answer."""
    if chosen is None or chosen not in scores:
        trial.error = trial.run_error or why_not
        return
    trial.score, trial.success = scores[chosen], scores[chosen] >= 1
    trial.scores = {name: value for name, value in scores.items() if name != chosen} or None
