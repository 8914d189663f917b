import pytest

from qitos.sdk import create
from qitos.testing import ParserConformance

NAME = "my-plugin-shell-block"
BLOCK = "```sh\necho hello\n```"


class TestConformance(ParserConformance):
    spec = NAME


def test_a_closing_block_is_run(run):
    result = run(f"Let me look.\n{BLOCK}", "Final Answer: done", parser=NAME, toolsets=["shell"])
    assert result.records[0].action_results[0]["stdout"] == "hello\n"


@pytest.mark.parametrize(
    "reply",
    [BLOCK[:-3], f"{BLOCK}\n{BLOCK}", f"{BLOCK}\nBut not yet.", f"Final Answer: Run\n{BLOCK}"],
)
def test_any_other_block_is_not(reply):
    assert create("parser", NAME).parse(reply, {"tools": {"run_command": None}}).actions == []
