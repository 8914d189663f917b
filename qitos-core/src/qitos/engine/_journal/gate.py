"""The one gate: every effect is recorded here, or answered from the record."""

from __future__ import annotations

import math
import time
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Protocol

from qitos.core._snapshot import clone
from qitos.core._time_limit import TimedOut, with_timeout
from qitos.core.data import MAX_RESULT_CHARS, dumps, to_data, to_result
from qitos.core.effects import (
    GRACE_SECONDS,
    ActiveRun,
    Effect,
    Leaf,
    Scope,
    _stop_if_abandoned,
    current_scope,
    entered,
)
from qitos.core.errors import Cancelled, EnvError, UnknownOutcomeError
from qitos.core.message import Message
from qitos.core.model import Model, ModelResponse
from qitos.core.observation import error_result
from qitos.engine._drafts import Edits, apply_changes
from qitos.engine._journal.announcer import Announcer
from qitos.engine._journal.failures import rebuild_error, record_error
from qitos.engine._journal.meter import Meter, sum_usage, usage_of_call
from qitos.engine._journal.modes import Mode
from qitos.engine._journal.signals import uninterrupted
from qitos.engine._journal.time_budget import OutOfTime, in_time
from qitos.engine._journal.timed_out import effects_of_children
from qitos.engine._parts import Position
from qitos.tracing._files import Event
from qitos.tracing._trace import RecordedEffect

UNKNOWN_OUTCOME = (
    "The run was interrupted during this call, so its outcome is unknown. It was not repeated. "
    "Check whether it took effect before you call it again."
)

_LIMITS = {
    "tool": MAX_RESULT_CHARS,
    "env": MAX_RESULT_CHARS,
    "setup": 10 * MAX_RESULT_CHARS,
    "model": math.inf,
}
_OTHER_LIMIT = 100 * MAX_RESULT_CHARS
_INHERITED = ("value", "edits", "env_steps", "edited")
_MAY_CHANGE_ENV = ("tool", "env", "setup")


def active_scope() -> Scope:
    scope = current_scope()
    assert scope is not None, "effects are made inside a run"
    return scope


def _as_data(effect: Effect, value: Any, limit: float) -> Any:
    return (to_result if effect.kind == "tool" else to_data)(value, limit)


class World(Protocol):
    """What the gate needs of the run's env."""

    def go_live(self) -> None: ...
    def changes(self, leaf: Leaf, may_have_changed: bool) -> dict[str, Any]: ...
    def keep(self, result: Event) -> None: ...


class Gate:
    def __init__(
        self,
        run: ActiveRun,
        position: Position,
        mode: Mode,
        announcer: Announcer,
        meter: Meter,
        world: World,
    ) -> None:
        self._run, self._position, self._mode, self._journal = run, position, mode, mode.journal
        self._announcer, self._meter, self._world = announcer, meter, world
        self._counted_tools: tuple[Any, int] = None, 0

    def perform(self, effect: Effect) -> Any:
        """The effect's value, as JSON data that the caller may change."""
        if active_scope().leaf is not None:
            _stop_if_abandoned()
            return to_data(effect.perform(), _OTHER_LIMIT)
        return clone(self.settle(effect).get("value"))

    def settle(self, effect: Effect, extras: dict[str, Any] | None = None) -> Event:
        """The effect's result event. ``extras`` are fields that ``perform`` fills in for it."""
        path, recorded = self._begin(effect)
        if recorded is not None and recorded.result is not None:
            result = self._account(effect, recorded.intent["name"], recorded.result)
            if "error" in result:
                raise rebuild_error(result["error"])
            return result
        if recorded is not None and not effect.repeatable:
            return self._give_up(effect, path)
        return self._perform_live(effect, path, {} if extras is None else extras)

    def enter(
        self,
        effect: Effect,
        body: Callable[[str, RecordedEffect | None], Any],
        timeout: float | None = None,
    ) -> Any:
        """Run a composite, which only makes other effects. Every replay enters it again.

        The exception is one that has timed out, since no replay could stop at the same place.
        """
        path, recorded = self._begin(effect, composite=True)
        if recorded is None:
            self._world.go_live()
            self._write_intent(effect, path)
        elif recorded.result and recorded.result.get("timed_out"):
            self._pass_over(path)
            return clone(recorded.result["value"])
        is_open = (recorded is None or recorded.result is None) and self._mode.writes
        try:
            with entered(Scope(self._run, path)):
                value = with_timeout(lambda: body(path, recorded), timeout if is_open else None)
            outcome = {"value": _as_data(effect, value, MAX_RESULT_CHARS)}
        except TimedOut as error:
            self._pass_over(path)
            outcome = {"value": error_result(str(error)), "timed_out": True}
        if is_open:
            _stop_if_abandoned()
            self._journal.write("result", {"path": path, **outcome}, flush=True)
        return clone(outcome["value"])

    def call_model(
        self,
        model: Model,
        generate: Callable[..., ModelResponse],
        messages: Sequence[Mapping[str, Any]],
        options: dict[str, Any],
    ) -> ModelResponse:
        is_wire = set(map(type, messages)) == {Message}
        wire: list[Any] = list(messages if is_wire else map(Message.of, messages))

        def perform() -> dict[str, Any]:
            response = generate(wire, **options)
            self._announcer.end_stream()
            leaf = active_scope().leaf
            assert leaf is not None
            leaf.usage.append(usage_of_call(self._usage(response, wire, options)))
            return {k: v for k, v in vars(response).items() if v and k not in ("raw", "usage")}

        scope = active_scope()
        if scope.leaf is None:
            request = {"messages": wire, **options}
            result = self.settle(Effect("model", model.profile.name, perform, request, True))
            return ModelResponse(**clone(result["value"]), usage=dict(result["usage"]))
        _stop_if_abandoned()
        with entered(Scope(scope.run, scope.path, leaf := Leaf("model"))):  # inside a tool
            value = to_data(perform())
        _stop_if_abandoned()
        scope.leaf.usage += leaf.usage
        self._meter.count_answer(model.profile.name)
        return ModelResponse(**value, usage=leaf.usage[0])

    def _begin(self, effect: Effect, composite: bool = False) -> tuple[str, RecordedEffect | None]:
        _stop_if_abandoned()
        if self._run.is_cancelled():
            raise Cancelled
        if effect.kind in ("effect", "agent"):
            self._position.may_have_changed_files = True
        if effect.kind != "model":
            effect.request = to_data(effect.request)
        path = active_scope().next_path(effect.kind)
        return path, self._mode.answer(path, effect, composite)

    def _perform_live(self, effect: Effect, path: str, extras: dict[str, Any]) -> Event:
        leaf = Leaf(effect.kind)
        if effect.kind != "setup" and (self._position.phase != "init" or effect.kind == "tool"):
            self._world.go_live()
        self._write_intent(effect, path)
        started = time.perf_counter()

        def record(outcome: dict[str, Any]) -> Event:
            _stop_if_abandoned()
            fields = {"path": path, **outcome, "seconds": round(time.perf_counter() - started, 4)}
            fields |= {"usage": sum_usage(leaf.usage)} if leaf.usage else {}
            return self._account(effect, effect.name, self._journal.write("result", fields, True))

        if inherited := self._mode.inherited_result(path, effect):
            leaf.usage += filter(None, [inherited.get("usage")])
            return record({key: inherited[key] for key in _INHERITED if key in inherited})
        try:
            with entered(Scope(self._run, path, leaf)):
                value = self._perform_in_time(effect)
                env = self._world.changes(leaf, effect.kind in _MAY_CHANGE_ENV)
        except Exception as error:
            # A call whose env died under it has no known outcome, so it gets no result.
            if effect.repeatable or not isinstance(error, EnvError):
                record({"error": record_error(error), "repeatable": effect.repeatable})
            raise
        with uninterrupted:
            limit = _LIMITS.get(effect.kind, _OTHER_LIMIT)
            return record({"value": _as_data(effect, value, limit), **extras, **env})

    def _perform_in_time(self, effect: Effect) -> Any:
        left = self._run.seconds_left()
        if left is None or effect.kind in ("tool", "setup"):  # these keep time by themselves
            return effect.perform()
        if effect.kind == "model" and left < -GRACE_SECONDS:  # a step that would never end
            raise OutOfTime("The run's time budget is spent, so the model was not called.")
        try:
            return in_time(effect.perform, left, f'the {effect.kind} call "{effect.name}"')
        except OutOfTime as error:
            if effect.repeatable:
                raise
            raise UnknownOutcomeError(f"{error} Its outcome is unknown.") from None

    def _pass_over(self, path: str) -> None:
        """Take on the spending, the env and the state that the calls under ``path`` have left."""
        for effect in self._mode.skip(path):
            for made in (effect, *effects_of_children(effect, self._journal.run_dir)):
                self._count(made.intent["kind"], made.intent["name"], made.result or {})
            if effect.result:
                self._world.keep(effect.result)
                if edits := Edits.of_result(effect.result):
                    apply_changes(self._position.state, [edits])

    def _give_up(self, effect: Effect, path: str) -> Event:
        self._world.go_live()
        error = UnknownOutcomeError(UNKNOWN_OUTCOME)
        as_value = {"value": {"status": "error", "error": UNKNOWN_OUTCOME, "outcome": "unknown"}}
        outcome = as_value if effect.kind == "tool" else {"error": record_error(error)}
        result = self._journal.write("result", {"path": path, **outcome}, flush=True)
        if "error" in outcome:
            raise error
        return result

    def _write_intent(self, effect: Effect, path: str) -> None:
        _stop_if_abandoned()
        journal, request = self._journal, effect.request
        if effect.kind == "model":
            options = {key: value for key, value in request.items() if key != "messages"}
            request = journal.refer_to_request(request["messages"], options)
        intent = {"path": path, "kind": effect.kind, "name": effect.name, "request": request}
        intent |= {"verdict": effect.refusal} if effect.refusal else {}
        journal.write("intent", intent, flush=True)

    def _account(self, effect: Effect, name: str, result: Event) -> Event:
        """What follows from a result, the same whether it is live or replayed."""
        self._count(effect.kind, name, result)
        self._world.keep(result)
        return result

    def _count(self, kind: str, name: str, result: Event) -> None:
        if "usage" in result:
            self._meter.add(result["usage"], self._position.is_users_turn)
        if kind == "model" and "value" in result:
            self._meter.count_answer(name)

    def _count_tools(self, tools: Any) -> int:
        if tools != self._counted_tools[0]:
            data = to_data(tools)
            self._counted_tools = data, self._run.counter.count(dumps(data))
        return self._counted_tools[1]

    def _usage(
        self, response: ModelResponse, messages: list[Message], options: dict[str, Any]
    ) -> Mapping[str, Any]:
        reported = response.usage or {}
        if any(reported.get(f"{part}_tokens") for part in ("prompt", "completion", "total")):
            return reported
        counter = self._run.counter
        tools = self._count_tools(options["tools"]) if "tools" in options else 0
        calls = dumps(to_data(response.tool_calls)) if response.tool_calls else ""
        return {
            **reported,
            "prompt_tokens": counter.count_messages(messages) + tools,
            "completion_tokens": counter.count((response.text or "") + calls),
            "estimated": True,
        }
