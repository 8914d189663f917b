"""What an edited fork puts in place of one recorded result."""

from __future__ import annotations

from abc import ABC, abstractmethod
from typing import Any

from qitos.core._written_reply import as_response
from qitos.core.data import MAX_RESULT_CHARS, to_data, to_result
from qitos.core.effects import Effect
from qitos.core.errors import ConfigError
from qitos.tracing._files import Event
from qitos.tracing._trace import Trace, action_path

_NO_USAGE = {"calls": 0, "total_tokens": 0}


class Edit(ABC):
    """Replaces the result at ``path``. What ``step`` did before that is taken from the record.

    Attributes:
        world_step: The step at whose start the fork finds the env and the files.
        description: What the manifest says of the edit.
    """

    path: str
    world_step: int
    description: dict[str, Any]

    def __init__(self, trace: Trace, step: int) -> None:
        self._trace, self.step = trace, step
        self.is_made = False

    def result_for(self, path: str, effect: Effect) -> Event | None:
        recorded = self._trace.effects.get(path)
        if path == self.path:
            self._check(path, effect)
            self.is_made = True
            return {**self._replace(recorded.result if recorded else None), "edited": True}
        if recorded and recorded.result and "value" in recorded.result and self._keeps(path):
            self._check(path, effect)
            return recorded.result
        return None

    def _check(self, path: str, effect: Effect) -> None:
        if effect.kind != "model":
            intent = self._trace.effects[path].intent
            if (intent["name"], intent["request"]) != (effect.name, to_data(effect.request)):
                raise self.refusal()

    def refusal(self) -> ConfigError:
        return ConfigError(
            f"The edit cannot be made, since step {self.step} now goes another way than it did. "
            "Fork with the run's own settings."
        )

    @abstractmethod
    def _keeps(self, path: str) -> bool: ...

    @abstractmethod
    def _replace(self, recorded: Event | None) -> Event: ...


class ReplyEdit(Edit):
    """The model says something else. Calls before its last one, such as a summary, are kept."""

    def __init__(self, trace: Trace, step: int, reply: Any) -> None:
        super().__init__(trace, step)
        calls = [path for path in trace.effects if path.startswith(f"{step}/decide/model.")]
        if not calls and step < trace.step_count:
            raise ConfigError(f"Step {step} did not ask the model, so it has no reply to replace.")
        response = as_response(reply)
        self._value = to_data({"text": response.text, "tool_calls": response.tool_calls})
        self.path, self.world_step = calls[-1] if calls else f"{step}/decide/model.0", step
        self.description = {"reply": self._value}

    def _keeps(self, path: str) -> bool:
        return not self.is_made and path.startswith(f"{self.step}/decide/")

    def _replace(self, recorded: Event | None) -> Event:
        return {"value": self._value, "usage": _NO_USAGE}


class ResultEdit(Edit):
    """The step acts as it did, and no tool runs again. The agent is told another result."""

    def __init__(self, trace: Trace, step: int, call: int, result: Any) -> None:
        super().__init__(trace, step)
        if step >= trace.step_count:
            raise ConfigError(f"Step {step} did not finish, so it has no result to replace.")
        if not 0 <= call < (calls := len(trace.action_results(step))):
            raise ConfigError(f"Step {step} made {calls} tool calls, so it has no call {call}.")
        inside = (e.intent for path, e in trace.effects.items() if path.startswith(f"{step}/"))
        if any(i["kind"] == "agent" or "/tool.0/" in i["path"] for i in inside):
            raise ConfigError(
                f"Step {step} ran an agent or a composite tool, which would run again. "
                "Replace its reply, or fork at the next step."
            )
        self._value = to_result(result, MAX_RESULT_CHARS)
        self.path, self.world_step = f"{action_path(step, call)}/tool.0", step + 1
        self.description = {"call": call, "tool_result": self._value}

    def _keeps(self, path: str) -> bool:
        return path.startswith((f"{self.step}/decide/", f"{self.step}/act"))

    def _replace(self, recorded: Event | None) -> Event:
        return {**(recorded or {}), "value": self._value}
