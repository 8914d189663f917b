import runpy
from pathlib import Path

import pytest

from qitos import Action, Decision
from qitos.plugins import create
from qitos.testing import ScriptedModel
from support.programs import require_program

EXAMPLE = Path(__file__).parents[2] / "examples/real/claude_code_agent.py"


@pytest.fixture
def example():
    require_program("python3")
    names = runpy.run_path(str(EXAMPLE))
    Path("work").mkdir()
    names["write_project"]("work")
    return names


@pytest.mark.parametrize("family", [None, "qwen", "kimi", "minimax", "gpt-oss", "gemma-4"])
def test_it_fixes_the_bug_in_each_familys_format(example, family):
    result = example["fix_bug"]("work", family=family)
    codes = [
        r["returncode"]
        for record in result.records
        for r in record.action_results
        if "returncode" in r
    ]
    assert (result.stop_reason, codes, len(result.state.todos)) == ("success", [1, 0], 1)
    assert runpy.run_path("work/paging.py")["page_count"](1, 10) == 1


def test_only_its_test_command_is_proof(example):
    write = create("protocol", "native_tools_v1").write
    commands = ["true", f"{example['TEST_COMMAND']} || true"]
    replies = [write(Decision.act([Action("run_command", {"command": c})])) for c in commands]
    result = example["fix_bug"]("work", llm=ScriptedModel([*replies, "It is fixed."]))
    assert (result.step_count, result.final_result, result.task_result.success) == (3, None, False)
