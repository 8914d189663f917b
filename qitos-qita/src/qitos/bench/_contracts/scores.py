"""A scorer, what it is given and what it returns."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from qitos.bench._contracts.samples import Sample
from qitos.sdk import Env


@dataclass
class Submission:
    """What a trial left.

    Attributes:
        prediction: The agent's answer, or None if it gave none.
        workspace: Its folder, which does not exist if it left no files. Do not change it, except
            through ``live_env``.
        env: The spec of the trial's env.
        live_env: The env itself, as the agent left it, for a scorer that wants it. What is changed
            through it is undone in ``workspace`` afterwards.
    """

    sample: Sample
    prediction: Any
    workspace: str | None = None
    run_dir: str | None = None
    env: Any = None
    live_env: Env | None = None


@dataclass
class Score:
    """A scorer's judgement of one trial: whether it succeeded, and why.

    Attributes:
        cost: The price of the scoring, not of the trial.
        value: The score as a number. By default it is 1 for a success, and 0 for a failure.
        parts: Further numbers by name, which are reported as scores of their own.
    """

    success: bool
    explanation: str = ""
    cost: float | None = None
    value: float | None = None
    parts: Mapping[str, float] = field(default_factory=dict)


class Scorer(ABC):
    """Judges what a trial left."""

    needs_live_env = False
    """Whether it can only score in the trial's own env, before that closes."""
    expects_answer = True
    """Whether a sample's ``expected`` is a right answer, and not tests or a pattern."""

    def wants_live_env(self, spec: Any) -> bool:
        """Whether to be given the env that has this spec.

        A scorer that wants it without needing it gets None from ``qitos bench score``.
        """
        return self.needs_live_env

    def check(self, sample: Sample) -> None:  # noqa: B027
        """Raise ``ValueError`` if ``sample`` cannot be scored. This runs before any trial."""

    @abstractmethod
    def score(self, submission: Submission) -> Score | bool | float:
        """Judge the trial. A bare number is its score, and a success if it is 1 or more.

        An exception is an infrastructure failure, never a wrong answer.
        """
