from qitos.testing import CriticConformance

DIGITS = {"use": "my-plugin-answer-format", "pattern": r"\d+", "max_retries": 1}


class TestConformance(CriticConformance):
    spec = DIGITS


def test_a_wrong_format_gets_another_try(run):
    assert run("Final Answer: four", "Final Answer: 4", critics=[DIGITS]).final_result == "4"


def test_the_run_stops_when_the_tries_are_used_up(run):
    result = run("Final Answer: four", "Final Answer: IV", critics=[DIGITS])
    assert result.stop_reason == "critic_stop"
