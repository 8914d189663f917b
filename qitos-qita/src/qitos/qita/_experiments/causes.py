"""Groups failed trials by what went wrong."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from qitos.bench import Trial
from qitos.qita.reading import without_escapes

_WRONG = "Wrong answer"
_ANSWERED = (None, "final", "success", "agent_condition", "env_terminal")
_LINE_CHARS = 160
_ID = r"(?=[\w-]*\d)[A-Za-z0-9][\w-]{9,}"  # a request's, a container's, a UUID
_PARTICULARS = re.compile(rf"""((?<!\w)(?:'[^']*'|"[^"]*"|/[^\s:,]+|{_ID})|\d+(?:\.\d+)*)""")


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
    groups: dict[tuple[str, ...], list[str]] = {}
    for message in times:
        groups.setdefault(tuple(_PARTICULARS.split(message)[::2]), []).append(message)
    causes: dict[str, Cause] = {}
    for wording, messages in groups.items():
        parts = zip(*map(_PARTICULARS.split, messages), strict=True)
        cause = Cause("…".join(wording), "".join(p[0] if len(set(p)) == 1 else "…" for p in parts))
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
