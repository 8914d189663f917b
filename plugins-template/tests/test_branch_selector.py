from qitos import Decision
from qitos.sdk import create
from qitos.testing import BranchSelectorConformance

NAME = "my-plugin-random"


class TestConformance(BranchSelectorConformance):
    spec = NAME


def test_any_candidate_can_be_taken():
    selector, candidates = create("branch_selector", NAME), [*map(Decision.final, "ab")]
    assert {selector.select(candidates, None, None).final_answer for _ in range(99)} == {"a", "b"}
