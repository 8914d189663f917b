"""The loop: prepare, decide, act, reduce, critics, check stop."""

from __future__ import annotations

import itertools
from collections.abc import Callable
from typing import Any

from qitos.core._snapshot import clone
from qitos.core.action import Action
from qitos.core.data import to_data
from qitos.core.decision import Decision
from qitos.core.effects import Scope, entered, sleep
from qitos.core.errors import Cancelled, ConfigError, describe_error
from qitos.engine._loop.critics import review
from qitos.engine._loop.stopping import Stop, reason_to_stop
from qitos.engine._run.run import Run
from qitos.engine._state_changes import describe_changes
from qitos.engine._subagents.handoff import hand_off, wants_handoff
from qitos.engine._tools.actions import carry_out
from qitos.engine.search import search_branch
from qitos.engine.states import StepRecord
from qitos.tracing._trace import step_row


def run_steps(run: Run) -> Stop:
    run.take_resumes()
    stop = _check_stop(run) if run.step_id else None
    while stop is None:
        record = _begin_step(run)
        _phase(run, "decide", _decide, may_retry=True)
        if record.actions:
            _phase(run, "act", _act)
        if wants_handoff(run, record):
            _phase(run, "handoff", hand_off)
        _phase(run, "reduce", _reduce)
        if run.critics:
            _phase(run, "critic", review, may_retry=True)
        _end_step(run, record)
        run.take_resumes()
        stop = _check_stop(run)
        run.notify("on_after_step", stop_reason=stop and stop.reason)
    if run.state.final_result is None:
        run.state.final_result = run.agent.best_so_far(run.state)
    return stop


def _phase(
    run: Run, name: str, body: Callable[[Run, StepRecord], None], may_retry: bool = False
) -> None:
    assert run.record is not None
    run.phase = name
    run.engine.validation_gate.before_phase(run.state, name)
    run.notify(f"on_before_{name}")
    with entered(Scope(run, f"{run.step_id}/{name}")):
        for attempt in itertools.count():
            try:
                body(run, run.record)
                break
            except Exception as error:
                if not (may_retry and _recover(run, error, attempt)):
                    raise
    run.engine.validation_gate.after_phase(run.state, name)
    run.notify(f"on_after_{name}")


def _recover(run: Run, error: Exception, attempt: int) -> bool:
    delay = run.engine.recovery_policy.delay(run.phase, error, attempt)
    if delay is None:
        return False
    run.emit("recover", {"phase": run.phase, "error": describe_error(error), "attempt": attempt})
    if run.engine.recovery_handler:
        run.engine.recovery_handler(run.state, run.phase, error)
    run.notify("on_recover", error=error)
    if run.world.is_live:
        sleep(min(delay, max(run.seconds_left() or delay, 0)))
    return True


def _begin_step(run: Run) -> StepRecord:
    if run.is_cancelled():
        raise Cancelled
    run.journal.step = run.step_id
    run.phase, run.record = "step", StepRecord(run.step_id)
    run.has_answered, run.verdict, run.may_have_changed_files = False, None, False
    run.notify("on_before_step")
    return run.record


def _decide(run: Run, record: StepRecord) -> None:
    decision = run.agent.decide(run.state, run.observation)
    if decision is None:
        decision = run.conversation.ask()
    if not isinstance(decision, Decision):
        raise ConfigError(
            f"decide() must return a Decision or None, not {type(decision).__name__}."
        )
    while decision.mode == "branch":
        decision = _choose_branch(run, decision)
    decision.validate()
    record.decision = decision
    record.actions = [Action.of(action) for action in decision.actions if decision.mode == "act"]
    run.decision_data = to_data(
        {
            "mode": decision.mode,
            "actions": [action.to_dict() for action in record.actions],
            "final_answer": decision.final_answer,
            "rationale": decision.rationale,
            "meta": decision.meta,
        }
    )
    run.emit("decision", run.decision_data)
    if not record.actions:
        run.results = []
        run.conversation.add_results([])


def _choose_branch(run: Run, branch: Decision[Any]) -> Decision[Any]:
    if run.search is None:
        branch.validate()
        return run.selector.select(branch.candidates, run.state, run.observation)  # type: ignore[no-any-return]
    chosen = search_branch(run.search, run.state, run.observation, branch)
    if chosen is None:
        run.state = run.search.backtrack(run.state) or run.state
    return chosen or Decision.wait("The search is at a dead end.", {"backtrack": True})


def _act(run: Run, record: StepRecord) -> None:
    run.results = carry_out(run, record.actions)
    record.action_results = clone(run.results)
    run.conversation.add_results(run.results)
    run.world.observe()


def _reduce(run: Run, record: StepRecord) -> None:
    decision = record.decision
    assert decision is not None
    if decision.mode == "final":
        run.has_answered, run.state.final_result = True, decision.final_answer
    record.observation = {**run.observation, "action_results": record.action_results}
    record.observation["env"] = clone(run.world.observed)
    reduced = run.agent.reduce(run.state, record.observation, decision)
    run.state = run.state if reduced is None else reduced


def _end_step(run: Run, record: StepRecord) -> None:
    """Record the step, or check it against its record."""
    step, state = run.step_id, run.state
    with entered(Scope(run, f"{step}/end")):
        run.recall.remember_step()
        run.history.evict()
    if state.current_step <= step:  # else reduce() has advanced it
        state.advance_step()
        state.current_step = max(state.current_step, step + 1)
    record.state_diff = describe_changes(run.progress.read_state(), run.progress.state)
    end = run.replay and run.replay.finish_step(step, run.progress.state)
    if end:
        run.meter.recall(end["meter"])
        run.world.files = end.get("files", run.world.files)
        run.progress.latest = None
    else:
        run.world.go_live()
        files = run.world.save_files() if run.may_have_changed_files else {}
        changes, snapshot = run.progress.take(step + 1)
        fields = {"changes": changes, "meter": snapshot["meter"], **files}
        written = run.journal.write("step_end", fields, flush=True)
        critics = to_data(record.critic_outputs)
        run.journal.add_step(step_row(step, run.decision_data, run.results, critics, written))
    run.step_id += 1
    run.records.append(record)
    if run.replay:
        run.replay.step_id = run.step_id
    if run.saver and run.progress.latest:
        run.saver.save(run.progress.latest, run.run_dir)


def _check_stop(run: Run) -> Stop | None:
    """Whatever a stop criterion asks of the outside belongs to the step that would follow."""
    run.phase, run.journal.step = "check_stop", run.step_id
    run.notify("on_before_check_stop")
    with entered(Scope(run, f"{run.step_id}/check_stop")):
        stop = reason_to_stop(run)
    run.notify("on_after_check_stop", stop_reason=stop and stop.reason)
    return stop
