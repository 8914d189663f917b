"""What the templates share: an agent that does a round each step, and a critic that ends it."""

from __future__ import annotations

import dataclasses
from abc import abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

from qitos.kit.memory.recall import recall
from qitos.recipes._attempts import TEXT_CHARS, Evaluator
from qitos.recipes._prompting import Prompt, sections_of
from qitos.sdk import (
    Action,
    AgentModule,
    ConfigError,
    Critic,
    CriticResult,
    Decision,
    HistoryMessage,
    Model,
    Observation,
    RunContext,
    StateSchema,
    StopReason,
    as_short_text,
    conversation_of,
    current_run,
    message_text,
)

_SPARE_STEPS = 2  # for answers that another critic sends back


@dataclass
class RecipeState(StateSchema):
    """``background`` is what came with the task: its inputs, earlier turns and memories."""

    background: str = ""

    def task_sections(self) -> dict[str, str]:
        return {"Background": self.background, "Task": self.task}


S = TypeVar("S", bound=RecipeState)


class RecipeCritic(Critic, Generic[S]):
    state_type: type[S]
    evaluator: Evaluator | None = None
    _notes: S | None = None  # stands in for the state of an agent that is not the template's

    def snapshot(self) -> dict[str, Any]:
        return {**super().snapshot(), "_notes": self._notes and self._notes.to_dict()}

    def restore(self, snapshot: Mapping[str, Any]) -> None:
        super().restore(snapshot)
        notes = snapshot.get("_notes")
        self._notes = self.state_type.from_dict(notes) if notes else None

    def _notes_on(self, state: Any) -> S:
        if isinstance(state, self.state_type):
            return state
        if self._notes is None or self._notes.task != state.task:  # a next turn starts afresh
            self._notes = self.state_type(task=state.task)
        return self._notes

    def _evaluator(self) -> Evaluator | None:
        """A critic that replaces the agent's own keeps the agent's evaluator."""
        run = current_run()
        own = run.agent._critic if run and isinstance(run.agent, Recipe) else self
        return self.evaluator or own.evaluator

    @staticmethod
    def _finish(state: Any, answer: Any, reason: str, score: float | None = None) -> CriticResult:
        if answer is None:
            state.final_result = None
            return CriticResult("stop", f"{reason} There is no answer.", score)
        state.set_stop(StopReason.FINAL, answer)
        if (run := current_run()) and isinstance(run.agent, Recipe):
            said = as_short_text(answer, TEXT_CHARS)
            run.history.append(HistoryMessage("assistant", run.step_id, said))  # for a next turn
        return CriticResult("continue", reason, score)


C = TypeVar("C", bound=RecipeCritic[Any])


class Recipe(AgentModule[S, Observation, Action], Generic[S, C]):
    def __init__(self, critic: C, system_prompt: str | None, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self._critic, self.system_prompt = critic, system_prompt

    @property
    def critic(self) -> C:
        """The critic that governs: in a run, one that was passed to it replaces the agent's own."""
        run, kind = self._run_in_progress(), type(self._critic)
        return next((c for c in (run.critics if run else ()) if isinstance(c, kind)), self._critic)

    def build_critics(self) -> list[Any]:
        return [self._critic]

    def init_state(self, task: str, **kwargs: Any) -> S:
        max_steps = self._steps_needed() + _SPARE_STEPS
        state: S = self._critic.state_type(task=task, max_steps=max_steps)
        return state

    def build_system_prompt(self, state: S) -> str | None:
        return self.system_prompt

    def decide(self, state: S, observation: Observation) -> Decision[Action]:
        run = self._run_in_progress()
        if run is None:
            raise ConfigError(f'The agent "{self.name}" decides only in a run.')
        if run.step_id == 0:
            self._begin(run, state)
        return self._do_round(run, state)

    def reduce(self, state: S, observation: Observation, decision: Decision[Action]) -> S:
        return state

    @abstractmethod
    def _do_round(self, run: RunContext, state: S) -> Decision[Action]: ...

    @abstractmethod
    def _steps_needed(self) -> int: ...

    def _run_in_progress(self) -> RunContext | None:
        run = current_run()
        return run if run and run.agent is self else None

    def _prompt(self, run: RunContext, state: S) -> str:
        """``prepare``, and the objections of other critics to the last step."""
        outputs = run.records[-1].critic_outputs if run.records else []
        objections = [
            text
            for output in outputs
            if output["action"] == "retry" and output["critic_name"] != type(self.critic).__name__
            for key in ("reason", "instruction_patch", "modified_prompt")
            if (text := output.get(key))
        ]
        return Prompt({**sections_of(self.prepare(state)), "Objections": "\n".join(objections)})

    def _begin(self, run: RunContext, state: S) -> None:
        if "user" in run.observation:
            raise ConfigError(f'The agent "{self.name}" cannot talk with a simulated user.')
        earlier = [message for message in conversation_of(run) if message.step_id < 0]
        if earlier:  # a later turn inherits the state, but is a new problem
            fresh = self.init_state(state.task, **run.state_kwargs)
            common = {field.name for field in dataclasses.fields(StateSchema)}
            vars(state).update({k: v for k, v in vars(fresh).items() if k not in common})
        lines = [f"{message.role}: {message_text(message)}" for message in earlier]
        lines += [f"{k}: {as_short_text(v, TEXT_CHARS)}" for k, v in run.task.details().items()]
        lines.append(run.answer_format)
        if self.memory is not None:
            lines.append(recall(self.memory, state.task, state.task, earlier))
        state.background = "\n".join(filter(None, lines))
        run.history.append(HistoryMessage("user", 0, state.task))


def model_of(run: RunContext) -> Model:
    if run.model is None:
        raise ConfigError(f'The agent "{run.agent.name}" needs a model. Give it an llm.')
    return run.model


def check_fractions(**values: float) -> None:
    for name, value in values.items():
        if not (isinstance(value, int | float) and 0 <= value <= 1):
            raise ConfigError(f"{name} is from 0 to 1, not {value!r}.")
