"""What the forks of a failed run have shown."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from qitos.bench._analysis.statistics import Interval
from qitos.bench._analysis.tables import count, percent
from qitos.bench._why.belief import FROM_THE_START, NO_SINGLE_STEP, Belief, Finding
from qitos.bench._why.decisions import decision_at, in_words, kind_of_error, tools_of
from qitos.bench._why.outcomes import ScoredFork, ScoredForks, notes_on
from qitos.sdk import Trace

FORMAT_VERSION = 1
DECISIVE, DETERMINISTIC, UNDECIDED = "decisive", "deterministic", "undecided"


@dataclass(frozen=True)
class Estimate:
    """The chance of success of a fork at ``step``, which keeps the steps before it."""

    step: int
    rollouts: int
    successes: int
    estimate: float | None
    interval: Interval | None


@dataclass
class Diagnosis:
    """Where a failed run was lost, as its forks show it.

    Attributes:
        verdict: ``decisive``, ``from_the_start``, ``no_single_step``, ``deterministic``, or
            ``undecided`` if the budget ran out.
        step: The step whose decision did the harm, or None.
        between: If it is undecided, the steps between which a decisive one would lie.
        confidence: The probability of the verdict, given the forks.
        rollouts: How many forks were run.
        lost: What the decisive step did. ``tool`` is what it called, and ``kind`` how it erred.
        won: The ``step``, ``run_dir`` and first decision (``did``) of each fork that succeeded.
    """

    run_dir: str
    steps: int
    verdict: str
    summary: str = ""
    step: int | None = None
    between: tuple[int, int] | None = None
    confidence: float | None = None
    rollouts: int = 0
    tokens: int = 0
    cost: float | None = None
    estimates: list[Estimate] = field(default_factory=list)
    lost: str | None = None
    tool: str | None = None
    kind: str | None = None
    won: list[dict[str, Any]] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    def __str__(self) -> str:
        parts = [self.summary]
        if self.lost is not None:
            instead = Counter(won["did"] for won in self.won if won["step"] == self.step)
            lines = [f"Step {self.step} did:", f"  {self.lost}", "The forks that succeeded did:"]
            lines += [f"  {did}  ({count(n, 'fork')})" for did, n in instead.most_common(5)]
            if set(instead) == {self.lost}:
                lines.append("So look at what the call gave, or at the sub-agent that it ran.")
            parts.append("\n".join([*lines, f"One of them: {self.won[0]['run_dir']}"]))
        table = ["Forked at  Succeeded  Chance  95% interval"]
        for row in self.estimates:
            low, high = row.interval or (0, 1)
            share, mark = f"{row.successes} of {row.rollouts}", " <" * (row.step == self.step)
            table.append(
                f"{row.step:>9}  {share:>9}  {row.estimate:>6.0%}  {low:.0%} to {high:.0%}{mark}"
            )
        cost = "" if self.cost is None else f", cost {self.cost:.4f}"
        spent = f"{count(self.rollouts, 'fork')}, {count(self.tokens, 'token')}{cost}."
        return "\n\n".join([*parts, *["\n".join(table)] * bool(self.estimates), *self.notes, spent])


def diagnose(trace: Trace, forks: list[ScoredFork], belief: Belief, finding: Finding) -> Diagnosis:
    """``finding`` is the belief's, or ``DETERMINISTIC`` or ``UNDECIDED``."""
    step = finding if isinstance(finding, int) else None
    found = Diagnosis(str(trace.run_dir), trace.step_count, str(finding), step=step)
    found.rollouts, found.tokens = len(forks), sum(fork.tokens for fork in forks)
    costs = [fork.cost for fork in forks if fork.cost is not None]
    found.cost = sum(costs) if all(f.cost is not None or not f.tokens for f in forks) else None
    found.confidence, found.notes = belief.findings().get(finding), _notes(forks, belief.steps)
    for at in sorted({fork.step for fork in forks if fork.success is not None}):
        there = ScoredForks(at, [fork for fork in forks if fork.step == at])
        counts = len(there.outcomes), sum(there.outcomes)
        found.estimates.append(Estimate(at, *counts, there.success_rate, there.interval))
    winners = sorted((fork for fork in forks if fork.success), key=lambda fork: fork.step != step)
    decisions = [decision_at(Trace(fork.run_dir), fork.step) for fork in winners]
    found.won = [
        {"step": fork.step, "run_dir": fork.run_dir, "did": in_words(decision)}
        for fork, decision in zip(winners, decisions, strict=True)
    ]
    if step is not None:
        found.verdict, lost = DECISIVE, decision_at(trace, step)
        instead = [d for fork, d in zip(winners, decisions, strict=True) if d and fork.step == step]
        if lost and instead:
            found.lost, found.kind = in_words(lost), kind_of_error(lost, instead)
            found.tool = ", ".join(dict.fromkeys(tools_of(lost))) or None
    if finding == UNDECIDED and winners:
        found.between = belief.likely_steps()
    found.summary = _summary(found)
    return found


def stored_form(found: Diagnosis) -> dict[str, Any]:
    """With paths relative to the run, so that it can be moved."""
    won = [
        won | {"run_dir": str(Path(won["run_dir"]).relative_to(found.run_dir))} for won in found.won
    ]
    return {"format_version": FORMAT_VERSION, **vars(found), "run_dir": ".", "won": won}


def _summary(found: Diagnosis) -> str:
    chances = {row.step: row for row in found.estimates}
    if found.step is not None:
        before, after = (chances.get(at) for at in (found.step, found.step + 1))
        shares = [
            f"{r.successes} of {r.rollouts} forks {when}"
            for r, when in ((before, "before it"), (after, "after it"))
            if r
        ]
        evidence = f" {' and '.join(shares)} succeeded." if shares else ""
        return f"Step {found.step} lost the run ({percent(found.confidence)} sure).{evidence}"
    if found.between:
        first, last = found.between
        where = f"at step {first}" if first == last else f"between steps {first} and {last}"
        return f"The budget ran out {where}. If one step lost the run, it is probably there."
    return {
        FROM_THE_START: "This agent fails this task from the start. No step that was tried "
        "leaves it a real chance.",
        NO_SINGLE_STEP: "No single step is to blame. The chance of success does not fall at once.",
        DETERMINISTIC: "The model is deterministic: forks from the start repeat the run reply for "
        "reply, so they cannot show where it might have gone right. Let the forks sample, as "
        "with --set model.temperature=0.7, or try a step yourself with qitos fork --reply.",
        UNDECIDED: "The budget ran out before any fork had succeeded.",
    }[found.verdict]


def _notes(forks: list[ScoredFork], steps: int) -> list[str]:
    notes = []
    if errors := [fork.error for fork in forks if fork.success is None]:
        notes.append(f"{count(len(errors), 'fork')} ended in error and did not count: {errors[-1]}")
    if any(fork.success and fork.step == steps for fork in forks):
        notes.append("The run's own outcome is not always scored the same.")
    return notes + notes_on(forks)
