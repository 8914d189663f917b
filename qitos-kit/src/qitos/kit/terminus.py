"""An agent whose only tool is a terminal."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from qitos.kit.react import ReActAgent
from qitos.kit.tool.terminal import SendTerminalKeys
from qitos.sdk import (
    Action,
    Decision,
    Observation,
    StateSchema,
    StopReason,
    ToolRegistry,
    as_text,
    is_error,
    shorten,
)

_PROMPT = "You solve the task by typing into a Linux terminal and reading what it prints."
_CONFIRM = (
    "You called the task complete before these commands had run. If their output bears that out, "
    "say so again with no commands."
)
_TOOL = "send_terminal_keys"
_MAX_TURN_CHARS = 10_000


@dataclass
class TerminusState(StateSchema):
    next_turn: str | None = None
    is_waiting: bool = False


class TerminusAgent(ReActAgent):
    """An agent that works by typing into a terminal.

    Speaks ``terminus_json_v1``, or ``terminus_xml_v1`` if that is the protocol or parser given.

    Args:
        system_prompt: What the agent is for. The reply format is added to it.
        examples: Few-shot exchanges, as for ``ReActAgent``.
    """

    name = "terminus"

    def __init__(
        self, system_prompt: str | None = None, examples: Sequence[Any] | None = None, **kwargs: Any
    ) -> None:
        if not (kwargs.get("model_protocol") or kwargs.get("model_parser")):
            kwargs["model_parser"] = "terminus-json"  # a parser, so that a run's own replaces it
        super().__init__(system_prompt or _PROMPT, examples, **kwargs)
        if _TOOL not in self.tool_registry:
            self.tool_registry = ToolRegistry().include(self.tool_registry)
            self.tool_registry.register(SendTerminalKeys())

    def init_state(self, task: str, **kwargs: Any) -> TerminusState:
        return TerminusState(task=task)

    def prepare(self, state: StateSchema) -> str:
        assert isinstance(state, TerminusState)
        if state.is_waiting:  # a reply with no commands wants to see what has happened since
            return _show([self.tool_registry.call(_TOOL)], None)
        return super().prepare(state) if state.next_turn is None else state.next_turn

    def reduce(
        self, state: StateSchema, observation: Observation, decision: Decision[Action]
    ) -> StateSchema:
        assert isinstance(state, TerminusState)
        state.is_waiting = decision.mode == "wait" and not decision.meta.get("parser_error")
        was_asked_to_confirm = (state.next_turn or "").endswith(_CONFIRM)
        state.next_turn = None
        if decision.mode == "act" and decision.meta.get("task_complete") and was_asked_to_confirm:
            state.set_stop(StopReason.FINAL, decision.rationale or decision.meta.get("plan", ""))
        if decision.mode == "act":
            turn = _show(observation["action_results"], observation["env"].get("terminal"))
            state.next_turn = (
                f"{turn}\n\n{_CONFIRM}" if decision.meta.get("task_complete") else turn
            )
        return state


def _show(results: list[Any], screen: str | None) -> str:
    """Plain text, since a terminal's output reads badly inside JSON."""
    if text := "\n".join(filter(None, map(_text_of, results))):
        return f"New terminal output:\n{shorten(text, _MAX_TURN_CHARS)}"
    return "No new terminal output." + (f" The screen shows:\n{screen}" if screen else "")


def _text_of(result: Any) -> str:
    if is_error(result):
        return f"[Error: {result['error']}]"
    if not (isinstance(result, dict) and "content" in result):
        return as_text(result)
    failure = f"\n[exit status {result['returncode']}]" if result.get("returncode") else ""
    return f"{result['content']}{failure}"
