"""What a newcomer is told after the usual slips, by the installed command."""

from pathlib import Path

import pytest

from support import cli

TOY = """\
from qitos import Model

class Toy(Model):
    def __init__(self, seed: int = 0, requests_per_minute: float = 1): ...
    def generate(self, messages, **options):
        return "Final Answer: " + {"Hi": "1"}[messages[-1]["content"]]
"""


def qitos(line):
    # An installed command does not import from the current folder, as python -m does.
    done = cli.qitos(*line.split(), env={"PYTHONSAFEPATH": "1"})
    return done.stdout + done.stderr


@pytest.fixture(autouse=True)
def project():
    Path("shop").mkdir()
    Path("shop/toy.py").write_text(TOY)
    Path("shop/a.yaml").write_text("model: {use: 'toy:Toy'}\n")


def test_a_crash_names_the_line_of_the_users_code():
    assert "shop/toy.py, line 6." in qitos("run shop/a.yaml Other")


def test_a_model_beside_its_config_is_found_from_another_folder():
    Path("shop/tasks.csv").write_text("question,answer\nHi,2\n")
    Path("shop/e.yaml").write_text("{config: a.yaml, benchmark: tasks.csv, requests_per_minute: 9}")
    assert "1/1 trials, score 0.0%" in qitos("bench run shop/e.yaml --output out")
    [trial] = Path("out/runs").iterdir()
    assert "0 of 2" in qitos(f"fork {trial} --step 0 --samples 2")
    assert "its --output" in qitos("bench compare shop/e.yaml")


def test_a_rerun_says_which_config_it_has_checked():
    qitos("run shop/a.yaml Hi --logdir orders")
    [run] = Path("orders").iterdir()
    assert "add --config" in qitos(f"rerun {run}")
    assert qitos(f"rerun {run} --config shop/a.yaml") == f"{run}: match\n"
    assert "Its runs are orders/*" in qitos("rerun orders")


@pytest.mark.parametrize(
    ("line", "advice"),
    [
        ("toolsets: [toy.price]", 'write "toy:price"'),
        ("toolsets: [toy: price]", "no space after its colon"),
        ("agent: {use: react, system_prompt: Be brief, and kind.}", "put quotes around"),
    ],
)
def test_a_slip_in_yaml_is_explained(line, advice):
    with open("shop/a.yaml", "a") as config:
        config.write(line)
    assert advice in qitos("run shop/a.yaml Hi")
