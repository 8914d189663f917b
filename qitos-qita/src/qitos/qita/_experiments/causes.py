"""Groups failed trials by what went wrong."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from qitos.bench import Trial
from qitos.bench._analysis.messages import by_wording, in_common
from qitos.qita.reading import without_escapes

_WRONG = "Wrong answer"
_ANSWERED = (None, "final", "success", "agent_condition", "env_terminal")
_LINE_CHARS = 160


class Cause(NamedTuple):
    """``key`` has no particulars. ``label`` has those that all its trials share."""

    key: str
    label: str


def causes_of(failures: Sequence[Trial]) -> list[Cause]:
    """Messages that differ only in numbers, ids, paths and quotations are one cause.

    A scorer's reason that no other trial shares, such as a judge's own words, is not a cause.
    """
    told = [_told(trial) for trial in failures]
    times = Counter(told)
    causes: dict[str, Cause] = {}
    for wording, messages in by_wording(times).items():
        cause = Cause("…".join(wording), in_common(messages))
        is_unique = cause.key.startswith(_WRONG) and sum(times[m] for m in messages) == 1
        causes |= dict.fromkeys(messages, Cause(_WRONG, _WRONG) if is_unique else cause)
    return [causes[message] for message in told]


def _told(trial: Trial) -> str:
    if trial.success is None:
        kind, detail = "Not scored", trial.error
    elif trial.stop_reason not in _ANSWERED:
        kind, detail = f"Stopped by {trial.stop_reason}", trial.run_error
    else:
        kind, detail = _WRONG, trial.explanation
    line = without_escapes(detail or "").strip().partition("\n")[0][:_LINE_CHARS]
    return f"{kind}: {line}" if line else kind
