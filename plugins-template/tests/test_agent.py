from qitos.testing import AgentConformance

NAME = "my-plugin-voting"


class TestConformance(AgentConformance):
    spec = NAME


def test_the_most_common_answer_wins(run):
    assert run(*(f"Final Answer: {n}" for n in (5, 4, 4)), agent=NAME).final_result == "4"
