from qitos.testing import HookConformance

NAME = "my-plugin-calls"


class TestConformance(HookConformance):
    spec = NAME


def test_a_call_is_printed(run, capsys):
    run("Action: add(a=1, b=2)", "Final Answer: 3", toolsets=["math"], hooks=[NAME])
    assert "step 0: add\n" in capsys.readouterr().err
