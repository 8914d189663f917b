"""An agent that needs no subclassing."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from qitos.sdk import Action, AgentModule, Decision, Observation, StateSchema


class ReActAgent(AgentModule[StateSchema, Observation, Action]):
    """Asks the model at every step until it answers.

    With a memory, it puts before each turn the related records that its history does not hold.

    Args:
        system_prompt: What the agent is for. The tools and the reply format are added to it.
        examples: Few-shot exchanges: chat messages, [user, assistant] pairs, or worked examples
            of the form {task, steps: [{thought, tool, args, result}], answer}.
    """

    name = "react"

    def __init__(
        self, system_prompt: str | None = None, examples: Sequence[Any] | None = None, **kwargs: Any
    ) -> None:
        super().__init__(**kwargs)
        self.system_prompt = system_prompt
        self.examples = list(examples or ())

    def init_state(self, task: str, **kwargs: Any) -> StateSchema:
        return StateSchema(task=task)

    def build_system_prompt(self, state: StateSchema) -> str | None:
        return self.system_prompt

    def prepare(self, state: StateSchema) -> str:
        turn = super().prepare(state)
        if self.memory is None:
            return turn
        from qitos.kit.memory.recall import recall

        recalled = recall(self.memory, state.task, turn, getattr(self.history, "messages", ()))
        return "\n\n".join(filter(None, [recalled, turn]))

    def reduce(
        self, state: StateSchema, observation: Observation, decision: Decision[Action]
    ) -> StateSchema:
        return state
