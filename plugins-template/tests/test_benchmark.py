import re

import pytest

from qitos import testing
from qitos.sdk import create

pytest.importorskip("qitos.bench", reason="experiments need qitos-qita")

NAME = "my-plugin-products"


class TestConformance(testing.BenchmarkConformance):
    spec = NAME


def test_the_expected_answer_is_the_product():
    (sample,) = create("benchmark", {"use": NAME, "count": 1}).samples()
    a, b = map(int, re.findall(r"\d+", sample.task.objective))
    assert sample.expected == a * b
