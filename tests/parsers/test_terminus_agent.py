"""When the Terminus agent takes a task to be complete."""

import json

import pytest

from qitos import tool
from qitos.kit import TerminusAgent
from support.agents import Recorder, run


@pytest.mark.parametrize("claims", [[True, True], [True, False, True, True]])
def test_the_second_claim_in_a_row_ends_the_run_once_its_commands_have_run(claims):
    typed = []

    @tool
    def send_terminal_keys(keystrokes: str, duration_sec: float) -> dict:
        """Type into the terminal."""
        typed.append(keystrokes)
        return {"content": "report.txt"}

    reply = {"analysis": "It is there.", "commands": [{"keystrokes": "ls\n"}]}
    llm = Recorder(*(json.dumps(reply | {"task_complete": claim}) for claim in claims))
    result = run(TerminusAgent(llm=llm, toolset=[send_terminal_keys]))
    assert (result.stop_reason, result.final_result) == ("final", "It is there.")
    assert len(typed) == len(claims)
