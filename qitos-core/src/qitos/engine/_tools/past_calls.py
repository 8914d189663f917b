"""Which of a parent's calls a fork must make again to have its world, and whether it may."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from qitos.core.env import Env
from qitos.core.tool_registry import ToolRegistry
from qitos.engine._journal.modes import Past
from qitos.engine._tools.episode import overrides
from qitos.tracing._files import EVENTS, Event, child_folder
from qitos.tracing._trace import RecordedEffect, Trace

_IN_FILES = frozenset({"file", "process", "terminal"})
_THE_ENV = frozenset({"env"})


@dataclass(frozen=True)
class PastCall:
    """``touches`` has the groups of ops that it used, or ``env`` if it went to the env itself."""

    step: int
    name: str
    args: dict[str, Any]
    result: Event | None
    touches: frozenset[str]
    is_read_only: bool
    trace: Trace


@dataclass
class Rebuilding:
    """The ``calls`` to make again, or the ``problem`` that stands in the way.

    ``unknown`` names the plain Python tools that may have written files of which there is no
    snapshot. They are never run again. ``left_out`` names the tools that are not repeated, and may
    have changed more than a snapshot holds.
    """

    calls: list[PastCall] = field(default_factory=list)
    problem: str | None = None
    unknown: list[str] = field(default_factory=list)
    left_out: list[str] = field(default_factory=list)


def plan_rebuilding(past: Past | None, env: Env | None, tools: ToolRegistry) -> Rebuilding:
    if past is None:
        return Rebuilding()
    calls = list(_calls_of(past.trace, past.step, env, tools))
    changes = [call for call in calls if not call.is_read_only]
    left_out = _left_out(changes, env, past.has_files)
    if env is None:
        return Rebuilding(left_out=left_out)
    unknown = sorted({call.name for call in changes if not (call.touches or past.has_files)})
    needed = [call for call in calls if _is_lost(call, env, past.has_files)]
    if all(call.is_read_only for call in needed):
        return Rebuilding(unknown=unknown, left_out=left_out)
    if problem := _obstacle(past, env, [call for call in needed if not call.is_read_only], tools):
        return Rebuilding(problem=problem, unknown=unknown)
    known = (c for c in needed if c.trace is past.trace or c.name in tools or c.touches == _THE_ENV)
    return Rebuilding(list(known), unknown=unknown, left_out=left_out)


def _left_out(changes: list[PastCall], env: Env | None, has_files: bool) -> list[str]:
    """Plain Python tools, and commands of which only the files are kept."""
    plain = {call.name for call in changes} - {call.name for call in changes if call.touches}
    commands = (call for call in changes if call.touches & _IN_FILES - {"file"})
    return sorted(plain | {c.name for c in commands if not (env and _is_lost(c, env, has_files))})


def _is_lost(call: PastCall, env: Env, has_files: bool) -> bool:
    """Whether no snapshot has what the call did."""
    if getattr(env, "lost_on_resume", None):
        return bool(call.touches)
    is_in_env = bool(call.touches - _IN_FILES) and not overrides(env, "restore")
    return is_in_env or (bool(call.touches & _IN_FILES) and not has_files)


def _obstacle(past: Past, env: Env, changes: list[PastCall], tools: ToolRegistry) -> str | None:
    name, isolated = type(env).__name__, _isolation_of(env)
    if past.may_repeat is False:
        return "It was asked to repeat no call."
    if any(c.touches & _IN_FILES for c in changes) and not (past.has_files or past.may_repeat):
        return "The run kept no snapshots of its files. Run it with snapshots: true."
    has_workspace = getattr(env, "workspace_root", None)  # which keeps a fork's edits apart
    if beyond_files := [c for c in changes if c.touches != {"file"} or not has_workspace]:
        what = f'"{beyond_files[0].name}" of step {beyond_files[0].step} is not repeated'
        if isolated is False:
            has_no_snapshots = not (past.has_files or getattr(env, "lost_on_resume", None))
            advice = "snapshots: true" if has_no_snapshots else "a sandbox or a closed container"
            return f"{what}, since it could reach beyond the env {name}. Run it with {advice}."
        if not (isolated or past.may_repeat):
            return f"{what}, since the env {name} does not say that it is isolated."
    effects = (effect.intent for effect in past.trace.effects.values())
    if any((i["kind"], i["name"]) == ("env", "restore") and i["step"] < past.step for i in effects):
        return "The run has taken actions back, so repeating them would lead elsewhere."
    strangers = (c for c in changes if c.trace is not past.trace and c.touches != _THE_ENV)
    if stranger := next((call for call in strangers if call.name not in tools), None):
        return f'A sub-agent of step {stranger.step} called "{stranger.name}", which is its own.'
    return None


def _isolation_of(env: Env) -> bool | None:
    isolated: bool | None = getattr(env, "isolated", None)
    return True if isolated is None and overrides(env, "declare_actions") else isolated


def _calls_of(
    trace: Trace, before: float, env: Env | None, tools: ToolRegistry, step: int | None = None
) -> Iterator[PastCall]:
    """In the order made. A child's calls count as part of the ``step`` that ran it."""
    specs = {spec["name"]: spec for spec in trace.manifest["tool_manifest"]}
    for effect in trace.effects.values():
        intent = effect.intent
        if intent["step"] is None or intent["step"] >= before:
            continue
        at = intent["step"] if step is None else step
        folder = trace.run_dir / child_folder(intent["path"])
        if intent["kind"] == "agent" and (folder / EVENTS).exists():
            yield from _calls_of(Trace(folder), float("inf"), env, tools, at)
        elif intent["kind"] == "tool" and intent.get("verdict") != "refused":
            name = intent["name"]
            named = (spec for full, spec in specs.items() if full.endswith(f".{name}"))
            spec: dict[str, Any] = specs.get(name) or next(named, {})
            touches = _touched_by(effect, spec, env, tools)
            if (spec or touches) and not spec.get("composite"):
                is_read_only = spec.get("read_only", False)
                yield PastCall(
                    at, name, intent["request"], effect.result, touches, is_read_only, trace
                )


def _touched_by(
    effect: RecordedEffect, spec: dict[str, Any], env: Env | None, tools: ToolRegistry
) -> frozenset[str]:
    if not spec:
        return (
            _THE_ENV
            if overrides(env, "step") and not overrides(env, "declare_actions")
            else frozenset()
        )
    tool = tools.get(spec["name"])
    is_given_env = tool is not None and "env" in tool._signature.injected
    has_stepped = "env_steps" in (effect.result or {})
    return frozenset(spec["required_ops"]) | (_THE_ENV if has_stepped or is_given_env else set())
