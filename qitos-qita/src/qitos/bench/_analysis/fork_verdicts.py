"""A scored fork has no row in any results, so its verdict is kept in its own folder."""

from __future__ import annotations

import json
from pathlib import Path

from qitos.bench._analysis.trials import Trial
from qitos.sdk import TraceError, describe_error, write_atomically

VERDICT, FORMAT_VERSION = "verdict.json", 1

_KEYS = ("success", "score", "explanation", "error")


def keep_verdict(run_dir: Path, fork: object) -> None:
    verdict = {"format_version": FORMAT_VERSION, **{key: getattr(fork, key) for key in _KEYS}}
    write_atomically(run_dir / VERDICT, json.dumps(verdict).encode())  # qita may be reading


def read_verdict(run_dir: Path) -> Trial | None:
    """None for a run that was not scored as a fork."""
    try:
        kept = json.loads((run_dir / VERDICT).read_bytes())
        if kept["format_version"] > FORMAT_VERSION:
            raise TraceError(f"A later QitOS wrote {VERDICT}. Upgrade QitOS.")
        trial = Trial(run_dir.name, 0, **{key: kept[key] for key in _KEYS})
    except FileNotFoundError:
        return None
    except (OSError, ValueError, KeyError, TypeError, RecursionError) as error:
        raise TraceError(f"{VERDICT} is damaged: {describe_error(error)}") from error
    if not (isinstance(trial.success, bool | None) and isinstance(trial.score, int | float | None)):
        raise TraceError(f"{VERDICT} is damaged: its success or its score is of another type.")
    return trial
