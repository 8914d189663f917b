"""Hooks watch a run. They cannot steer it, and one that fails does not end it."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from qitos.core.decision import Decision
from qitos.engine.states import EngineResult, StepRecord

if TYPE_CHECKING:
    from qitos.engine.engine import Engine


@dataclass
class HookContext:
    """What a hook is told of the step in progress. ``payload`` is a compaction's data."""

    step_id: int
    phase: str
    state: Any
    observation: Any = None
    decision: Decision[Any] | None = None
    action_results: list[Any] = field(default_factory=list)
    task: str = ""
    run_id: str = ""
    record: StepRecord | None = None
    error: Exception | None = None
    stop_reason: str | None = None
    payload: dict[str, Any] = field(default_factory=dict)


@dataclass
class ToolHookContext(HookContext):
    """What a hook is told of a tool call. ``permission_decision`` is ``allow`` or ``deny``."""

    tool_name: str = ""
    tool_args: dict[str, Any] = field(default_factory=dict)
    tool_result: Any = None
    permission_decision: str | None = None


class EngineHook:
    """Watches a run. Override the methods that you need.

    A resumed run does not call hooks again for its finished steps.
    """

    def on_run_start(self, task: str, state: Any, engine: Engine) -> None: ...
    def on_run_end(self, result: EngineResult[Any], engine: Engine) -> None: ...
    def on_before_step(self, ctx: HookContext, engine: Engine) -> None: ...
    def on_after_step(self, ctx: HookContext, engine: Engine) -> None: ...
    def on_before_decide(self, ctx: HookContext, engine: Engine) -> None: ...
    def on_after_decide(self, ctx: HookContext, engine: Engine) -> None: ...
    def on_before_act(self, ctx: HookContext, engine: Engine) -> None: ...
    def on_after_act(self, ctx: HookContext, engine: Engine) -> None: ...
    def on_before_reduce(self, ctx: HookContext, engine: Engine) -> None: ...
    def on_after_reduce(self, ctx: HookContext, engine: Engine) -> None: ...
    def on_before_critic(self, ctx: HookContext, engine: Engine) -> None: ...
    def on_after_critic(self, ctx: HookContext, engine: Engine) -> None: ...
    def on_before_check_stop(self, ctx: HookContext, engine: Engine) -> None: ...
    def on_after_check_stop(self, ctx: HookContext, engine: Engine) -> None: ...
    def on_before_tool_use(self, ctx: ToolHookContext, engine: Engine) -> None: ...
    def on_after_tool_use(self, ctx: ToolHookContext, engine: Engine) -> None: ...
    def on_before_compact(self, ctx: HookContext, engine: Engine) -> None: ...
    def on_after_compact(self, ctx: HookContext, engine: Engine) -> None: ...
    def on_recover(self, ctx: HookContext, engine: Engine) -> None: ...
    def on_permission_denied(self, ctx: ToolHookContext, engine: Engine) -> None: ...

    def on_event(self, event: dict[str, Any], engine: Engine) -> None:
        """Each event of the journal, as it is written. Treat it as read-only."""

    def on_model_delta(self, text: str, channel: str, engine: Engine) -> None:
        """A piece of a reply: ``content`` or ``reasoning``. Overriding this turns streaming on."""
