"""Mixture-of-Agents (Wang et al., 2024): layers of proposers, then an aggregator."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from qitos.kit._images import task_with_images
from qitos.recipes._attempts import TEXT_CHARS, attempt
from qitos.recipes._base import Recipe, RecipeCritic, RecipeState, model_of
from qitos.recipes._prompting import Prompt, answer_in, ask, own_seed
from qitos.sdk import (
    Action,
    AgentModule,
    ConfigError,
    CriticResult,
    Decision,
    ModelError,
    RunContext,
    as_short_text,
    check_counts,
    child_report,
    create,
    describe_error,
    emit,
    parallel,
    run_agent,
)

_SYNTHESISE = (
    "Several models have proposed answers to the task. Some may be wrong. Weigh them critically, "
    "and write one answer that is accurate and complete. Give only that answer."
)
_PROPOSE = "Propose another answer to the task. Work it out afresh, in another way."
_MAX_AT_ONCE = 32


@dataclass
class MoAState(RecipeState):
    """The state of a ``MoAOrchestrator``.

    ``layers`` has each layer's proposals. ``failures`` says why any are missing.
    """

    layers: list[list[str]] = field(default_factory=list)
    failures: list[str] = field(default_factory=list)
    is_collecting: bool = True

    @property
    def proposals(self) -> list[str]:
        """Those of the latest layer that has any."""
        return next((layer for layer in reversed(self.layers) if layer), [])


class MoACritic(RecipeCritic[MoAState]):
    """Counts the proposals of each layer, and asks for another layer or for the synthesis.

    For any other agent, each answer is a proposal until there are enough to synthesise.

    Args:
        proposer_count: The proposals asked for in each layer. Every named proposer gets a turn.
        max_rounds: The layers of proposers.
    """

    state_type = MoAState

    def __init__(self, proposer_count: int = 3, max_rounds: int = 1) -> None:
        check_counts(1, proposer_count=proposer_count, max_rounds=max_rounds)
        self.proposer_count, self.max_rounds = proposer_count, max_rounds

    def evaluate(self, state: Any, decision: Decision[Any], results: list[Any]) -> CriticResult:
        notes = self._notes_on(state)
        if decision.mode == "final" and notes.is_collecting:
            return self._take_proposal(notes, decision.final_answer)
        if decision.mode != "final" and notes is not state:
            return CriticResult()
        if not notes.is_collecting:
            return self._finish(state, decision.final_answer, "The aggregator has replied.")
        count = len(state.layers[-1]) if state.layers else 0
        collects = len(state.layers) < self.max_rounds
        what_next = "Collect another layer." if collects else "Synthesise them."
        return CriticResult(
            "retry",
            f"{count} of {max(count, self.proposer_count)} proposals are in. {what_next}",
            min(count / self.proposer_count, 1.0),
            state_patch={"is_collecting": collects},
        )

    def _take_proposal(self, notes: MoAState, answer: Any) -> CriticResult:
        if not notes.layers or len(notes.layers[-1]) >= self.proposer_count:
            notes.layers.append([])
        notes.layers[-1].append(as_short_text(answer, TEXT_CHARS))
        count, wanted = sum(map(len, notes.layers)), self.proposer_count * self.max_rounds
        notes.is_collecting = count < wanted
        instruction = _PROPOSE if notes.is_collecting else _synthesis(notes)[:]
        reason = f"{count} of {wanted} proposals are in."
        return CriticResult("retry", reason, min(count / wanted, 1.0), instruction)


class MoAOrchestrator(Recipe[MoAState, MoACritic]):
    """Asks a layer of proposers at once each step. Each sees all that the last layer proposed.

    Args:
        llm: The aggregator, and every proposer unless some are named.
        proposers: Models or their specs; in Python, agents too.
        proposer_count: The proposals in each layer. By default one from each proposer, or 3.
        max_rounds: The layers of proposers.
        proposal_steps: The step budget of each proposal, if there are tools.
        system_prompt: What the agent is for.
    """

    name = "moa"

    def __init__(
        self,
        llm: Any = None,
        proposers: Sequence[Any] = (),
        proposer_count: int | None = None,
        max_rounds: int = 1,
        proposal_steps: int = 10,
        system_prompt: str | None = None,
        **kwargs: Any,
    ) -> None:
        check_counts(1, proposal_steps=proposal_steps, proposer_count=proposer_count)
        critic = MoACritic(proposer_count or len(proposers) or 3, max_rounds)
        super().__init__(critic, system_prompt, llm=llm, **kwargs)
        self.proposers = [_build_proposer(index, spec) for index, spec in enumerate(proposers)]
        self.proposal_steps = proposal_steps

    def prepare(self, state: MoAState) -> str:
        return Prompt(state.task_sections() | _synthesis(state).sections)

    def best_so_far(self, state: MoAState) -> Any:
        """The most common proposal."""
        return max(state.proposals, key=state.proposals.count, default=None)

    def _steps_needed(self) -> int:
        return self.critic.max_rounds + 1

    def _do_round(self, run: RunContext, state: MoAState) -> Decision[Action]:
        system, prompt = self.build_system_prompt(state), self._prompt(run, state)
        if state.is_collecting:
            self._collect(run, state, system, prompt)
            return Decision.wait(f"Layer {len(state.layers)} has proposed.")
        answer = answer_in(ask(model_of(run), system, prompt))
        answer = self.best_so_far(state) if answer is None else answer
        return Decision.wait("Every reply was empty.") if answer is None else Decision.final(answer)

    def _collect(self, run: RunContext, state: MoAState, system: str | None, prompt: str) -> None:
        proposers = self.proposers or [model_of(run)]
        count = max(self.critic.proposer_count, len(proposers))

        def propose(index: int) -> Any:
            try:
                return self._propose(run, proposers[index % len(proposers)], index, system, prompt)
            except Exception as error:  # reported below; the layer goes on without this one
                return error

        outcomes = parallel(propose, range(count), _MAX_AT_ONCE)
        failures = [
            f"Layer {len(state.layers) + 1}, proposer {index}: "
            + ("no answer." if outcome is None else describe_error(outcome))
            for index, outcome in enumerate(outcomes, 1)
            if outcome is None or isinstance(outcome, Exception)
        ]
        if all(isinstance(outcome, Exception) for outcome in outcomes) and not state.proposals:
            raise ModelError(f"Every proposer failed. {failures[0]}")
        for failure in failures:
            emit("warning", message=failure)
        state.failures += failures
        answers = (o for o in outcomes if o is not None and not isinstance(o, Exception))
        state.layers.append([as_short_text(answer, TEXT_CHARS) for answer in answers])

    def _propose(
        self, run: RunContext, proposer: Any, index: int, system: str | None, prompt: str
    ) -> Any:
        if isinstance(proposer, AgentModule):
            result = run_agent(proposer, task_with_images(prompt[:]))
            if result.error:
                raise ModelError(child_report(proposer.name, result)["error"])
            return result.final_result
        options = {"name": f"proposer {index + 1}", "max_steps": self.proposal_steps}
        seed = own_seed(proposer, index)
        return attempt(run, system, prompt, llm=proposer, seed=seed, **options).answer


def _synthesis(state: MoAState) -> Prompt:
    proposals = {f"Proposal {n}": text for n, text in enumerate(state.proposals, 1)}
    return Prompt({**proposals, "": _SYNTHESISE if proposals else ""})


def _build_proposer(index: int, spec: Any) -> Any:
    try:
        return (
            spec if isinstance(spec, AgentModule) else create("model", {} if spec is None else spec)
        )
    except ConfigError as error:
        raise ConfigError(f"proposers[{index}]: {error}") from error
