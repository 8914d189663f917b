"""Tells the infrastructure's failures from the agent's own."""

from __future__ import annotations

from pathlib import Path

from qitos.sdk import RunFolder, StopReason, are_parallel

_NEVER_STARTED = (StopReason.TASK_VALIDATION_FAILED, StopReason.ENV_CAPABILITY_MISMATCH)
_OUTSIDE_EFFECTS = ("model", "env", "setup")
# The server worked, and refused what the agent had made of the conversation.
_AGENTS_DOING = {
    f"qitos.core.errors.{name}" for name in ("ContextOverflowError", "ModelFormatError")
}


def own_outage(run_dir: Path) -> str | None:
    """The error that ended a run from outside. A crash or unreadable replies are the agent's."""
    summary = RunFolder(run_dir).manifest()["summary"]
    if summary is None:
        return "The run's end could not be recorded."
    is_unrecoverable = summary["stop_reason"] == StopReason.UNRECOVERABLE_ERROR
    if summary["stop_reason"] in _NEVER_STARTED or (is_unrecoverable and _was_cut_off(run_dir)):
        return str(summary["error"])
    return None


def child_outage(run_dir: Path) -> str | None:
    """An outage in an agent that this run started, which the run saw only as a failed call."""
    for manifest in sorted(run_dir.glob(f"{RunFolder.CHILDREN}/*/{RunFolder.MANIFEST}")):
        child = manifest.parent
        has_failed = RunFolder(child).manifest()["status"] == "failed"
        if outage := (has_failed and own_outage(child)) or child_outage(child):
            return outage
    return None


def _was_cut_off(run_dir: Path) -> bool:
    """Whether the run ended inside a step, on an effect that failed or that has no result.

    A failure that the run went on from, as by trying again, did not end it.
    """
    waiting: dict[str, str] = {}
    failed: list[str] = []
    has_ended = False
    for event in RunFolder(run_dir).events(assets=False):
        has_ended, path = event["type"] == "run_end", event.get("path", "")
        if event["type"] == "intent":
            waiting[path] = event["kind"]
            failed = [other for other in failed if are_parallel(path, other)]
        elif event["type"] == "result":
            is_outside = waiting.pop(path, None) in _OUTSIDE_EFFECTS
            types = event["error"]["types"] if "error" in event else ()
            failed += [path] if is_outside and types and _AGENTS_DOING.isdisjoint(types) else []
            if event.get("timed_out"):  # the calls inside it were abandoned
                waiting = {p: kind for p, kind in waiting.items() if not p.startswith(f"{path}/")}
        elif event["type"] in ("step_end", "run_resume"):
            waiting, failed = {}, []
    return bool(failed or waiting) or not has_ended
