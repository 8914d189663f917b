import contextlib
import json
import os
import pty
import signal
import subprocess
import sys
import time
from pathlib import Path

import psutil
import pytest

from support.agents import manifest_of
from support.cli import QITOS, qitos, scripted, write_config
from support.http import completion, serve

ADD, DONE = "Action: add(a=1, b=2)", "Final Answer: 3"
EXAMPLES = Path(__file__).parents[2] / "examples"


def only_run():
    (run_dir,) = Path("runs").iterdir()
    return run_dir


def test_exit_codes_and_output():
    config = write_config(model=scripted(ADD, DONE), toolsets=["math"])
    done = qitos("run", config, "Add.")
    assert (done.returncode, done.stdout) == (0, "3\n") and "add(a=1, b=2)" in done.stderr
    stopped = qitos("run", config, "Add.", "--set", "max_steps=1", "--logdir", "other", "--json")
    outcome = json.loads(stopped.stdout)
    assert (stopped.returncode, outcome["stop_reason"], outcome["steps"]) == (1, "budget_steps", 1)
    assert Path(outcome["run_dir"]).parent.name == "other"
    for arguments in (
        ["run", "gone.yaml", "x"],
        ["check", config, "--set", "env=hots"],
        ["rnu"],
        ["run"],
    ):
        failed = qitos(*arguments)
        assert failed.returncode == 2 and "Traceback" not in failed.stderr


def test_run_rerun_resume_and_fork_with_the_key_in_dotenv():
    replies = {2: ADD, 4: DONE}
    model = {"use": "openai-compatible", "base_url": "${URL}", "api_key": "${MY_KEY}"}
    config = write_config(model=model, toolsets=["math"], protocol="react_text_v1", max_steps=1)
    with serve(lambda request: completion(replies[len(request.json["messages"])])) as server:
        Path(".env").write_text(f"URL={server.url}\nMY_KEY=sk-0123456789")
        assert qitos("run", config, "Add.").returncode == 1
        run_dir = only_run()
        assert qitos("resume", run_dir, "--set", "max_steps=5").stdout == "3\n"
        forked = qitos("fork", run_dir, "--step", 1, "--set", "model.temperature=0", "--json")
    assert [request.json["temperature"] for request in server.requests] == [0.7, 0.7, 0]
    assert server.requests[-1].headers["authorization"] == "Bearer sk-0123456789"

    Path(".env").unlink()
    assert qitos("rerun", run_dir, json.loads(forked.stdout)["run_dir"]).returncode == 0
    write_config(model=model, toolsets=["math", "thinking"], protocol="react_text_v1")
    differs = qitos("rerun", run_dir, "--config", config, "--json")
    (row,) = json.loads(differs.stdout)
    assert (differs.returncode, row["matched"], row["divergence"]["step_id"]) == (1, False, 0)


def test_a_dotenv_value_that_the_locale_cannot_hold_is_named():
    Path(".env").write_text("WHO=José", encoding="utf-8")
    ascii_only = {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    done = qitos("check", write_config(model=scripted("Final Answer: hi")), env=ascii_only)
    assert done.returncode == 2
    assert ".env: WHO has a character" in done.stderr and "PYTHONUTF8=1" in done.stderr


def test_rerun_takes_an_agent_from_a_module():
    Path("mine.py").write_text(
        "from qitos.kit import ReActAgent\n"
        "agent = ReActAgent('Mine.', llm=lambda messages: 'Final Answer: hi')\n"
        "def make():\n    return ReActAgent('Mine.')\n"
        "if __name__ == '__main__':\n    agent.run('x')\n"
    )
    subprocess.run([sys.executable, "mine.py"], check=True)
    assert [
        qitos("rerun", only_run(), "--agent", f"mine:{n}").returncode for n in ("agent", "make")
    ] == [0, 0]


def _touching_config():
    replies = scripted("Action: run_command(command='touch made')", DONE)
    return write_config(model=replies, toolsets=["shell"], permissions={"ask": ["run_command"]})


def test_approval_with_nobody_to_ask():
    waiting = qitos("run", _touching_config(), "x")
    assert waiting.returncode == 1 and "--approve" in waiting.stderr and not Path("made").exists()
    assert qitos("resume", only_run(), "--approve").returncode == 0
    assert Path("made").exists()


def test_approval_on_a_terminal():
    master, terminal = pty.openpty()
    os.write(master, b"y\n")
    command = [*QITOS, "run", _touching_config(), "x", "--json"]
    done = subprocess.run(command, stdin=terminal, stderr=terminal, stdout=subprocess.PIPE)
    assert b"Allow run_command" in os.read(master, 9999)
    os.close(master), os.close(terminal)
    assert json.loads(done.stdout)["final_result"] == "3" and Path("made").exists()


SCRIPT = "from qitos.config import load_config; load_config('agent.json').run('x')"


@pytest.mark.parametrize(
    "command", [[*QITOS, "run", "agent.json", "x"], [sys.executable, "-c", SCRIPT]]
)
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_ends_the_run_in_good_order(command, number):
    Path("closing.py").write_text(
        "class Closing:\n    def tools(self): return []\n"
        "    def teardown(self, context): open('closed', 'w')\n"
    )
    sleeps = "Action: run_command(command='echo $$ > pid.new; mv pid.new pid; exec sleep 100')"
    write_config(model=scripted(sleeps, DONE), toolsets=["shell", "closing:Closing"])
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        while not Path("pid").exists() and process.poll() is None:
            time.sleep(0.02)
        process.send_signal(number)
        assert "Traceback" not in process.stderr.read()
    assert process.returncode == 128 + number
    assert Path("closed").exists() and not psutil.pid_exists(int(Path("pid").read_text()))
    manifest = manifest_of(only_run())
    assert (manifest["status"], manifest["summary"]["stop_reason"]) == (
        "interrupted",
        "cancelled_immediate",
    )


def test_init_check_chat_and_completion():
    assert [qitos("init").returncode for _ in range(2)] == [0, 2]
    replies = 'model={use: scripted, replies: ["Final Answer: one", "Final Answer: two"]}'
    assert "ok" in qitos("check", "agent.yaml", "--set", replies).stdout
    assert (
        qitos("chat", "agent.yaml", "--set", replies, stdin="Hi\n\nAgain\n").stdout == "one\ntwo\n"
    )
    assert "_QITOS_COMPLETE" in qitos("completion", "bash").stdout
    asked = {
        "_QITOS_COMPLETE": "bash_complete",
        "COMP_WORDS": "qitos plugins show toolset ma",
        "COMP_CWORD": "4",
    }
    assert qitos(env=asked).stdout == "plain,math\n"


def test_the_demo_says_that_it_is_scripted_and_its_run_reruns(tmp_path):
    with serve(lambda request: completion("Paid for.")) as server:
        keys = {f"{maker}_API_KEY": "sk-4f9a1c7e20b8" for maker in ("ANTHROPIC", "GEMINI")}
        env = {**keys, "ANTHROPIC_BASE_URL": server.url, "TMPDIR": str(tmp_path)}
        shown = qitos("demo", env=env)
    assert (shown.returncode, server.requests) == (0, [])
    assert all(
        part in shown.stdout
        for part in ("SCRIPTED", "FAILED (failures=1)", "the tests pass", "Try next")
    )
    assert qitos("rerun", only_run()).returncode == 0


def test_the_demo_uses_the_configured_model_and_does_not_take_its_word(tmp_path):
    with serve(lambda request: completion("All fixed!")) as server:
        shown = qitos("demo", env={"OPENAI_BASE_URL": server.url, "TMPDIR": str(tmp_path)})
    assert shown.returncode == 1 and "still FAIL" in shown.stdout and "SCRIPTED" not in shown.stdout


@pytest.mark.parametrize("protocol", ["react_text_v1", "native_tools_v1"])
def test_a_real_model_uses_a_tool(protocol, llama_url):
    for question, answer in (("What is 17 times 23?", "391"), ("What is 905 plus 78?", "983")):
        config = EXAMPLES / "calculator.yaml"
        done = qitos(
            "run",
            config,
            question,
            "--set",
            f"protocol={protocol}",
            env={"OPENAI_BASE_URL": llama_url},
        )
        assert answer in done.stdout, done.stderr


def test_a_run_built_in_python_takes_new_limits_but_not_a_new_model():
    Path("mine.py").write_text(
        "from qitos.kit import ReActAgent\n"
        f"agent = ReActAgent(llm={scripted(ADD, DONE)!r}, toolset=['math'])\n"
    )
    subprocess.run([sys.executable, "-c", "import mine; mine.agent.run('Add.', 1)"], check=True)
    resume = ("resume", only_run(), "--agent", "mine:agent", "--set")
    refused = qitos(*resume, "model.temperature=0")
    assert refused.returncode == 2 and "its model is changed in the agent's code" in refused.stderr
    assert qitos(*resume, "max_steps=5").stdout == "3\n"


def test_check_without_a_model_still_checks_the_rest():
    assert "The rest of the config is fine" in qitos("check", write_config(env="host")).stderr
    assert 'Did you mean "math"' in qitos("check", write_config(toolsets=["maths"])).stderr


def test_plugins_are_listed_as_a_table():
    header, *rows = qitos("plugins", "list", "--kind", "parser").stdout.splitlines()
    assert header.split() == ["KIND", "NAME", "DISTRIBUTION", "STATUS", "SUMMARY"]
    assert ["parser", "react", "qitos-kit"] in [row.split()[:3] for row in rows]


def test_an_experiment_shows_a_bar_on_a_terminal():
    screen, terminal = pty.openpty()
    command = [*QITOS, "bench", "run", EXAMPLES / "experiments/offline.yaml", "--output", "out"]
    variables = {**os.environ, "TERM": "xterm", "TTY_COMPATIBLE": "1", "COLUMNS": "100"}
    with subprocess.Popen(
        command, stdout=subprocess.DEVNULL, stderr=terminal, env=variables
    ) as run:
        os.close(terminal)
        shown = b""
        with open(screen, "rb", buffering=0) as stream, contextlib.suppress(OSError):  # at its end
            while chunk := stream.read(4096):
                shown += chunk
    assert run.returncode == 0
    assert "━" in shown.decode() and b"80/80 trials, score 2.5%" in shown
