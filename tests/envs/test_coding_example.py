import runpy
import subprocess
import sys
from pathlib import Path

import pytest

EXAMPLE = Path(__file__).parents[2] / "examples" / "real" / "claude_code_agent.py"


@pytest.mark.parametrize("spec", ["host", "sandbox", "full_container"], indirect=True)
def test_the_coding_example_fixes_its_bug_unchanged(spec, workspace):
    example = runpy.run_path(str(EXAMPLE))
    example["write_project"](workspace)
    result = example["fix_bug"](workspace, env=spec)

    assert result.state.stop_reason == "success", result.error
    results = [found for record in result.records for found in record.action_results]
    assert [found["returncode"] for found in results if "returncode" in found] == [1, 0]
    subprocess.run([sys.executable, "-m", "unittest"], cwd=workspace, check=True)
