from pathlib import Path

from support.cli import qitos, scripted, write_config

CRITIC = """
from qitos.sdk import Critic, ModelError

class Down(Critic):
    def evaluate(self, state, decision, results):
        raise ModelError("The judge is down.")
"""


def test_an_answer_that_a_critic_could_not_judge_is_no_success():
    Path("down.py").write_text(CRITIC)
    done = qitos(
        "run", write_config(model=scripted("Final Answer: 4"), critics=["down:Down"]), "2+2"
    )
    assert done.returncode == 1 and "The judge is down." in done.stderr
