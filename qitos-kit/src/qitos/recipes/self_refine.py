"""Self-Refine (Madaan et al., 2023): draft, critique, refine."""

from __future__ import annotations

import re
from dataclasses import dataclass, field
from typing import Any

from qitos.recipes._attempts import TEXT_CHARS, Attempt, Evaluator, Grade, attempt
from qitos.recipes._base import Recipe, RecipeCritic, RecipeState, check_fractions, model_of
from qitos.recipes._prompting import Prompt, ask, numbered
from qitos.sdk import (
    Action,
    CriticResult,
    Decision,
    RunContext,
    as_short_text,
    check_counts,
    current_run,
    emit,
)

_CRITIQUE = "Say exactly what is wrong or missing in this answer, and how to mend it. Be brief."
_REFINE = "Write a better answer to the task, which meets the critiques. Give only that answer."

_WORD = re.compile(r"[\u3040-\u9fff]|\w+")
_UNFINISHED = re.compile(
    r"\b(?:TODO|TBD|FIXME)\b|(?i:\b(?:lorem ipsum|not sure|maybe|i (?:do not|don't) know)\b)"
    r"|(?:\.\.\.|…)\s*\Z"
)
_ENOUGH_WORDS = 12


@dataclass
class SelfRefineState(RecipeState):
    """The state of a ``SelfRefineAgent``.

    ``drafts``, ``scores`` and ``critique_history`` are in the order of the drafts.
    """

    draft: Any = None
    drafts: list[Any] = field(default_factory=list)
    scores: list[float] = field(default_factory=list)
    critique_history: list[str] = field(default_factory=list)
    refinement_count: int = 0
    best_draft: Any = None
    best_score: float = 0.0
    last_attempt: Attempt | None = None


class SelfRefineCritic(RecipeCritic[SelfRefineState]):
    """Scores each answer and sends it back with a critique, then ends the run with the best.

    Args:
        max_refinements: How many drafts may follow the first.
        quality_threshold: The score, from 0 to 1, at which a draft is good enough.
        evaluator: A function (task, answer), a model, or "self". By default, a heuristic.
    """

    state_type = SelfRefineState

    def __init__(
        self, max_refinements: int = 3, quality_threshold: float = 0.7, evaluator: Any = None
    ) -> None:
        check_counts(0, max_refinements=max_refinements)
        check_fractions(quality_threshold=quality_threshold)
        self.max_refinements, self.quality_threshold = max_refinements, quality_threshold
        self.evaluator = None if evaluator is None else Evaluator(evaluator)

    def evaluate(self, state: Any, decision: Decision[Any], results: list[Any]) -> CriticResult:
        notes = self._notes_on(state)
        if notes.last_attempt is None and decision.mode != "final":
            return CriticResult()
        tried = notes.last_attempt or Attempt(decision.final_answer)
        verdict = self._judge(notes.task, tried)
        if verdict.score is None:
            emit("warning", message="The evaluator gave no score, so the draft counts as 0.")
        score = verdict.score or 0.0
        is_good = tried.answer is not None and score >= self.quality_threshold
        is_last = is_good or notes.refinement_count >= self.max_refinements
        critique = verdict.feedback or ("" if is_last else _critique(notes.task, tried))
        _note_draft(notes, tried.answer, score, critique)
        if is_last:
            reason = "The draft is good enough." if is_good else "No refinement is left."
            return self._finish(state, notes.best_draft, reason, score)
        notes.refinement_count += 1
        return CriticResult("retry", critique, score, instruction_patch=_REFINE)

    def _judge(self, task: str, tried: Attempt) -> Grade:
        if tried.answer is None:
            return Grade(0.0, tried.ending)
        evaluator = self._evaluator()
        return evaluator(task, tried) if evaluator else _judge_form(tried)


class SelfRefineAgent(Recipe[SelfRefineState, SelfRefineCritic]):
    """Writes a draft each step, seeing its earlier drafts and their critiques.

    Args:
        llm: The model that writes.
        max_refinements: How many drafts may follow the first.
        quality_threshold: The score, from 0 to 1, at which a draft is good enough.
        evaluator: A function (task, answer), a model, or "self". By default, a heuristic.
        draft_steps: The step budget of each draft, if there are tools.
        system_prompt: What the agent is for.
    """

    name = "self-refine"

    def __init__(
        self,
        llm: Any = None,
        max_refinements: int = 3,
        quality_threshold: float = 0.7,
        evaluator: Any = None,
        draft_steps: int = 10,
        system_prompt: str | None = None,
        **kwargs: Any,
    ) -> None:
        check_counts(1, draft_steps=draft_steps)
        critic = SelfRefineCritic(max_refinements, quality_threshold, evaluator)
        super().__init__(critic, system_prompt, llm=llm, **kwargs)
        self.draft_steps = draft_steps

    def prepare(self, state: SelfRefineState) -> str:
        drafts = [*state.drafts[:-1], state.draft]
        texts = ["" if draft is None else as_short_text(draft, TEXT_CHARS) for draft in drafts]
        sections = state.task_sections()
        sections |= {f"Draft {number}": text for number, text in enumerate(texts, 1)}
        sections["Critique of each draft"] = numbered(state.critique_history)
        return Prompt(sections | {"": _REFINE if state.critique_history else ""})

    def best_so_far(self, state: SelfRefineState) -> Any:
        return state.best_draft

    def _steps_needed(self) -> int:
        return self.critic.max_refinements + 1

    def _do_round(self, run: RunContext, state: SelfRefineState) -> Decision[Action]:
        system, prompt = self.build_system_prompt(state), self._prompt(run, state)
        options = {"name": "draft", "max_steps": self.draft_steps, "watched": True}
        tried = state.last_attempt = attempt(run, system, prompt, llm=model_of(run), **options)
        return Decision.wait(tried.ending) if tried.answer is None else Decision.final(tried.answer)


def _note_draft(notes: SelfRefineState, draft: Any, score: float, critique: str) -> None:
    notes.draft, notes.last_attempt = draft, None
    notes.drafts.append(draft)
    notes.scores.append(score)
    notes.critique_history.append(critique)
    if draft is not None and score >= notes.best_score:  # of equals, the more refined
        notes.best_draft, notes.best_score = draft, score


def _critique(task: str, tried: Attempt) -> str:
    """For an evaluator that gave only a score."""
    run = current_run()
    prompt = Prompt({"Task": task} | tried.sections())
    return (run and run.model and ask(run.model, _CRITIQUE, prompt)) or "It is not good enough."


def _judge_form(tried: Attempt) -> Grade:
    """Each fault of form costs part of the score. Whether the draft is true is not known."""
    text = as_short_text(tried.answer, TEXT_CHARS)
    words = _WORD.findall(text.lower())
    phrases = list(zip(words, words[1:], words[2:], strict=False))
    unfinished = _UNFINISHED.search(text)
    faults = {
        "It is very short. Check it, and give a complete answer.": (
            0.6 * max(1 - len(words) / _ENOUGH_WORDS, 0)
        ),
        f'It is unsure or unfinished ("{unfinished and unfinished[0]}").': 0.4 * bool(unfinished),
        "It repeats itself.": 0.5 * (len(set(phrases)) < len(phrases) / 2),
        "It leaves a code block open.": 0.4 * (text.count("```") % 2),
        "Its last tool call failed.": 0.4 * tried.ended_on_error,
    }
    feedback = " ".join(fault for fault, cost in faults.items() if cost)
    return Grade(round(max(1 - sum(faults.values()), 0), 3), feedback)
