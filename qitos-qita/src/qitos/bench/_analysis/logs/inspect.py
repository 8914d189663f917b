"""Inspect's ``.eval`` and ``.json`` logs."""

from __future__ import annotations

import hashlib
import json
import logging
import math
import re
import sys
import zlib
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from qitos.bench._analysis.logs.common import (
    Json,
    Log,
    check_version,
    choose_score,
    give_score,
    parse_object,
)
from qitos.bench._analysis.trials import Arm, Trial, natural_order
from qitos.sdk import ConfigError, TraceError, shorten

TRACES_KEY = "qitos_traces"
"""In a sample's metadata: the folders of the runs that our solver made for it."""

_VERSIONS = (1, 2)
_HEADER, _START = "header.json", "_journal/start.json"
_OPENING = re.compile(r'\s*\{\s*("version"\s*:.*?)?"eval"\s*:', re.DOTALL)
_GRADES = {"C": 1.0, "P": 0.5, "I": 0.0, "N": 0.0}
_WORDS = {"yes": 1.0, "true": 1.0, "no": 0.0, "false": 0.0}
log = logging.getLogger("qitos")


def is_log(path: Path) -> bool:
    suffix = path.suffix.lower()
    if not (suffix in (".eval", ".json") and path.is_file()):
        return False
    with path.open("rb") as stream:
        head = stream.read(4096)
    opening = head.decode(json.detect_encoding(head), "replace")
    return suffix == ".eval" or bool(_OPENING.match(opening))


def read_log(path: Path, scorer: str | None) -> Log:
    if path.suffix.lower() == ".json":
        header = parse_object(path.read_bytes(), path)
        return _read(path, header, header.get("samples") or (), scorer)
    members = _members(path)
    return _read(path, next(members), members, scorer)


def _members(path: Path) -> Iterator[Json]:
    """The header, and then one sample at a time."""
    if sys.version_info >= (3, 14):  # Inspect compresses with Zstandard
        import zipfile

        from compression.zstd import ZstdError
    else:
        from backports.zstd import ZstdError, zipfile
    try:
        with zipfile.ZipFile(path) as archive:
            names = dict.fromkeys(archive.namelist())  # a sample that was retried is there twice
            header = _HEADER if _HEADER in names else _START
            for name in (header, *(n for n in names if re.fullmatch(r"samples/.+\.json", n))):
                yield parse_object(archive.read(name), f"{path}:{name}")
    except (zipfile.BadZipFile, ZstdError, zlib.error, EOFError, KeyError, RuntimeError) as error:
        raise TraceError(
            f"{path} is not a whole Inspect log: {error}. If the evaluation is still running, wait "
            "for it. If not, copy the file again."
        ) from error


def _read(path: Path, header: Json, samples: Iterable[Json], scorer: str | None) -> Log:
    check_version(path, "Inspect", header.get("version"), _VERSIONS)
    _check_finished(path, header)
    spec = header["eval"]
    rows, digests = [], {}
    for sample in samples:
        rows.append((_trial(sample), _values(sample)))
        digests[str(sample["id"])] = _digest(sample)
    if not rows:
        raise TraceError(f"{path} has no samples. Run the task again without --no-log-samples.")
    chosen = choose_score(path, {name: None for _, values in rows for name in values}, scorer)
    if chosen is None and not any(trial.run_error for trial, _ in rows):
        raise ConfigError(f"{path} has no scores. Add them with: inspect score {path}")
    for trial, values in rows:
        numbers = {name: n for name, v in values.items() if (n := _number(v)) is not None}
        value = values.get(chosen or "")
        is_odd = isinstance(value, str | list)
        why_not = f"the score {shorten(repr(value), 60)} is not a number" if is_odd else "no score"
        give_score(trial, numbers, chosen, why_not)
    if reducers := [r for r in spec["config"].get("epochs_reducer") or () if r != "mean"]:
        log.warning("%s: Inspect joins epochs by %s, and QitOS by their mean.", path, reducers[0])
    trials = sorted((trial for trial, _ in rows), key=lambda t: (natural_order(t.task_id), t.epoch))
    planned = (header.get("results") or {}).get("total_samples")
    arm = Arm(spec["model"], trials, _settings(header), planned, chosen, task_digests=digests)
    return Log(path.stem, spec["task"].rpartition("/")[2], {arm.name: arm})


def _check_finished(path: Path, header: Json) -> None:
    status = header.get("status", "started")
    went_on = header["eval"]["config"].get("continue_on_fail") and header.get("results")
    if status == "success" or (status == "error" and went_on):
        return
    reason = (header.get("error") or {}).get("message")
    ending = {"started": "is still running, or was killed", "cancelled": "was cancelled"}.get(
        status, f"failed ({shorten(reason or status, 200)})"
    )
    raise TraceError(
        f"{path} is unfinished: the evaluation {ending}. Finish it with `inspect eval-retry`, "
        "and give the new log."
    )


def _settings(header: Json) -> Json:
    """What a comparison lists where two runs differ."""
    spec, plan = header["eval"], header.get("plan") or {}
    return {
        **{key: spec.get(key) for key in ("model", "task_version", "task_args")},
        "solver": {
            f"{place}.{step['solver']}": step.get("params") or True
            for place, step in enumerate(plan.get("steps") or ())
        },
        "generate": plan.get("config") or {},
        "limits": {key: value for key, value in spec["config"].items() if key.endswith("_limit")},
    }


def _trial(sample: Json) -> Trial:
    usage = (sample.get("model_usage") or {}).values()
    costs = [model.get("total_cost") for model in usage]
    metadata = dict(sample.get("metadata") or {})
    traces, limit = metadata.pop(TRACES_KEY, None), sample.get("limit")
    error = (sample.get("error") or {}).get("message")
    return Trial(
        task_id=str(sample["id"]),
        epoch=sample["epoch"] - 1,
        success=None,
        stop_reason=f"{limit['type']}_limit" if limit else "error" if error else "completed",
        steps=sample.get("turn_count"),
        tokens=sum(model["total_tokens"] for model in usage) if usage else None,
        cost=math.fsum(costs) if costs and None not in costs else None,
        seconds=sample.get("total_time"),
        run_dir=traces[-1] if traces else None,
        metadata=metadata or None,
        run_error="the sample was invalidated" if sample.get("invalidation") else error,
    )


def _digest(sample: Json) -> str:
    """Of the text only, since a message's id is random and an image may not be logged."""
    given = sample.get("input") or ""
    contents = [given] if isinstance(given, str) else [message["content"] for message in given]
    texts = [c if isinstance(c, str) else [part.get("text") for part in c] for c in contents]
    choices = sorted(sample.get("choices") or ())
    return hashlib.sha256(json.dumps([texts, choices]).encode()).hexdigest()


def _values(sample: Json) -> Json:
    """By scorer. One that gives several values has a name for each, such as ``rubric.style``."""
    if sample.get("invalidation"):
        return {}
    scores = {"score": sample["score"]} if sample.get("score") else sample.get("scores") or {}
    values: Json = {}
    for name, score in scores.items():
        if isinstance(value := score["value"], dict):
            values |= {f"{name}.{key}": part for key, part in value.items()}
        elif value is not None and value == value:  # NaN marks a sample as unscored
            values[name] = value
    return values


def _number(value: Any) -> float | None:
    """As Inspect reads a value, except that what it cannot read is not taken for 0."""
    if isinstance(value, str):
        value = _GRADES.get(value, _WORDS.get(value.lower(), value))
    try:
        number = float(value)
    except (TypeError, ValueError, OverflowError):
        return None
    return number if math.isfinite(number) else None
