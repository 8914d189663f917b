"""A branch selector picks a candidate of a ``Decision.branch`` in a run that has no search."""

import random
from typing import Any

from qitos import Decision, effect
from qitos.sdk import BranchSelector, Candidates


class RandomSelector(BranchSelector):
    """Takes any candidate, which is the baseline that a search has to beat."""

    def select(self, candidates: Candidates, state: Any, obs: Any) -> Decision[Any]:
        # As an effect, the draw is recorded, and a rerun takes the same candidate.
        index: int = effect("draw", lambda: random.randrange(len(candidates)), idempotent=True)
        return candidates[index]
