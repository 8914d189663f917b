"""``manifest.json``: what a run was, and how it ended."""

from __future__ import annotations

import os
from collections import Counter
from datetime import UTC, datetime
from typing import Any

from qitos import __version__
from qitos.core.data import to_data
from qitos.core.message import split_images
from qitos.core.observation import is_error
from qitos.core.spec import RunSpec
from qitos.core.state import StopReason
from qitos.engine._journal.upgrade import VERSION_KEY
from qitos.engine._run.run import Run
from qitos.engine.states import EngineResult
from qitos.plugins import origin_of
from qitos.tracing._files import FORMAT_VERSION, Event
from qitos.tracing._places import location_of

_STATUS = {
    StopReason.UNRECOVERABLE_ERROR: "failed",
    StopReason.TASK_VALIDATION_FAILED: "failed",
    StopReason.ENV_CAPABILITY_MISMATCH: "failed",
    StopReason.CANCELLED_IMMEDIATE: "interrupted",
}


def opening_manifest(run: Run) -> dict[str, Any]:
    settings, profile = run.setup.settings, run.profile
    dialect = run.conversation.dialect if profile else None
    inferred = RunSpec.infer(
        model_family=profile and profile.family,
        model_name=profile and profile.name,
        prompt_protocol=dialect and dialect.protocol.id,
        parser_name=dialect and type(dialect.parser).__name__,
        toolset_name=",".join(run.environment.tools.list_toolsets()) or None,
        seed=profile and profile.seed,
    )
    given = vars(settings.run_spec) if settings.run_spec else {}
    chosen = {name: value for name, value in given.items() if value or value == 0}
    manifest = {
        "format_version": FORMAT_VERSION,
        VERSION_KEY: __version__,
        "run_id": run.run_id,
        "status": "running",
        "started_at": _now(),
        "ended_at": None,
        "agent": run.agent.name,
        "task": split_images(to_data(run.setup.task), []),
        "parent": run.mode.origin,
        "model": to_data(profile),
        "budget": vars(run.meter.budget),
        "workspace": run.environment.workspace,
        "token_counter": run.counter.name,
        "run_spec": vars(inferred) | chosen,
        "experiment_spec": to_data(settings.experiment_spec),
        "config": settings.config,
        "config_dir": settings.config_dir,
        "location": location_of(
            run.journal.run_dir, [run.environment.workspace, settings.config_dir]
        ),
        "components": _components(run),
        "summary": None,
    }
    if user := settings.user:
        manifest["user"] = {**vars(user), "model": user.model.profile}
    return with_tools(to_data(manifest), run)


def with_places(manifest: dict[str, Any], run: Run) -> dict[str, Any]:
    """A resumed run may have moved."""
    workspace, config_dir = run.environment.workspace, manifest["config_dir"]
    if config_dir and not os.path.isdir(config_dir):
        config_dir = run.setup.settings.config_dir or config_dir
    location = location_of(run.journal.run_dir, [workspace, config_dir])
    places = {"workspace": workspace, "config_dir": config_dir, "location": location}
    return manifest | dict(to_data(places))


def with_tools(manifest: dict[str, Any], run: Run) -> dict[str, Any]:
    """Setup may have found more tools."""
    if (
        len(manifest.get("tool_manifest", ())) == len(run.environment.specs)
        and "tool_manifest" in manifest
    ):
        return manifest
    tools = to_data(run.environment.specs)
    return manifest | {
        "tool_manifest": tools,
        "run_spec": manifest["run_spec"] | {"tool_manifest": tools},
    }


def closing_manifest(
    manifest: dict[str, Any], run: Run, result: EngineResult[Any]
) -> dict[str, Any]:
    outcome = result.task_result
    summary = {
        "stop_reason": to_data(outcome.stop_reason),
        "success": outcome.success,
        **to_data({"final_result": outcome.final_result, "error": result.error}, 100_000),
        "steps": result.step_count,
        "total_tokens": result.total_tokens,
        "usage": result.usage,
        "cost": result.cost,
        "runtime_seconds": result.runtime_seconds,
        **({} if result.reward is None else {"reward": result.reward}),
        **_count(result.events),
    }
    if (talk := run.position.talk) is not None:
        summary["user"] = {"turns": len(talk), "usage": result.user_usage, "cost": result.user_cost}
    status = _STATUS.get(StopReason(str(outcome.stop_reason)), "stopped")
    return with_tools(manifest, run) | {
        "status": "completed" if outcome.success else status,
        "ended_at": _now(),
        "budget": to_data(run.meter.budget),
        "summary": to_data(summary),
    }


def _count(events: list[Event]) -> dict[str, Any]:
    counts: Counter[str] = Counter()
    for event in events:
        kind = event["type"]
        if kind == "decision":
            meta = event["data"]["meta"]
            counts["repairs"] += len(meta.get("repairs") or ())
            counts["errors"] += "parser_error" in meta
            counts["fallbacks"] += "fallback" in meta
        elif kind == "result" and event["path"].rpartition("/")[2].startswith("tool."):
            counts["tool_calls"] += 1
            counts["tool_errors"] += is_error(event.get("value"))
        elif kind == "compaction":
            counts["compactions"] += 1
        elif kind == "protocol_fallback":
            counts["fallbacks"] += 1
    return {
        "event_count": len(events),
        **{name: counts[name] for name in ("tool_calls", "tool_errors", "compactions")},
        "parser": {name: counts[name] for name in ("repairs", "errors", "fallbacks")},
    }


def _components(run: Run) -> dict[str, list[dict[str, Any]]]:
    dialect = run.conversation.dialect if run.profile else None
    used: dict[str, list[Any]] = {
        "agent": [run.agent],
        "model": [run.model],
        "protocol": [dialect and dialect.protocol],
        "parser": [dialect and dialect.parser],
        "toolset": run.environment.tools.toolsets,
        "env": [run.environment.env],
        "history": [run.history],
        "memory": [run.agent.memory],
        "search": [run.components.search],
        "critic": run.components.critics,
        "trace_processor": run.setup.settings.trace_processors,
        "checkpoint_store": [run.setup.settings.checkpoint_store],
    }
    found = {
        kind: [origin_of(kind, c) for c in built if c is not None] for kind, built in used.items()
    }
    return {kind: origins for kind, origins in found.items() if origins}


def _now() -> str:
    return datetime.now(UTC).isoformat(timespec="milliseconds")
