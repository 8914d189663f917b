"""The loop: prepare, decide, act, reduce, critics, the user, check stop."""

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
from qitos.engine._journal.budget import apply_limits
from qitos.engine._loop.answers import check_answer
from qitos.engine._loop.critics import review
from qitos.engine._loop.stopping import Stop, reason_to_stop
from qitos.engine._loop.talk import awaits_opening, awaits_reply, hear_reply, open_talk
from qitos.engine._run.run import Run
from qitos.engine._state_changes import describe_changes
from qitos.engine._subagents.handoff import hand_off, wants_handoff
from qitos.engine.search import search_branch
from qitos.engine.states import StepRecord
from qitos.tracing._trace import step_row


def run_steps(run: Run) -> Stop:
    at = run.position
    _take_resumes(run)
    stop = _check_stop(run) if at.step_id else None
    while stop is None:
        record = _begin_step(run)
        if awaits_opening(run):
            _phase(run, "opening", open_talk)
        _phase(run, "decide", _decide, may_retry=True)
        if record.actions:
            _phase(run, "act", _act)
        if wants_handoff(run, record):
            _phase(run, "handoff", hand_off)
        _phase(run, "reduce", _reduce)
        if run.critics:
            _phase(run, "critic", review, may_retry=True)
        check_answer(run, record)
        if awaits_reply(run):
            _phase(run, "user", hear_reply)
        _end_step(run, record)
        _take_resumes(run)
        stop = _check_stop(run)
        run.announcer.notify("on_after_step", stop_reason=stop and stop.reason)
    if at.state.final_result is None:
        at.state.final_result = run.agent.best_so_far(at.state)
    return stop


def _phase(
    run: Run, name: str, body: Callable[[Run, StepRecord], None], may_retry: bool = False
) -> None:
    at, validation = run.position, run.setup.settings.validation_gate
    assert at.record is not None
    at.phase = name
    validation.before_phase(at.state, name)
    run.announcer.notify(f"on_before_{name}")
    with entered(Scope(run, f"{at.step_id}/{name}")):
        for attempt in itertools.count():
            try:
                body(run, at.record)
                break
            except Exception as error:
                if not (may_retry and _recover(run, error, attempt)):
                    raise
    validation.after_phase(at.state, name)
    run.announcer.notify(f"on_after_{name}")


def _recover(run: Run, error: Exception, attempt: int) -> bool:
    at, settings = run.position, run.setup.settings
    delay = settings.recovery_policy.delay(at.phase, error, attempt)
    if delay is None:
        return False
    run.emit("recover", {"phase": at.phase, "error": describe_error(error), "attempt": attempt})
    if settings.recovery_handler:
        settings.recovery_handler(at.state, at.phase, error)
    run.announcer.notify("on_recover", error=error)
    if run.environment.is_live:
        sleep(min(delay, max(run.seconds_left() or delay, 0)))
    return True


def _take_resumes(run: Run) -> None:
    """Apply what each resume changed, at the step where it took effect."""
    at = run.position
    for resume in run.mode.resumes:
        if resume["at"] == at.step_id:
            apply_limits(run.meter.budget, at.state, resume["limits"])
            at.carried.notes += filter(None, [resume["notice"]])
            at.carried.unreadable_replies = at.carried.wrong_answers = 0
            run.meter.parent_exhausted = None


def _begin_step(run: Run) -> StepRecord:
    if run.is_cancelled():
        raise Cancelled
    at = run.position
    run.journal.step = at.step_id
    at.phase, at.record = "step", StepRecord(at.step_id)
    at.has_answered, at.critic_action, at.may_have_changed_files = False, None, False
    run.announcer.notify("on_before_step")
    return at.record


def _decide(run: Run, record: StepRecord) -> None:
    at = run.position
    decision = run.agent.decide(at.state, at.observation)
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
    at.decision_data = to_data(
        {
            "mode": decision.mode,
            "actions": [action.to_dict() for action in record.actions],
            "final_answer": decision.final_answer,
            "rationale": decision.rationale,
            "meta": decision.meta,
        }
    )
    run.announcer.record("decision", at.decision_data)
    if not record.actions:
        at.results = []
        run.conversation.add_results([])


def _choose_branch(run: Run, branch: Decision[Any]) -> Decision[Any]:
    at, search = run.position, run.components.search
    chosen: Decision[Any] | None
    if search is None:
        branch.validate()
        chosen = run.components.selector.select(branch.candidates, at.state, at.observation)
        if not isinstance(chosen, Decision):
            raise ConfigError(f"A branch selector must return a Decision, not {chosen!r}.")
    elif (chosen := search_branch(search, at.state, at.observation, branch)) is None:
        at.state = search.backtrack(at.state) or at.state
    return chosen or Decision.wait("The search is at a dead end.", {"backtrack": True})


def _act(run: Run, record: StepRecord) -> None:
    results = run.position.results = run.tool_runner.carry_out(record.actions)
    record.action_results = clone(results)
    run.conversation.add_results(results)
    run.environment.observe()


def _reduce(run: Run, record: StepRecord) -> None:
    at, decision = run.position, record.decision
    assert decision is not None
    if decision.mode == "final":
        at.has_answered, at.state.final_result = True, decision.final_answer
    record.observation = {**at.observation, "action_results": record.action_results}
    record.observation["env"] = clone(at.observed)
    reduced = run.agent.reduce(at.state, record.observation, decision)
    at.state = at.state if reduced is None else reduced


def _end_step(run: Run, record: StepRecord) -> None:
    """Record the step, or check it against its record."""
    at, snapshots = run.position, run.snapshots
    step, state = at.step_id, at.state
    with entered(Scope(run, f"{step}/end")):
        run.memory.remember_step()
        run.history.evict()
    if state.current_step <= step:  # else reduce() has advanced it
        state.advance_step()
        state.current_step = max(state.current_step, step + 1)
    record.state_diff = describe_changes(snapshots.read_state(), snapshots.state)
    if end := run.mode.finish_step(step, snapshots.state):
        run.meter.recall(end["meter"])
        run.environment.files = end.get("files", run.environment.files)
        snapshots.latest = None
    else:
        _write_step(run, record)
    at.step_id += 1
    at.records.append(record)
    if run.saver and snapshots.latest:
        run.saver.save(snapshots.latest, run.journal.run_dir)


def _write_step(run: Run, record: StepRecord) -> None:
    at, journal = run.position, run.journal
    run.environment.go_live()
    files = run.environment.save_files() if at.may_have_changed_files else {}
    changes, snapshot = run.snapshots.take(at.step_id + 1)
    fields = {"changes": changes, "meter": snapshot["meter"], **files}
    written, critics = journal.write("step_end", fields, flush=True), to_data(record.critic_outputs)
    journal.add_step(step_row(at.step_id, at.decision_data, at.results, critics, written))


def _check_stop(run: Run) -> Stop | None:
    """Whatever a stop criterion asks of the outside belongs to the step that would follow."""
    at = run.position
    at.phase, run.journal.step = "check_stop", at.step_id
    run.announcer.notify("on_before_check_stop")
    with entered(Scope(run, f"{at.step_id}/check_stop")):
        stop = reason_to_stop(run)
    run.announcer.notify("on_after_check_stop", stop_reason=stop and stop.reason)
    return stop
