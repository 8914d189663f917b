"""One run as one row, from its manifest."""

from __future__ import annotations

import os
from datetime import datetime, timedelta
from typing import Any

from qitos.qita.journal import EventReader
from qitos.qita.legacy import legacy_task
from qitos.qita.reading import MISSHAPEN, Json, number, parse_object
from qitos.sdk import RunFolder, TraceError, as_text

OUTCOMES = ("running", "completed", "stopped", "failed", "interrupted", "damaged")

_EMPTY: Json = dict.fromkeys(
    (
        *("run_id", "outcome", "stop_reason", "agent", "model", "task", "final_result", "error"),
        *("started_at", "steps", "tokens", "cost", "seconds", "events", "tool_calls"),
        *("tool_errors", "compactions", "parser_errors", "parser_repairs", "parser_fallbacks"),
        *("parent", "relation", "problem"),
    )
)
TEXTS = ("task", "final_result", "error")

_SHOWN_CHARS = 200


def brief(row: Json) -> Json:
    """The row with its texts cut to what a list can show."""
    return row | {key: row[key] and row[key][:_SHOWN_CHARS] for key in TEXTS}


def is_legacy(manifest: Json) -> bool:
    """Whether QitOS 0.6 wrote it."""
    return "format_version" not in manifest and manifest.get("schema_version") == "v1"


def summarise(run_dir: str) -> tuple[Json, Json]:
    """A run's row and manifest. Damage is the row's ``problem``, never an exception."""
    manifest: Json = {}
    row = _EMPTY | {"run_id": os.path.basename(run_dir)}
    try:
        manifest = _load(run_dir)
        if is_legacy(manifest):
            return row | _legacy_row(manifest) | {"task": legacy_task(run_dir)}, manifest
        if manifest["status"] == "running" and not (alive := RunFolder(run_dir).is_alive()):
            manifest = _load(run_dir)  # it may have ended properly a moment ago
        row |= _row(manifest)
        journal = EventReader(run_dir)
        if manifest["status"] == "running":
            row |= _progress(journal) | {"outcome": "running" if alive else "interrupted"}
        elif not journal.has_ended():
            raise TraceError(
                f"{RunFolder.EVENTS} is cut short or damaged: it lacks the end of the run."
            )
    except (TraceError, OSError, *MISSHAPEN) as error:
        if isinstance(error, FileNotFoundError) and RunFolder(run_dir).is_alive():
            return row | {"outcome": "running"}, {}  # the journal comes just before the manifest
        row |= {"outcome": "damaged", "problem": _describe(error)}
    return row, manifest


def _load(run_dir: str) -> Json:
    with open(f"{run_dir}/{RunFolder.MANIFEST}", "rb", buffering=0) as stream:
        manifest = parse_object(stream.read())
    if not is_legacy(manifest):
        if "format_version" not in manifest:
            raise ValueError("it has no format_version")
        RunFolder.check_version(manifest["format_version"], RunFolder.MANIFEST)
    return manifest


def _describe(error: Exception) -> str:
    if isinstance(error, TraceError):
        return str(error)
    if isinstance(error, OSError):
        return f"{os.path.basename(error.filename or RunFolder.MANIFEST)}: {error.strerror}."
    cause = f"it lacks {error}" if isinstance(error, KeyError) else error
    return f"{RunFolder.MANIFEST} is damaged: {cause}."


def _text(value: Any) -> str | None:
    return value if value is None or type(value) is str else as_text(value)


def _row(manifest: Json) -> Json:
    summary, parent = manifest["summary"] or {}, manifest.get("parent") or {}
    parser = summary.get("parser") or {}
    if manifest["status"] not in OUTCOMES:
        raise ValueError(f"its status is {manifest['status']!r}")
    return {
        "run_id": _text(manifest["run_id"]),
        "outcome": manifest["status"],
        "stop_reason": _text(summary.get("stop_reason")),
        "agent": _text(manifest["agent"]),
        "model": _text(manifest["run_spec"].get("model_name")),
        "task": _text(manifest["task"]["objective"]),
        "final_result": _text(summary.get("final_result")),
        "error": _text(summary.get("error")),
        "started_at": _text(manifest["started_at"]),
        "parent": _text(parent.get("run_id")),
        "relation": _text(parent.get("relation")),
        "steps": number(summary.get("steps")),
        "tokens": number(summary.get("total_tokens")),
        "cost": number(summary.get("cost")),
        "seconds": number(summary.get("runtime_seconds")),
        "events": number(summary.get("event_count")),
        "tool_calls": number(summary.get("tool_calls")),
        "tool_errors": number(summary.get("tool_errors")),
        "compactions": number(summary.get("compactions")),
        "parser_errors": number(parser.get("errors")),
        "parser_repairs": number(parser.get("repairs")),
        "parser_fallbacks": number(parser.get("fallbacks")),
    }


def _progress(journal: EventReader) -> Json:
    """The totals of a run that has no summary, as of its last finished step."""
    end = journal.last_step_end()
    if end is None:
        return {"steps": 0}
    usage = end["meter"]["usage"]
    return {
        "steps": end["step"] + 1,
        "tokens": number(usage.get("total_tokens")),
        "cost": number(usage.get("cost")) if usage.get("priced") else None,
        "seconds": number(end["meter"]["elapsed"]),
    }


def _legacy_row(manifest: Json) -> Json:
    summary = manifest.get("summary") or {}
    parser, seconds = summary.get("parser") or {}, number(manifest.get("latency_seconds"))
    failures = (summary.get("failure_report") or {}).get("failures") or [None]
    ended = datetime.fromisoformat(manifest["updated_at"])
    return {
        "run_id": _text(manifest["run_id"]),
        "outcome": _legacy_outcome(manifest["status"], summary),
        "stop_reason": _text(summary.get("stop_reason")),
        "agent": _text(manifest.get("agent_name")),
        "model": _text(manifest.get("model_id")),
        "final_result": _text(summary.get("final_result")),
        "error": _text(failures[-1]),
        "started_at": (ended - timedelta(seconds=seconds or 0)).isoformat(timespec="milliseconds"),
        "parent": _text(manifest.get("parent_run_id")),
        "relation": "child" if manifest.get("parent_run_id") else None,
        "steps": number(manifest.get("step_count")),
        "tokens": number(manifest.get("token_usage")),
        "cost": number(manifest.get("cost")) or None,  # 0.0 stood for "no price is known"
        "seconds": seconds,
        "events": number(manifest.get("event_count")),
        "parser_errors": number(parser.get("error_count")),
        "parser_repairs": number(parser.get("salvage_count")),
    }


def _legacy_outcome(status: str, summary: Json) -> str:
    """That format calls a budget stop "completed", and has no sign of whether a run is alive."""
    reason = summary.get("stop_reason")
    if status == "running" or reason == "cancelled_immediate":
        return "interrupted"
    if status == "failed":
        return "failed"
    ended_itself = reason in ("agent_condition", "env_terminal") and summary.get("final_result")
    return "completed" if reason in ("final", "success") or ended_itself else "stopped"
