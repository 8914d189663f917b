"""Answers a run's effects from its record, and notices where the two part."""

from __future__ import annotations

import threading
from collections.abc import Callable
from typing import Any, NoReturn

from qitos.core.data import to_data
from qitos.core.effects import Effect
from qitos.core.errors import RunHalt
from qitos.core.state import StopReason
from qitos.engine._journal.divergence import (
    Diverged,
    Divergence,
    compare_requests,
    describe_call,
    show_difference,
)
from qitos.engine._journal.upgrade import Upgrade, is_same_name, is_same_question, is_same_value
from qitos.tracing._delta import changes_under, patch
from qitos.tracing._files import Event
from qitos.tracing._items import unpack
from qitos.tracing._trace import INIT_SCOPE, RecordedEffect, Trace, are_parallel

_CUT_OFF = (None, StopReason.CANCELLED_IMMEDIATE, StopReason.APPROVAL_REQUIRED)


class EndOfRecord(RunHalt):
    """A rerun has come to the point at which the recorded run was cut off."""


class Replay:
    """``resuming`` lets the run go on live where the record ends."""

    def __init__(
        self, trace: Trace, from_step: int, resuming: bool, parent: Replay | None = None
    ) -> None:
        self.trace = trace
        self.resuming = resuming
        self.upgrade: Upgrade = Upgrade(trace, resuming, parent.upgrade if parent else None)
        self.resumes = list(trace.resumes)
        self.recorded_stop = trace.end["stop_reason"] if trace.end else None
        self.step_id = from_step
        self._state = trace.snapshot_at(from_step)["progress"]["state"]
        self._lock = threading.Lock()
        self._waiting: dict[int | None, dict[str, RecordedEffect]] = {}
        for path, effect in trace.effects.items():
            step = effect.intent["step"]
            is_own = effect.intent["seq"] > trace.origin["seq"] or _phase(path) == INIT_SCOPE
            if is_own and (step is None or step >= from_step):
                self._waiting.setdefault(step, {})[path] = effect
        self.dropped = self._drop_last_failures() if resuming else []
        self._recorded = {step: dict(effects) for step, effects in self._waiting.items()}
        last_begun = max(
            (s for s, left in self._waiting.items() if left and s is not None), default=-1
        )
        self.first_untouched_step = max(trace.step_count, last_begun + 1)

    def is_finished(self, step: int | None) -> bool:
        """Whether the record has all of ``step``. None is the setup before the first step."""
        if step is None:
            return self.first_untouched_step > self.trace.first_step
        return step < self.trace.step_count

    def answer(self, step: int | None, path: str, effect: Effect) -> RecordedEffect | None:
        """The record of the effect at ``path``, or None if a resumed run must now go live."""
        with self._lock:
            waiting = self._waiting.get(step, {})
            recorded = waiting.pop(path, None)
            skipped = [p for p in waiting if _phase(p) != _phase(path)]
        now = describe_call(effect.kind, effect.name, effect.request)
        if recorded is not None:
            self._compare(recorded.intent, effect, now)
        elif skipped or self.is_finished(step):
            expected = self._describe(waiting[min(waiting)].intent) if waiting else "no more calls"
            self.diverge("calls", f"recorded: {expected}\nnow:      {now}")
        elif not self.resuming:
            self.run_past_end(f"now:      {now}")
        return recorded

    def skip(self, step: int | None, path: str) -> list[RecordedEffect]:
        """Take what is recorded inside the composite at ``path``, in the order that it ended."""
        with self._lock:
            waiting = self._waiting.get(step, {})
            inside = [waiting.pop(p) for p in list(waiting) if p.startswith(f"{path}/")]
        return sorted(inside, key=lambda effect: effect.last_seq)

    def go_to(self, step: int) -> None:
        """Stand at the start of ``step`` again, or skip to it."""
        self._waiting.pop(self.step_id, None)
        self._waiting[step] = dict(self._recorded.get(step, {}))
        self.step_id, self._state = step, self.trace.snapshot_at(step)["progress"]["state"]

    def check_model(self, model: Any) -> None:
        """A transport's own system prompt is in each request, though the gate never sees it."""
        recorded = self.trace.start["settings"]["model_system_prompt"]
        now = to_data(getattr(model, "system_prompt", recorded))
        if now != recorded and not self._passes_over("prompt", is_same_value, recorded, now):
            self.diverge("prompt", show_difference(recorded, now))

    def finish_step(self, step: int, state: dict[str, Any]) -> Event | None:
        """Check a step's outcome. Returns its recorded end, or None if it has none yet."""
        self._check_all_made(None)
        self._check_all_made(step)
        end = self.trace.steps[step].end if self.is_finished(step) else None
        if end is None:
            if not self.resuming:
                self.run_past_end(f"now:      step {step} finishes")
            return None
        patch(self._state, unpack(changes_under("state", end["changes"])))
        if self._state != state and not self._passes_over("state"):
            differing = [
                f for f in {**self._state, **state} if self._state.get(f, ...) != state.get(f, ...)
            ]
            old, new = ({f: s[f] for f in differing if f in s} for s in (self._state, state))
            self.diverge(
                "answer" if "final_result" in differing else "state", show_difference(old, new)
            )
        return end

    def finish_run(self, stop_reason: str, final_result: Any, error: str | None) -> None:
        """Check how a run ended. A resumed one may end otherwise, once all its record is used."""
        now = {"stop_reason": stop_reason, "final_result": to_data(final_result), "error": error}
        fails_anew = error and any(self._waiting.values()) and now != self._recorded_end(now)
        if self.step_id < self.trace.step_count or fails_anew:
            why = error or stop_reason
            self.diverge("stop", f"recorded: the run goes on\nnow:      it stops, {why}")
        for step in self._waiting:
            self._check_all_made(step)
        if (
            not self.resuming
            and self.recorded_stop not in _CUT_OFF
            and now != self._recorded_end(now)
        ):
            kind = "answer" if stop_reason == self.recorded_stop and not error else "stop"
            self.step_id = max(min(self.step_id, self.trace.step_count - 1), 0)
            if not (stop_reason == self.recorded_stop and self._passes_over(kind)):
                self.diverge(kind, show_difference(self._recorded_end(now), now))

    def run_past_end(self, now: str) -> NoReturn:
        if self.recorded_stop in _CUT_OFF:
            raise EndOfRecord
        self.diverge("stop", f"recorded: the run stops, {self.recorded_stop}\n{now}")

    def diverge(self, kind: str, diff: str) -> NoReturn:
        if cause := self.upgrade.explain(self.step_id):
            diff = f"{diff}\n{cause}"
        raise Diverged(Divergence(self.step_id, kind, diff))

    def _passes_over(
        self, kind: str, is_same: Callable[..., bool] = lambda: True, *both: Any
    ) -> bool:
        """Whether a resume puts this difference down to an upgrade, and goes on."""
        if passes := self.upgrade.follows(self.step_id) and is_same(*both):
            self.upgrade.pass_over(self.step_id, kind)
        return passes

    def _recorded_end(self, like: dict[str, Any]) -> dict[str, Any]:
        return {key: (self.trace.end or {}).get(key) for key in like}

    def _compare(self, intent: Event, effect: Effect, now: str) -> None:
        recorded, request = self.trace.request(intent), effect.request
        if effect.kind == "model":  # its name is left out, since a rerun needs no real model
            differs = recorded != request and recorded != (request := to_data(request))
            if differs and not self._passes_over("prompt", is_same_question, recorded, request):
                self.diverge(*compare_requests(recorded, request))
            return
        names, refusals = (intent["name"], effect.name), (intent.get("verdict"), effect.refusal)
        if names[0] != names[1] and not self._passes_over("calls", is_same_name, *names):
            self.diverge("calls", f"recorded: {self._describe(intent)}\nnow:      {now}")
        # A tool may have been renamed under the call, but a refusal is the user's own rule.
        if refusals[0] != refusals[1] and ("refused" in refusals or not self._passes_over("calls")):
            was, is_now = (refusal or "made" for refusal in refusals)
            self.diverge("calls", f"{now}\nrecorded: {was}\nnow:      {is_now}")
        if recorded != request and not self._passes_over(
            "arguments", is_same_value, recorded, request
        ):
            self.diverge("arguments", f"{effect.name}\n{show_difference(recorded, request)}")

    def _check_all_made(self, step: int | None) -> None:
        for effect in self._waiting.get(step, {}).values():
            self.diverge(
                "calls", f"recorded: {self._describe(effect.intent)}\nnow:      no such call"
            )

    def _describe(self, intent: Event) -> str:
        place = _phase(intent["path"]).partition("/")[2]
        call = describe_call(intent["kind"], intent["name"], intent.get("request"))
        return f"{call} (in {place})" if place else call

    def _drop_last_failures(self) -> list[str]:
        """Forget the failures that ended the run, such as an outage, to try them again.

        A failure stays if the run went on from it, as after an overflow or a lost proposer.
        """
        unfinished = [
            (path, waiting)
            for step, waiting in self._waiting.items()
            if step is None or step >= self.trace.step_count
            for path in waiting
            if _phase(path) != INIT_SCOPE
        ]
        dropped: list[str] = []
        later: list[str] = []
        for path, waiting in sorted(unfinished, key=lambda pair: -pair[1][pair[0]].last_seq):
            effect = waiting[path]
            if not (_has_failed(effect) and all(are_parallel(path, other) for other in later)):
                later.append(path)
            elif effect.intent["kind"] == "agent":  # it is resumed in turn, not started anew
                waiting[path] = RecordedEffect(effect.intent)
                dropped.append(path)
            else:
                del waiting[path]
                dropped.append(path)
        return dropped


def _has_failed(effect: RecordedEffect) -> bool:
    kind, result = effect.intent["kind"], effect.result
    if result is None:
        return kind in ("model", "env", "setup", "approval")
    if kind == "agent":
        return bool(result["value"]["stop_reason"] == StopReason.UNRECOVERABLE_ERROR)
    return "error" in result and bool(result.get("repeatable"))


def _phase(path: str) -> str:
    """``3/act`` for ``3/act.1/tool.0``."""
    step, _, rest = path.partition("/")
    return f"{step}/{rest.partition('/')[0].partition('.')[0]}" if step.isdigit() else step
