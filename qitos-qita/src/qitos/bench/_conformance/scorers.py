"""What every scorer must do."""

from __future__ import annotations

import math
from collections.abc import Sequence
from contextlib import closing, suppress
from numbers import Real
from pathlib import Path
from typing import Any

import pytest

from qitos.bench._conformance.base import QUESTION, BenchConformance
from qitos.bench._contracts import (
    Sample,
    Score,
    Scorer,
    Submission,
)
from qitos.sdk import EnvError, ModelError, Task, create

_PREDICTIONS = (None, "", "3", "I do not know. 😀", 3, ["3"], {"answer": 3})


class ScorerConformance(BenchConformance):
    """The rules of ``Scorer``, on answers that are missing, wrong and of other types."""

    kind = "scorer"
    samples: Sequence[Sample] = (Sample(Task("sum", QUESTION), "3"),)
    """What to score. Give your own if ``check`` refuses this one."""
    env: Any = None
    """The spec of an env to start, for a scorer that needs the live env."""

    def test_check_refuses_a_sample_only_with_a_value_error(self) -> None:
        scorer = self._make_a(Scorer)
        for expected in (None, "3"):
            with suppress(ValueError):
                scorer.check(Sample(Task("sum", QUESTION), expected))

    def test_any_answer_gets_a_score_even_with_no_workspace(self, tmp_path: Path) -> None:
        scorer = self.make()
        for sample in self._accepted_by(scorer):
            for prediction in _PREDICTIONS:
                self._score(scorer, sample, prediction, tmp_path / "never-made")

    def test_it_leaves_the_workspace_as_it_is(self, tmp_path: Path) -> None:
        def contents() -> dict[Path, Any]:
            return {path: path.is_file() and path.read_bytes() for path in workspace.rglob("*")}

        (workspace := tmp_path / "workspace").mkdir()
        (workspace / "answer.txt").write_text("3")
        scorer, before = self.make(), contents()
        for sample in self._accepted_by(scorer):
            self._score(scorer, sample, "3", workspace)
        assert contents() == before or scorer.needs_live_env, (
            "A scorer must not change the workspace. Work on a copy."
        )

    def _score(self, scorer: Scorer, sample: Sample, prediction: Any, workspace: Path) -> None:
        submission = Submission(sample, prediction, str(workspace), env=self.env)
        if not scorer.needs_live_env:
            return _assert_scores(scorer, submission)
        if self.env is None:
            pytest.skip("It needs the live env, so a test must set env to the spec of one.")
        workspace.mkdir(exist_ok=True)
        with closing(create("env", self.env)) as submission.live_env:
            submission.live_env.reset(sample.task, workspace=str(workspace))
            return _assert_scores(scorer, submission)

    def _accepted_by(self, scorer: Scorer) -> Sequence[Sample]:
        try:
            for sample in self.samples:
                scorer.check(sample)
        except ValueError as error:
            pytest.skip(f"It refuses the suite's sample, so a test must set samples: {error}")
        return self.samples


def _assert_scores(scorer: Scorer, submission: Submission) -> None:
    try:
        score = scorer.score(submission)
    except (EnvError, ModelError) as error:
        pytest.skip(f"What it scores with does not work here: {error}")
    except Exception as error:
        raise AssertionError(
            f"On the answer {submission.prediction!r} it raised {error!r}. A wrong or missing "
            "answer must get a score, since an exception takes the trial out of the rate."
        ) from error
    numbers: list[Any] = [score]
    if isinstance(score, Score) and score.success in (True, False):
        numbers = [score.value or 0, score.cost or 0, *score.parts.values()]
    assert all(isinstance(number, Real) and math.isfinite(number) for number in numbers), (
        f"score must give True, False, a finite number or a Score of them, not {score!r:.200}."
    )
