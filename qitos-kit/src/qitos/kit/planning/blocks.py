"""Parts for a ``decide`` that makes its own model call, apart from the run's history."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from qitos.kit.prompts import REACT_SYSTEM_PROMPT, render_prompt
from qitos.sdk import Decision, ToolRegistry, as_text, create, read_reply, split_images, to_data


def _task_and_results(state: Any, observation: Any) -> str:
    results = split_images(to_data((observation or {}).get("action_results") or []), [])
    return "\n\n".join([state.task, *(f"Observation: {as_text(result)}" for result in results)])


@dataclass
class ToolAwareMessageBuilder:
    """Builds a system message that lists the tools, and a user message.

    Args:
        system_template: Its {tool_schema} becomes the tools' descriptions.
        user_builder: Gives the user message for a state and an observation.
        extra_values_builder: Gives values for the template's other fields, from the same two.
    """

    system_template: str = REACT_SYSTEM_PROMPT
    user_builder: Callable[[Any, Any], str] = _task_and_results
    extra_values_builder: Callable[[Any, Any], Mapping[str, Any]] | None = None

    def build(
        self, state: Any, observation: Any, tool_registry: ToolRegistry | None = None
    ) -> list[dict[str, Any]]:
        values = {"tool_schema": tool_registry.get_tool_descriptions() if tool_registry else ""}
        if self.extra_values_builder:
            values |= self.extra_values_builder(state, observation)
        return [
            {"role": "system", "content": render_prompt(self.system_template, values)},
            {"role": "user", "content": self.user_builder(state, observation)},
        ]


class LLMDecisionBlock:
    """Builds messages, asks the model and parses its reply. ``llm`` and ``parser`` may be specs."""

    def __init__(
        self,
        llm: Any,
        parser: Any = "react",
        message_builder: ToolAwareMessageBuilder | None = None,
    ) -> None:
        self.llm = create("model", llm)
        self.parser = create("parser", parser)
        self.message_builder = message_builder or ToolAwareMessageBuilder()

    def decide(
        self, state: Any, observation: Any, tool_registry: ToolRegistry | None = None
    ) -> Decision[Any]:
        response = self.llm.generate(self.message_builder.build(state, observation, tool_registry))
        return read_reply(response, self.parser, tool_registry.specs if tool_registry else ())
