"""Tells a run's hooks and its journal what is happening."""

from __future__ import annotations

import logging
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from qitos.core.data import to_data
from qitos.core.effects import current_scope, entered
from qitos.core.errors import ConfigError, describe_error
from qitos.core.secrets import redact, redact_stream
from qitos.engine._journal.modes import Mode
from qitos.engine._parts import Position
from qitos.engine.hooks import EngineHook, HookContext, ToolHookContext

log = logging.getLogger("qitos")

_METHODS = [name for name in vars(EngineHook) if name.startswith("on_")]
_RESERVED_EVENTS = (
    *("run_start", "run_resume", "run_end", "snapshot", "step_end"),
    *("message", "options", "intent", "result"),
)


class Announcer:
    """A hook's method that fails is reported once. ``engine`` is what hooks are handed."""

    def __init__(self, hooks: Iterable[Any], engine: Any, position: Position, mode: Mode) -> None:
        self._engine, self._position, self._mode = engine, position, mode
        self._reported: set[tuple[int, str]] = set()
        self._is_compacting = False
        self._listeners: dict[str, list[tuple[Any, Callable[..., None]]]] = {}
        for hook in hooks:
            for name in _METHODS:
                method = getattr(hook, name, None)
                if method and getattr(method, "__func__", None) is not vars(EngineHook)[name]:
                    self._listeners.setdefault(name, []).append((hook, method))
        if "on_event" in self._listeners:
            mode.journal.listeners.append(lambda event: self.call("on_event", event))

    def call(self, name: str, *arguments: Any) -> None:
        for hook, method in self._listeners.get(name, ()):
            try:
                with entered(None):  # what a hook does is no part of the run, nor of its replay
                    method(*arguments, self._engine)
            except Exception as error:
                if (id(hook), name) not in self._reported:
                    self._reported.add((id(hook), name))
                    problem = redact(describe_error(error))
                    log.warning("The hook %s.%s failed: %s", type(hook).__name__, name, problem)

    def notify(self, name: str, **fields: Any) -> None:
        """Call a hook that takes the step's context."""
        at, record = self._position, self._position.record
        if name not in self._listeners or not record or self._mode.has_told_hooks(record.step_id):
            return
        context = (ToolHookContext if "tool_name" in fields else HookContext)(
            step_id=record.step_id,
            phase=at.phase,
            state=at.state,
            observation=at.observation,
            decision=record.decision,
            action_results=record.action_results,
            task=at.objective,
            run_id=self._mode.journal.run_id,
            record=record,
            **fields,
        )
        self.call(name, context)

    def emit(self, event_type: str, data: Mapping[str, Any]) -> None:
        if event_type in _RESERVED_EVENTS:
            raise ConfigError(f'"{event_type}" is one of the journal\'s own event types.')
        if event_type.startswith("compaction"):
            self._notify_compaction(event_type, dict(data))
        if self._mode.keeps_events:
            plain = to_data(data)
            if event_type == "warning":
                log.warning("%s", plain.get("message"))
            self._mode.add_event(event_type, plain)

    def record(self, event_type: str, data: dict[str, Any]) -> None:
        """``emit`` for one of the engine's own events, whose data has come from ``to_data``."""
        if self._mode.keeps_events:
            self._mode.add_event(event_type, data)

    def warn(self, message: str) -> None:
        self.emit("warning", {"message": message})

    @property
    def wants_stream(self) -> bool:
        return "on_model_delta" in self._listeners and not self._position.is_users_turn

    def stream(self, text: str, channel: str) -> None:
        if self._position.is_users_turn:  # hooks take all that streams for the agent's words
            return
        waiting = _unstreamed()
        shown, waiting[channel] = redact_stream(waiting.get(channel, "") + text)
        if shown:
            self.call("on_model_delta", shown, channel)

    def end_stream(self) -> None:
        for channel, rest in _unstreamed().items():
            if rest:
                self.call("on_model_delta", rest, channel)

    def _notify_compaction(self, event_type: str, data: dict[str, Any]) -> None:
        if event_type in ("compaction_start", "compaction") and not self._is_compacting:
            self.notify("on_before_compact", payload=data)
        self._is_compacting = event_type == "compaction_start"
        if event_type == "compaction":
            self.notify("on_after_compact", payload=data)


def _unstreamed() -> dict[str, str]:
    scope = current_scope()
    return scope.leaf.unstreamed if scope and scope.leaf else {}
