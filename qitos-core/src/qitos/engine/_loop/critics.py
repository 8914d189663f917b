"""The critic phase."""

from __future__ import annotations

import dataclasses
from typing import Any

from qitos.core.data import to_data
from qitos.engine._run.run import Run
from qitos.engine.critic import CriticResult
from qitos.engine.states import CriticTrace, StepRecord


def review(run: Run, record: StepRecord) -> None:
    """Every critic judges the step. A stop outranks a retry."""
    assert record.decision is not None
    at = run.position
    verdicts = [
        (
            type(critic).__name__,
            critic.evaluate(at.state, record.decision, record.action_results),
        )
        for critic in run.critics
    ]
    heed(run, record, [(name, CriticResult.of(verdict)) for name, verdict in verdicts])


def heed(run: Run, record: StepRecord, results: list[tuple[str, CriticResult]]) -> None:
    """Record each result under its critic's name, and do what they ask."""
    at = run.position
    for name, result in results:
        given = {key: value for key, value in vars(result).items() if value not in (None, {})}
        record.critic_outputs.append({"critic_name": name, **given})
        run.emit("critic", record.critic_outputs[-1])
        traced = (result.action, result.reason, result.score)
        patches = (result.instruction_patch, result.state_patch)
        at.critic_traces.append(CriticTrace(run.step_id, name, *traced, *patches))
    actions = {result.action for _, result in results}
    at.critic_action = next((action for action in ("stop", "retry") if action in actions), None)
    if at.critic_action == "retry":
        _retry(run, [result for _, result in results if result.action == "retry"])


def _retry(run: Run, results: list[CriticResult]) -> None:
    at, state, carried = run.position, run.position.state, run.position.carried
    if at.has_answered or to_data(state.final_result) != run.snapshots.state["final_result"]:
        carried.notes.append("Your answer was not accepted.")
        state.final_result = None
    at.has_answered, state.stop_reason = False, None
    carried.notes += [f"Feedback: {result.reason}" for result in results if result.reason]
    carried.instruction = "\n\n".join(filter(None, (r.instruction_patch for r in results))) or None
    for result in results:
        carried.replacement_prompt = result.modified_prompt or carried.replacement_prompt
        _patch_state(state, result.state_patch or {})


def _patch_state(state: Any, values: dict[str, Any]) -> None:
    fields = {field.name for field in dataclasses.fields(state)}
    for key, value in values.items():
        if key in ("metadata", "metrics"):
            getattr(state, key).update(value)
        elif key in fields:
            setattr(state, key, value)
        else:
            state.metadata[key] = value
