"""Magentic-One (Fourney et al., 2024): an orchestrator with two ledgers, and its specialists."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

from qitos.kit._images import task_with_images
from qitos.kit.planning.plan import parse_numbered_plan
from qitos.kit.planning.state_ops import fingerprint
from qitos.recipes._attempts import TEXT_CHARS, attempt
from qitos.recipes._base import Recipe, RecipeCritic, RecipeState, model_of
from qitos.recipes._ledger import QUESTIONS, ProgressLedger, read_ledger
from qitos.recipes._prompting import Prompt, answer_in, ask, marked_answer, numbered, sections_of
from qitos.sdk import (
    Action,
    AgentRegistry,
    AgentSpec,
    ConfigError,
    ContextStrategy,
    CriticResult,
    Decision,
    RunContext,
    as_short_text,
    check_counts,
    child_report,
    emit,
    is_error,
)

_FACTS = (
    "Write a fact sheet for the task, one short line for each fact. Begin each line with "
    "GIVEN, LOOK UP, DERIVE or GUESS. Do not plan or answer yet."
)
_NEW_FACTS = (
    f"The team is stuck. Keep what still holds, add what it has learnt, and guess anew. {_FACTS}"
)
_PLAN = "Write a short numbered plan for the team to do the task. Use only the members needed."
_NEW_PLAN = (
    "The team is stuck. Say in one line what went wrong. Then write a new short numbered plan "
    "that avoids it."
)
_THINK_AGAIN = "You are stuck. Think what went wrong, make a new plan, and take its first step."
_ANSWER = "The team's work is over. From it, give the final answer to the task, and nothing else."

_ASSISTANT = {"assistant": "Reasons, and uses the tools."}
_LEDGER_TRIES = 2
_BULLET = re.compile(r"^\s*[-*•]\s+")


@dataclass
class MagenticOneState(RecipeState):
    """The state of a ``MagenticOneOrchestrator``.

    ``task_ledger`` is the plan, and ``reports`` are those made since it was written.
    """

    fact_bank: list[str] = field(default_factory=list)
    task_ledger: list[str] = field(default_factory=list)
    progress: ProgressLedger | None = None
    reports: list[str] = field(default_factory=list)
    latest_result: Any = None
    rounds: int = 0
    stall_count: int = 0
    plans: int = 0
    needs_plan: bool = True


class ProgressCritic(RecipeCritic[MagenticOneState]):
    """Counts stalls in the progress ledger, and calls for a new plan when there are too many.

    With no ledger, as for any other agent, a step stalls if it fails or repeats the one before.

    Args:
        max_stalls: The count at which the team re-plans. A round with progress takes one off.
    """

    state_type = MagenticOneState

    def __init__(self, max_stalls: int = 3) -> None:
        check_counts(1, max_stalls=max_stalls)
        self.max_stalls = max_stalls
        self._last_step = ""

    def evaluate(self, state: Any, decision: Decision[Any], results: list[Any]) -> CriticResult:
        notes = self._notes_on(state)
        has_given_up = notes.plans and notes.progress is None and decision.mode == "wait"
        if decision.mode == "final" or has_given_up:
            return self._finish(state, decision.final_answer, "The team's work is over.")
        ledger = notes.progress or self._ledger_of(decision, results)
        is_stalled = ledger.is_in_loop or not ledger.is_progress_being_made
        notes.stall_count = max(notes.stall_count + (1 if is_stalled else -1), 0)
        if notes.stall_count < self.max_stalls:
            return CriticResult("continue", ledger.reason, 1 - notes.stall_count / self.max_stalls)
        reason = f"The team has stalled {notes.stall_count} times, and needs a new plan."
        if notes is state:
            return CriticResult("retry", reason, 0.0, state_patch={"needs_plan": True})
        notes.stall_count = 0
        return CriticResult("retry", reason, 0.0, _THINK_AGAIN)

    def _ledger_of(self, decision: Decision[Any], results: list[Any]) -> ProgressLedger:
        last, self._last_step = self._last_step, fingerprint(decision, results)
        return ProgressLedger(
            is_in_loop=self._last_step == last,
            is_progress_being_made=not any(map(is_error, results)),
        )


class MagenticOneOrchestrator(Recipe[MagenticOneState, ProgressCritic]):
    """Each step, plans or has one specialist work, and then fills in the progress ledger.

    Args:
        llm: The orchestrator's model.
        specialists: AgentSpecs. By default the run's team, or else one assistant with the tools.
        max_stalls: The count at which the team re-plans. A round with progress takes one off.
        max_rounds: How many times a specialist may be called on.
        max_replans: How many plans may follow the first.
        assistant_steps: The step budget of each turn of that one assistant.
        system_prompt: What the agent is for.
    """

    name = "magentic-one"

    def __init__(
        self,
        llm: Any = None,
        specialists: Any = None,
        max_stalls: int = 3,
        max_rounds: int = 20,
        max_replans: int = 2,
        assistant_steps: int = 10,
        system_prompt: str | None = None,
        **kwargs: Any,
    ) -> None:
        check_counts(1, max_rounds=max_rounds, assistant_steps=assistant_steps)
        check_counts(0, max_replans=max_replans)
        super().__init__(ProgressCritic(max_stalls), system_prompt, llm=llm, **kwargs)
        self.specialists = None if specialists is None else _as_team(specialists)
        self.max_rounds, self.max_replans = max_rounds, max_replans
        self.assistant_steps = assistant_steps

    def prepare(self, state: MagenticOneState) -> str:
        roster = (f"- {name}: {about}" for name, about in self._roster().items())
        ledger = {
            "Team": "\n".join(roster),
            "Facts": "\n".join(state.fact_bank),
            "Plan": numbered(state.task_ledger),
        }
        reports = {f"Round {n}": report for n, report in enumerate(state.reports, 1)}
        return Prompt(state.task_sections() | ledger | reports)

    def best_so_far(self, state: MagenticOneState) -> Any:
        return state.latest_result

    def _steps_needed(self) -> int:
        return self.max_rounds + self.max_replans + 2

    def _do_round(self, run: RunContext, state: MagenticOneState) -> Decision[Action]:
        if state.needs_plan and state.plans > self.max_replans:
            return self._conclude(run, state, "No new plan is left.")
        if state.needs_plan:
            self._plan(run, state)
        elif state.progress:
            self._delegate(run, state, state.progress)
        if state.rounds >= self.max_rounds:
            return self._conclude(run, state, "No round is left.")
        ledger = state.progress = self._fill_in_ledger(run, state)
        if ledger.is_request_satisfied:
            return self._conclude(run, state, ledger.reason)
        return Decision.wait(f"Next, {ledger.next_speaker}: {ledger.instruction_or_question}")

    def _ask(self, run: RunContext, state: MagenticOneState, instruction: str, **more: str) -> str:
        system = "\n\n".join(filter(None, [self.build_system_prompt(state), instruction]))
        return ask(model_of(run), system, Prompt(sections_of(self._prompt(run, state)) | more))

    def _plan(self, run: RunContext, state: MagenticOneState) -> None:
        """A new plan starts the conversation afresh, so the facts must hold what was learnt."""
        facts = _lines(self._ask(run, state, _NEW_FACTS if state.plans else _FACTS))
        state.fact_bank = facts or state.fact_bank
        plan = self._ask(run, state, _NEW_PLAN if state.plans else _PLAN)
        state.task_ledger = parse_numbered_plan(plan) or _lines(plan)
        state.reports, state.stall_count, state.needs_plan = [], 0, False
        state.plans += 1

    def _fill_in_ledger(self, run: RunContext, state: MagenticOneState) -> ProgressLedger:
        """A ledger that stays unreadable is a stall, and the members take turns at the task."""
        members, problem = list(self._roster()), ""
        for _ in range(_LEDGER_TRIES):
            reply = self._ask(run, state, QUESTIONS, **{"Your last reply was refused": problem})
            try:
                return read_ledger(reply, members)
            except ValueError as error:
                problem = str(error)
            if marked_answer(reply) is not None:
                return ProgressLedger("The reply was an answer.", is_request_satisfied=True)
        reason = f"The progress ledger could not be read. {problem}"
        emit("warning", message=f"{reason} The round counts as a stall.")
        return ProgressLedger(
            reason,
            is_progress_being_made=False,
            next_speaker=members[state.rounds % len(members)],
            instruction_or_question=state.task,
        )

    def _delegate(self, run: RunContext, state: MagenticOneState, ledger: ProgressLedger) -> None:
        name, instruction, team = ledger.next_speaker, ledger.instruction_or_question, self._team()
        prompt = Prompt({**sections_of(self.prepare(state)), f"{name}, do this now": instruction})
        if team and name in team:
            is_isolated = team.resolve(name).context_strategy is ContextStrategy.ISOLATED
            task = instruction if is_isolated else task_with_images(prompt[:])
            result = team.run_member(name, task, watched=True)
            answer, failure = result.final_result, child_report(name, result).get("error")
        else:
            options = {"name": name, "max_steps": self.assistant_steps, "watched": True}
            tried = attempt(run, self.system_prompt, prompt, llm=model_of(run), **options)
            answer, failure = tried.answer, tried.ending if tried.answer is None else None
        said = " ".join(as_short_text(x, TEXT_CHARS) for x in (failure, answer) if x is not None)
        state.reports.append(f"To {name}: {instruction}\nFrom {name}: {said}")
        state.latest_result = state.latest_result if answer is None else answer
        state.rounds += 1

    def _conclude(self, run: RunContext, state: MagenticOneState, reason: str) -> Decision[Action]:
        answer = answer_in(self._ask(run, state, _ANSWER))
        answer = state.latest_result if answer is None else answer
        state.progress = None
        return Decision.wait(reason) if answer is None else Decision.final(answer, reason)

    def _team(self) -> AgentRegistry | None:
        run = self._run_in_progress()
        return self.specialists or (run.agent_registry if run else None)

    def _roster(self) -> dict[str, str]:
        """An agent that is waiting for this one, or is this one, cannot be called on."""
        busy, run = [], self._run_in_progress()
        while run:
            busy.append(run.agent)
            run = run.parent
        free = [member for member in self._team() or () if member.agent not in busy]
        return {member.name: member.description for member in free} or _ASSISTANT


def _as_team(specialists: Any) -> AgentRegistry:
    if isinstance(specialists, AgentRegistry):
        return specialists
    is_list = isinstance(specialists, Iterable) and not isinstance(specialists, str | Mapping)
    members = list(specialists) if is_list else [specialists]
    if not all(isinstance(member, AgentSpec) for member in members):
        raise ConfigError("specialists is a list of AgentSpec. In a config, use the key team.")
    return AgentRegistry(members)


def _lines(text: str) -> list[str]:
    return [_BULLET.sub("", line).strip() for line in text.splitlines() if line.strip()]
