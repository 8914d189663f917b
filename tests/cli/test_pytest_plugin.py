import subprocess
import sys
from pathlib import Path

TEST = """
from qitos.kit import ReActAgent
def model(messages):
    open("calls", "a").write("x")
    return "Final Answer: hi"
def test_greeting(qitos_run):
    assert qitos_run(ReActAgent({prompt!r}, llm=model), {task!r}).final_result == "hi"
"""


def run_tests(*flags, prompt="Greet.", task="Hello"):
    Path("test_agent.py").write_text(TEST.format(prompt=prompt, task=task))
    command = [
        sys.executable,
        "-B",
        "-m",
        "pytest",
        "-q",
        "--disable-plugin-autoload",
        "-p",
        "qitos",
        *flags,
    ]
    return subprocess.run(command, capture_output=True, text=True)


def test_a_run_is_recorded_once_and_rerun_for_free():
    assert "model calls are forbidden" in run_tests("--qitos-offline").stdout
    assert run_tests().returncode == run_tests("--qitos-offline").returncode == 0
    assert "+Greet!" in run_tests(prompt="Greet!").stdout
    assert "+Bye" in run_tests(task="Bye").stdout
    assert Path("calls").read_text() == "x"
    assert run_tests("--qitos-record", prompt="Greet!").returncode == 0
    assert Path("calls").read_text() == "xx"
    assert [path.name for path in Path("recordings/test_agent").iterdir()] == ["test_greeting"]
