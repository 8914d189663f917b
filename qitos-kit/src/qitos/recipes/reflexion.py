"""Reflexion (Shinn et al., 2023): whole trials, and reflections carried from each to the next."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

from qitos.recipes._attempts import (
    TEXT_CHARS,
    UNJUDGED,
    Attempt,
    Evaluator,
    as_trial,
    attempt,
    judge_outcome,
)
from qitos.recipes._base import Recipe, RecipeCritic, RecipeState, check_fractions, model_of
from qitos.recipes._prompting import Prompt, ask, numbered
from qitos.sdk import (
    Action,
    CriticResult,
    Decision,
    RunContext,
    SavePoint,
    as_short_text,
    check_counts,
    current_run,
    explorer,
    shorten,
)

_REFLECT = (
    "You tried a task and failed. Reflect in a few sentences: say why the attempt failed, and "
    "what to do differently next time. Do not solve the task now."
)
_REFLECTION_CHARS = 2000


@dataclass
class ReflexionState(RecipeState):
    """The state of a ``ReflexionAgent``.

    ``scores`` has one for each trial, None if the judge gave none. ``answer`` is the latest.
    """

    reflections: list[str] = field(default_factory=list)
    scores: list[float | None] = field(default_factory=list)
    answer: Any = None
    last_attempt: Attempt | None = None
    start: SavePoint | None = None


class ReflexionCritic(RecipeCritic[ReflexionState]):
    """Judges each trial, and has the model reflect on one that failed.

    For any other agent, each answer and each failed call counts as a trial.

    Args:
        max_reflections: How many trials may follow the first.
        success_threshold: The score, from 0 to 1, at which a trial has succeeded.
        evaluator: A function (task, answer) or a model. By default the env's reward, or the model.
    """

    state_type = ReflexionState

    def __init__(
        self, max_reflections: int = 3, success_threshold: float = 0.6, evaluator: Any = None
    ) -> None:
        check_counts(0, max_reflections=max_reflections)
        check_fractions(success_threshold=success_threshold)
        self.max_reflections, self.success_threshold = max_reflections, success_threshold
        self.evaluator = None if evaluator is None else Evaluator(evaluator)

    def evaluate(self, state: Any, decision: Decision[Any], results: list[Any]) -> CriticResult:
        notes = self._notes_on(state)
        is_last = len(notes.reflections) >= self.max_reflections
        tried = notes.last_attempt or as_trial(decision, [] if is_last else results)
        if tried is None:
            return CriticResult()
        verdict = judge_outcome(self._evaluator(), notes.task, tried)
        score, reflection = verdict.score, None
        has_failed = tried.answer is None or (score is not None and score < self.success_threshold)
        if has_failed and not is_last:
            reflection = reflect(notes, tried, verdict.feedback, notes.reflections)
        notes.scores.append(score)
        notes.last_attempt = None
        notes.answer = notes.answer if tried.answer is None else tried.answer
        if reflection is None:
            reason = "No trial is left." if has_failed else "The trial succeeded."
            return self._finish(state, notes.answer, UNJUDGED if score is None else reason, score)
        notes.reflections.append(reflection)
        reason = verdict.feedback or "The trial failed."
        return CriticResult("retry", reason, score, with_reflections(None, notes.reflections))


class ReflexionAgent(Recipe[ReflexionState, ReflexionCritic]):
    """Makes a whole trial each step, with its reflections on earlier ones in the system prompt.

    Args:
        llm: The model that acts and reflects.
        max_reflections: How many trials may follow the first.
        success_threshold: The score, from 0 to 1, at which a trial has succeeded.
        evaluator: A function (task, answer) or a model. By default the env's reward, or the model.
        trial_steps: The step budget of each trial.
        reset: Put the env and the workspace's files back as they were before each new trial.
        system_prompt: What the agent is for.
    """

    name = "reflexion"

    def __init__(
        self,
        llm: Any = None,
        max_reflections: int = 3,
        success_threshold: float = 0.6,
        evaluator: Any = None,
        trial_steps: int = 10,
        reset: bool = True,
        system_prompt: str | None = None,
        **kwargs: Any,
    ) -> None:
        check_counts(1, trial_steps=trial_steps)
        critic = ReflexionCritic(max_reflections, success_threshold, evaluator)
        super().__init__(critic, system_prompt, llm=llm, **kwargs)
        self.trial_steps, self.reset = trial_steps, reset

    def build_system_prompt(self, state: ReflexionState) -> str | None:
        return with_reflections(self.system_prompt, state.reflections)

    def prepare(self, state: ReflexionState) -> str:
        return Prompt(state.task_sections() | self._last_failure())

    def best_so_far(self, state: ReflexionState) -> Any:
        return state.answer

    def _last_failure(self) -> dict[str, str]:
        """A trial that is only an answer, such as code, is shown to the next with its feedback."""
        run = self._run_in_progress()
        if not (run and run.records) or explorer().can_act:
            return {}
        last, own_name = run.records[-1], type(self.critic).__name__
        reasons = [o.get("reason", "") for o in last.critic_outputs if o["critic_name"] == own_name]
        if last.decision is None or last.decision.mode != "final":
            return {}
        answer = as_short_text(last.decision.final_answer, TEXT_CHARS)
        return {"Your last answer": answer, "Its evaluation": " ".join(reasons)}

    def _steps_needed(self) -> int:
        return self.critic.max_reflections + 1

    def _do_round(self, run: RunContext, state: ReflexionState) -> Decision[Action]:
        if self.reset and state.start:
            explorer().go_to(state.start, restart=True)
        elif self.reset:
            state.start = explorer().save()
        system, prompt = self.build_system_prompt(state), self._prompt(run, state)
        options = {"name": "trial", "max_steps": self.trial_steps, "watched": True}
        tried = state.last_attempt = attempt(run, system, prompt, llm=model_of(run), **options)
        return Decision.wait(tried.ending) if tried.answer is None else Decision.final(tried.answer)


def reflect(state: RecipeState, tried: Attempt, feedback: str, earlier: list[str]) -> str:
    """The model's words on a failure. If it has none, the evaluator's stand in."""
    run = current_run()
    sections = {**state.task_sections(), "Earlier reflections": numbered(earlier)}
    prompt = Prompt({**sections, **tried.sections(), "Evaluation": feedback or "It failed."})
    written = run and run.model and ask(run.model, _REFLECT, prompt)
    return shorten(written or feedback or "The attempt failed.", _REFLECTION_CHARS)


def with_reflections(system_prompt: str | None, reflections: list[str]) -> str | None:
    heading = "You have failed at this task before. Learn from your reflections"
    return Prompt({"": system_prompt, heading: numbered(reflections)})[:] or None
