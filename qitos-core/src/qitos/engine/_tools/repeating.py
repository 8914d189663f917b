"""Makes a parent's calls again in a fork's new env, and notes where the results differ."""

from __future__ import annotations

import itertools
import json
from collections.abc import Iterator
from typing import Any, Protocol

from qitos.core._snapshot import clone
from qitos.core._time_limit import with_timeout
from qitos.core.action import Action
from qitos.core.data import MAX_RESULT_CHARS, shorten, to_data, to_result
from qitos.core.effects import check_cancelled
from qitos.core.env import Env
from qitos.core.errors import EnvError, describe_error
from qitos.core.observation import error_result
from qitos.core.tool_registry import RegisteredTool, ToolRegistry
from qitos.engine._drafts import StateDraft
from qitos.engine._journal.announcer import Announcer
from qitos.engine._journal.modes import Past
from qitos.engine._tools.episode import overrides
from qitos.engine._tools.past_calls import PastCall, Rebuilding


class Place(Protocol):
    """Where the calls are made."""

    env: Env | None
    tools: ToolRegistry
    workspace: str | None
    former_workspaces: list[str]

    def ops_for(self, entry: RegisteredTool) -> dict[str, Any]: ...
    def step(self, action: Action) -> Any: ...


def repeat(calls: list[PastCall], place: Place, state: Any, run_id: str) -> Iterator[PastCall]:
    """Yields each call whose result is not the recorded one. ``state`` is left as it is."""
    for (step, trace), together in itertools.groupby(calls, lambda call: (call.step, call.trace)):
        draft = StateDraft(state).state  # in whose metadata tools keep what they have read
        draft.metadata = trace.snapshot_at(step)["progress"]["state"].get("metadata", {})
        context = {"state": draft, "env": place.env, "registry": place.tools, "run_id": run_id}
        context |= {"step_id": step, "workspace": place.workspace}
        for call in together:
            check_cancelled()
            now, then = _make(call, place, context), call.result or {}
            is_comparable = "value" in then and not then.get("edited")
            if is_comparable and _text_of(now, place) != _text_of(then["value"], place):
                yield call


def _make(call: PastCall, place: Place, context: dict[str, Any]) -> Any:
    try:
        if call.name not in place.tools:
            return to_result(place.step(Action(call.name, clone(call.args))), MAX_RESULT_CHARS)
        entry = place.tools.resolve(call.name)
        place.tools.check_guards(entry.spec, call.args, context["state"])
        given = (clone(call.args), {**context, "ops": place.ops_for(entry)})
        value = with_timeout(lambda: entry.tool.invoke(*given), entry.spec.timeout_s)
        return to_result(value, MAX_RESULT_CHARS)
    except EnvError:
        raise
    except Exception as error:  # as it may have been the first time
        return error_result(shorten(to_data(describe_error(error)), 4000))


def _text_of(value: Any, place: Place) -> str:
    text = json.dumps(value, sort_keys=True, ensure_ascii=False)
    for folder in sorted(filter(None, [place.workspace, *place.former_workspaces]), key=len)[::-1]:
        text = text.replace(folder, "WORKSPACE")
    return text


def looks_different(past: Past, place: Place, found: dict[str, Any]) -> bool:
    """Whether a simulator with no snapshots shows something else than the parent last saw.

    Only fields that both views have count, since ``reset`` may give others than ``observe``.
    """
    env = place.env
    is_simulator = overrides(env, "step") or overrides(env, "declare_actions")
    if not is_simulator or overrides(env, "restore") or getattr(env, "lost_on_resume", None):
        return False
    if past.step:
        then = past.trace.snapshot_at(past.step)["progress"].get("observed", {})
    else:
        starts = (e for e in past.trace.effects.values() if e.intent["kind"] == "setup")
        start = next((e.result for e in starts if e.intent["name"] == "start"), None) or {}
        then = start.get("value", {}).get("observation", {})
    now = to_data(found.get("observation", {}))
    return any(
        _text_of(now[k], place) != _text_of(then[k], place) for k in now.keys() & then.keys()
    )


def report(
    plan: Rebuilding, differing: list[PastCall], is_unlike: bool, step: int, announcer: Announcer
) -> None:
    if not (plan.calls or plan.problem or plan.unknown or plan.left_out or is_unlike):
        return
    facts = {"repeated": len(plan.calls), "problem": plan.problem, "unknown": plan.unknown}
    facts |= {"left_out": plan.left_out, "looks_different": is_unlike}
    places = [{"step": call.step, "name": call.name} for call in differing]
    announcer.emit("world_rebuilt", {**facts, "differing": places})
    if plan.problem:
        announcer.warn(f"The fork's world is not as it was at step {step}. {plan.problem}")
    if is_unlike and not differing:
        announcer.warn(
            f"The fork's world is not as it was at step {step}: its env shows something else."
        )
    if differing:
        named = ", ".join(f'"{call.name}" of step {call.step}' for call in differing[:5])
        announcer.warn(
            f"The fork's world may not be as it was at step {step}. Of {len(plan.calls)} repeated "
            f"calls, {len(differing)} gave another result: {named}."
        )
