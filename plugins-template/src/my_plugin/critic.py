"""A critic judges each step. Each run has its own copy, so plain attributes may count things."""

import re
from typing import Any

from qitos import Decision
from qitos.sdk import Critic, CriticResult


class AnswerFormatCritic(Critic):
    """Sends back an answer that a scorer could not read.

    Args:
        pattern: A regular expression that the whole answer must match.
        max_retries: How many answers are sent back. The next wrong one stops the run.
    """

    def __init__(self, pattern: str = r".+", max_retries: int = 2) -> None:
        self.pattern = re.compile(pattern, re.DOTALL)
        self.max_retries = max_retries
        self.retries = 0

    def evaluate(self, state: Any, decision: Decision[Any], results: list[Any]) -> CriticResult:
        answer = decision.final_answer if state.final_result is None else state.final_result
        if answer is None or self.pattern.fullmatch(str(answer).strip()):
            return CriticResult("continue")
        self.retries += 1
        action = "retry" if self.retries <= self.max_retries else "stop"
        return CriticResult(action, f"The whole answer must match {self.pattern.pattern}")
