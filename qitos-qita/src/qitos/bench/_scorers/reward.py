"""Scores a trial by what its env gave it."""

from __future__ import annotations

from qitos.bench._contracts import Score, Scorer, Submission
from qitos.sdk import RunFolder, TraceError


class RewardScorer(Scorer):
    """The sum of the env's rewards is the score. A run that got none fails with 0.

    Args:
        threshold: The least sum that is a success.
    """

    expects_answer = False

    def __init__(self, threshold: float = 1.0) -> None:
        self.threshold = threshold

    def score(self, submission: Submission) -> Score:
        if submission.run_dir is None:  # as when `qitos bench check` tries doing nothing
            return Score(False, "No agent acted in the env.", value=0.0)
        if (summary := RunFolder(submission.run_dir).manifest()["summary"]) is None:
            raise TraceError(f"{submission.run_dir} has not ended, so its reward is not known.")
        if (reward := summary.get("reward")) is None:
            return Score(False, "The env gave no reward.", value=0.0)
        return Score(
            reward >= self.threshold, f"The env's rewards sum to {reward:g}.", value=reward
        )
