import pytest

from qitos import Task, testing
from qitos.sdk import create

bench = pytest.importorskip("qitos.bench", reason="experiments need qitos-qita")

NAME = "my-plugin-same-items"


class TestConformance(testing.ScorerConformance):
    spec = NAME


@pytest.mark.parametrize(("answer", "is_right"), [("Green,red", True), ("red", False)])
def test_order_and_case_do_not_matter(answer, is_right):
    sample = bench.Sample(Task("colours", "Name them."), "red, green")
    assert create("scorer", NAME).score(bench.Submission(sample, answer)).success == is_right
