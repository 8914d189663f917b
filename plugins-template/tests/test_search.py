from qitos import Action, Decision
from qitos.kit import ReActAgent
from qitos.testing import SearchConformance

NAME = "my-plugin-tabu"


class TestConformance(SearchConformance):
    spec = NAME


class Undecided(ReActAgent):
    def decide(self, state, observation):
        calls = [(Action("add", {"a": n, "b": 0}), {"score": n}) for n in (1, 2)]
        return Decision.branch([Decision.act([call], meta=meta) for call, meta in calls])


def test_each_candidate_is_taken_once_and_the_best_first():
    agent = Undecided(toolset=["math"])
    result = agent.run("Add.", search=NAME, trace=False, return_state=True)
    assert [action.args["a"] for record in result.records for action in record.actions] == [2, 1]
    assert result.stop_reason == "stagnation"
