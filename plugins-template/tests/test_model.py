from qitos.testing import ModelConformance

NAME = "my-plugin-fallback"
FAILING = {"use": "scripted", "replies": []}
WORKING = {"use": "scripted", "replies": ["Final Answer: ok"] * 10}
SPEC = {"use": NAME, "models": [FAILING, WORKING]}


class TestConformance(ModelConformance):
    spec = SPEC


def test_the_next_model_answers(run):
    assert run(model=SPEC).final_result == "ok"


def test_the_run_fails_when_every_model_does(run):
    assert run(model={"use": NAME, "models": [FAILING]}).stop_reason == "unrecoverable_error"
