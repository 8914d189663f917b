"""An agent that needs no subclassing."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from qitos.agent.module import AgentModule
from qitos.core.action import Action
from qitos.core.data import as_text, shorten, to_data
from qitos.core.decision import Decision
from qitos.core.observation import Observation
from qitos.core.state import StateSchema

_RECALLED = 5
_RECALLED_CHARS = 500


class ReActAgent(AgentModule[StateSchema, Observation, Action]):
    """Asks the model at every step until it answers.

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
        if self.memory is None or state.current_step > 0:
            return turn
        records = self.memory.retrieve({"text": state.task, "max_items": _RECALLED}, state)
        recalled = [
            f"- {r.role}: {shorten(as_text(to_data(r.content)), _RECALLED_CHARS)}" for r in records
        ]
        return "\n".join(["From your memory:", *recalled, "", turn]) if recalled else turn

    def reduce(
        self, state: StateSchema, observation: Observation, decision: Decision[Action]
    ) -> StateSchema:
        return state
