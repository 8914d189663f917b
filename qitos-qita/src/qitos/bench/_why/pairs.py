"""A decisive step as preference pairs: its request, the reply that lost, and replies that won."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from qitos.bench._analysis.training import exchange, paired
from qitos.bench._why.decisions import decision_at, essence
from qitos.bench._why.diagnosis import Diagnosis
from qitos.sdk import Trace


def preference_pairs(found: Diagnosis) -> Iterator[dict[str, Any]]:
    """In TRL's columns. A winner that was asked something else, or did the same, gives none."""
    if found.step is None:
        return
    trace = Trace(found.run_dir)
    if (lost := _exchange(trace, found.step)) is None:
        return
    seen = [_essence(trace, found.step)]
    for fork in (Trace(won["run_dir"]) for won in found.won if won["step"] == found.step):
        won = _exchange(fork, found.step)
        if won and won["prompt"] == lost["prompt"] and _essence(fork, found.step) not in seen:
            seen.append(_essence(fork, found.step))
            yield paired(won, lost) | {"run_id": trace.start["run_id"], "step": found.step}


def _essence(trace: Trace, step: int) -> Any:
    decision = decision_at(trace, step)
    assert decision is not None
    return essence(decision)


def _exchange(trace: Trace, step: int) -> dict[str, Any] | None:
    """The request and the reply from which the step's decision was read."""
    calls = [e for path, e in trace.effects.items() if path.startswith(f"{step}/decide/model.")]
    if not (calls and calls[-1].result and "value" in calls[-1].result):
        return None
    return exchange(trace, calls[-1].intent, calls[-1].result["value"])
