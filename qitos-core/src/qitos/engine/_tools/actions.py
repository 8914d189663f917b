"""Carries out a decision's actions: approval, timeouts, retries and parallel calls."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Iterator
from typing import Any

from qitos.core._aio import run_coroutine
from qitos.core._snapshot import clone
from qitos.core._time_limit import TimedOut, with_timeout
from qitos.core.action import Action
from qitos.core.data import shorten, to_data
from qitos.core.effects import (
    ActiveRun,
    Effect,
    Scope,
    _stop_if_abandoned,
    entered,
    parallel,
    sleep,
)
from qitos.core.errors import ConfigError, EnvError, ToolError, describe_error
from qitos.core.observation import error_result
from qitos.core.tool_registry import RegisteredTool, ToolRegistry
from qitos.engine._approval import ApprovalRequest, ApprovalRequired, Approver, Permissions
from qitos.engine._drafts import Edits, StateDraft, apply_changes
from qitos.engine._journal.announcer import Announcer
from qitos.engine._journal.gate import Gate, active_scope
from qitos.engine._journal.modes import Mode
from qitos.engine._parts import Position, RunSetup
from qitos.engine._tools.environment import RunEnvironment
from qitos.engine._tools.restoring import with_secrets
from qitos.tracing._trace import action_path

MAX_PARALLEL_CALLS = 16
_MAX_ERROR_CHARS = 4000
_RETRY_SECONDS = 0.1


class ToolRunner:
    """Carries out one run's calls, under its own rules and those of the ``outer`` run."""

    def __init__(
        self,
        run: ActiveRun,
        setup: RunSetup,
        position: Position,
        mode: Mode,
        announcer: Announcer,
        gate: Gate,
        environment: RunEnvironment,
        outer: ToolRunner | None,
    ) -> None:
        self.run, self.position, self.announcer = run, position, announcer
        self.gate, self.environment, self.deps = gate, environment, setup.deps
        rules = (outer.permissions if outer else None, setup.settings.permissions)
        self.permissions: Permissions = Permissions.joined([*filter(None, rules)])
        self.approver: Approver | None = setup.settings.approve or (
            outer.approver if outer else None
        )
        self.lineage: list[tuple[RunSetup, Mode]] = [
            (setup, mode),
            *(outer.lineage if outer else ()),
        ]

    def carry_out(self, actions: list[Action]) -> list[Any]:
        """Each action's result, in order. Neighbours that are ``concurrency_safe`` run at once."""
        calls = [
            ToolCall(self, action, Scope(self.run, action_path(self.position.step_id, index)))
            for index, action in enumerate(actions)
        ]
        for batch in _batches(calls):
            self._make(batch)
        return [call.result for call in calls]

    def carry_out_here(self, action: Action, registry: ToolRegistry | None = None) -> Any:
        """One call that an agent's own code makes, at its present place in the journal."""
        call = ToolCall(self, action, active_scope(), registry)
        self._make([call])
        return call.result

    def _make(self, batch: list[ToolCall]) -> None:
        for call in batch:
            call.admit()
        if len(batch) == 1:
            batch[0].execute()
        else:
            parallel(ToolCall.execute, batch, MAX_PARALLEL_CALLS)
        if any(call.changes for call in batch):
            apply_changes(self.position.state, [call.changes for call in batch])
        for call in batch:
            call.announce_result()


def _batches(calls: list[ToolCall]) -> Iterator[list[ToolCall]]:
    batch: list[ToolCall] = []
    for call in calls:
        if batch and not (call.is_concurrency_safe and batch[-1].is_concurrency_safe):
            yield batch
            batch = []
        batch.append(call)
    yield batch


class ToolCall:
    """One call, from approval to its result. Whatever goes wrong becomes a result for the model."""

    def __init__(
        self, runner: ToolRunner, action: Action, scope: Scope, registry: ToolRegistry | None = None
    ) -> None:
        self._runner, self._action, self._scope, self._registry = runner, action, scope, registry
        self._position, self._environment = runner.position, runner.environment
        self._entry = self._tools.resolve(action.name) if action.name in self._tools else None
        self._args = action.args
        self._refusal: str | None = None
        self.changes = Edits()
        self.result: Any = None

    @property
    def is_concurrency_safe(self) -> bool:
        return self._entry is not None and self._entry.spec.concurrency_safe

    @property
    def _tools(self) -> ToolRegistry:
        return self._registry or self._environment.tools

    def admit(self) -> None:
        runner, action, entry = self._runner, self._action, self._entry
        ruling = runner.permissions.judge(
            self._names(), self._ordered_args(), bool(entry and entry.spec.needs_approval)
        )
        if ruling == "deny":
            self._refusal = "The run's rules do not permit this call."
        elif ruling == "ask":
            with entered(self._scope):
                if not runner.gate.perform(
                    Effect("approval", action.name, self._ask, action.args, True)
                ):
                    self._refusal = "The user declined this call."
        self._notify("on_permission_denied" if self._refusal else "on_before_tool_use")

    def execute(self) -> None:
        action, spec = self._action, self._entry and self._entry.spec
        extras: dict[str, Any] = {}
        is_harmless = bool(self._refusal or (spec and (spec.read_only or spec.idempotent)))

        def perform() -> Any:
            value = self._result_of(self._call)
            extras.update({"edits": self.changes.recorded} if self.changes.recorded else {})
            return value

        effect = Effect("tool", action.name, perform, action.args, is_harmless)
        effect.refusal = "refused" if self._refusal else None if spec else "no such tool"
        if not (spec and spec.read_only):
            self._position.may_have_changed_files = True
        with entered(self._scope):
            if spec and spec.composite:
                timeout = action.timeout_s or spec.timeout_s
                self.result = self._runner.gate.enter(effect, lambda *_: perform(), timeout)
            else:
                outcome = self._runner.gate.settle(effect, extras)
                self.result = clone(outcome["value"])
                self.changes = self.changes or Edits.of_result(outcome)

    def announce_result(self) -> None:
        if not self._refusal:
            self._notify("on_after_tool_use")

    def _names(self) -> Iterator[str]:
        """An alias or a namespace must not get a call past a rule."""
        yield self._action.name
        if entry := self._entry:
            yield from (entry.spec.name, entry.tool.name)
            yield getattr(getattr(entry.tool, "function", None), "__name__", "")

    def _ordered_args(self) -> dict[str, Any]:
        args = self._action.args
        declared = self._entry.spec.parameters.get("properties", {}) if self._entry else {}
        return {name: args[name] for name in declared if name in args} | args

    def _ask(self) -> bool:
        action, approver = self._action, self._runner.approver
        request = ApprovalRequest(action.name, to_data(action.args), self._position.step_id)
        answer: Any = approver(request) if approver else None
        if inspect.iscoroutine(answer):
            answer = run_coroutine(answer)
        if answer is None:
            raise ApprovalRequired(request.describe())
        if isinstance(answer, str):  # "no" would count as true
            raise ConfigError(f"An approver must give True, False or None, not {answer!r}.")
        return bool(answer)

    def _notify(self, hook: str) -> None:
        self._runner.announcer.notify(
            hook,
            tool_name=self._action.name,
            tool_args=self._action.args,
            tool_result=self.result,
            permission_decision="deny" if self._refusal else "allow",
        )

    def _result_of(self, call: Callable[[], Any]) -> Any:
        try:
            return call()
        except (EnvError, KeyboardInterrupt):
            raise
        except (Exception, SystemExit) as error:
            return error_result(shorten(to_data(describe_error(error)), _MAX_ERROR_CHARS))

    def _call(self) -> Any:
        environment, action = self._environment, self._action
        if self._refusal:
            raise ToolError(f"{self._refusal} Do not repeat it.")
        if self._entry is None and environment.takes_any_action:
            return environment.step(action)
        entry = self._tools.resolve(action.name)  # again, since going live replaces stand-ins
        self._tools.check_guards(entry.spec, action.args, self._position.state)
        # Once, since an attempt may change the file.
        self._args = with_secrets(entry, action.args, environment, self._runner.lineage)
        if entry.spec.composite:
            value, self.changes = self._invoke(entry)
            return value
        return self._call_with_retries(entry)

    def _call_with_retries(self, entry: RegisteredTool) -> Any:
        spec, attempt = entry.spec, 0
        while True:
            try:
                value, self.changes = self._invoke_in_time(entry)
                return value
            except Exception as error:
                # A call that timed out may still be running, so a second could double its effect.
                may_linger = isinstance(error, TimedOut) and not (spec.read_only or spec.idempotent)
                if may_linger or attempt >= (self._action.max_retries or spec.max_retries):
                    raise
            sleep(_RETRY_SECONDS * 2**attempt)
            attempt += 1

    def _invoke_in_time(self, entry: RegisteredTool) -> tuple[Any, Edits]:
        limits = (self._action.timeout_s or entry.spec.timeout_s, self._runner.run.seconds_left())
        timeout = min((limit for limit in limits if limit is not None), default=None)
        if timeout is not None and timeout <= 0:
            raise ToolError("The run's time budget is spent, so the call was not made.")
        return with_timeout(lambda: self._invoke(entry), timeout)

    def _invoke(self, entry: RegisteredTool) -> tuple[Any, Edits]:
        at, environment = self._position, self._environment
        draft = StateDraft(at.state) if entry.tool.sees_state else None
        context = {
            "state": draft and draft.state,
            "env": environment.env,
            "ops": environment.ops_for(entry),
            "registry": self._tools,
            "run_id": self._runner.run.run_id,
            "step_id": at.step_id,
            "workspace": environment.workspace,
        }
        deps = self._runner.deps
        context |= {} if deps.value is None else {"deps": deps.value}
        value = deps.bind(entry).tool.invoke(clone(self._args), context)
        _stop_if_abandoned()
        return value, draft.changes() if draft else Edits()
