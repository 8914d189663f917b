from qitos import StateSchema
from qitos.sdk import create
from qitos.testing import StopCriteriaConformance

NAME = "my-plugin-metric"


class TestConformance(StopCriteriaConformance):
    spec = NAME


def test_it_stops_at_the_target():
    criteria = create("stop_criteria", {"use": NAME, "target": 0.8})
    states = [StateSchema(metrics=metrics) for metrics in ({}, {"score": 0.7}, {"score": 0.8})]
    assert [criteria.should_stop(state, 1)[0] for state in states] == [False, False, True]
