import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from qitos import StateSchema
from qitos.core.errors import ToolError
from qitos.core.host import HostEnv
from qitos.kit.tool import RunCommand
from qitos.kit.toolset import advanced_coding_tools, coding_tools
from support.agents import CallsInOrder, run_tools
from support.waiting import wait_for_end, wait_until


def shell(*commands):
    return [("run_command", {"command": command}) for command in commands]


def test_pipes_chains_failures_and_closed_stdin(root):
    piped, failed, unknown, reading, garbled, empty = run_tools(
        RunCommand(root),
        *shell(
            "echo a b | tr ' ' '\\n' | wc -l && touch made",
            "echo out; echo err >&2; exit 3",
            "no-such-program",
            "cat",
            r"printf 'a\377b'",
            " ",
        ),
    )
    assert piped["stdout"].strip() == "2" and (root / "made").exists()
    assert failed == {
        "status": "success",
        "returncode": 3,
        "stdout": "out\n",
        "stderr": "err\n",
        "truncated": False,
    }
    assert (unknown["returncode"], reading["returncode"]) == (127, 0)
    assert (garbled["stdout"], empty["error"]) == ("a\ufffdb", "The command is empty.")


def test_pytest_sees_a_fix_of_the_same_size(root, put, monkeypatch):
    monkeypatch.delenv("PYTHONDONTWRITEBYTECODE", raising=False)
    monkeypatch.setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")
    put({"test_calc.py": "from calc import add\ndef test_add():\n    assert add(1, 2) == 3\n"})
    _, broken, _, fixed = run_tools(
        coding_tools(root, shell_timeout=120),
        ("create", {"path": "calc.py", "content": "def add(a, b):\n    return a - b\n"}),
        *shell("python -c 'import calc; print(calc.add(1, 2))'"),
        ("str_replace", {"path": "calc.py", "old_str": "a - b", "new_str": "a + b"}),
        *shell("python -m pytest -q"),
    )
    assert broken["stdout"] == "-1\n"
    assert fixed["returncode"] == 0 and "1 passed" in fixed["stdout"]


def test_a_timeout_kills_everything_and_keeps_the_output(root):
    command = """
        sleep 300 & echo $!
        (trap '' TERM; exec sleep 300) & echo $!
        setsid sleep 300 & echo $!
        set -m; (sleep 300 & echo $!)
        wait
    """
    (result,) = run_tools(RunCommand(root, shell_timeout=1.5), *shell(command))
    assert (result["returncode"], result["timed_out"]) == (124, True)
    assert "timed out after 1.5 seconds" in result["error"]
    pids = result["stdout"].split()
    assert len(pids) == 4
    wait_for_end(pids, seconds=2)


def test_a_background_child_outlives_its_command_but_not_the_run(root):
    started, later = run_tools(
        RunCommand(root),
        *shell(
            "(while echo noise >&2; do touch alive; sleep 0.02; done) & echo $!",
            "for _ in 1 2 3; do rm -f alive; until [ -e alive ]; do sleep 0.02; done; done",
        ),
    )
    assert (started["returncode"], later["returncode"]) == (0, 0)
    wait_for_end([started["stdout"]], seconds=2)


def test_long_output_keeps_its_head_and_tail(root):
    (result,) = run_tools(RunCommand(root), *shell("seq 500000; seq 500000 >&2"))
    for stream in (result["stdout"], result["stderr"]):
        assert stream.startswith("1\n2\n") and stream.endswith("499999\n500000\n")
        assert "bytes left out" in stream and len(stream) < 13_000
    assert result["truncated"] and result["returncode"] == 0


def test_secrets_are_inherited_only_when_listed(root, monkeypatch):
    for name in ("ONE_API_KEY", "TWO_TOKEN", "THREE_PASSWORD", "ORDINARY"):
        monkeypatch.setenv(name, f"value-of-{name}")
    (result,) = run_tools(
        RunCommand(root, pass_env=["TWO_TOKEN"]),
        *shell("echo ${ONE_API_KEY:+1} ${TWO_TOKEN:+2} ${THREE_PASSWORD:+3} ${ORDINARY:+4}"),
        env=HostEnv(root, pass_env=["THREE_PASSWORD"]),
    )
    assert result["stdout"] == "2 3 4\n"


def test_cancelling_a_run_kills_its_command(root):
    calls = shell("echo $$ > tmp; mv tmp pid; sleep 300")
    engine = CallsInOrder(calls, toolset=[RunCommand(root, shell_timeout=300)]).build_engine()

    def cancel_once_started():
        wait_until((root / "pid").exists)
        engine.cancel()

    threading.Thread(target=cancel_once_started, daemon=True).start()
    assert engine.run("Wait.").state.stop_reason == "cancelled_immediate"
    wait_for_end([(root / "pid").read_text()], seconds=2)


def test_a_run_that_ends_spares_the_commands_of_another_in_the_same_env(root):
    env, tool = HostEnv(root), RunCommand()
    with ThreadPoolExecutor() as pool:
        waiting = shell("touch started; until [ -e go ]; do sleep 0.01; done")
        slow = pool.submit(run_tools, tool, *waiting, env=env)
        run_tools(tool, *shell("until [ -e started ]; do sleep 0.01; done"), env=env)
        (root / "go").touch()
        assert slow.result()[0]["returncode"] == 0


def test_process_ops_feed_stdin_and_close_only_their_own(root):
    mine, other = HostEnv(root), HostEnv(root)
    ops = mine.get_ops("process")
    assert ops.run(["wc", "-c"], stdin=b"x" * 10**6).stdout.strip() == "1000000"
    assert ops.run(["no-such-program"]).returncode == 127
    with pytest.raises(ToolError, match="cannot start"):
        ops.run("echo \0")
    first, second = ops.within(".").start("cat"), other.get_ops("process").start("cat")
    mine.close()
    mine.close()
    assert first.poll() is not None and second.poll() is None
    other.close()


def test_background_commands(root):
    results = run_tools(
        advanced_coding_tools(root),
        ("background_start", {"command": "echo one; echo two >&2; cat; exit 4"}),
        ("background_read", {"command_id": "bg1", "wait": 60}),
        ("background_read", {"command_id": "bg1"}),
        ("background_start", {"command": "seq 200000; touch printed; sleep 300"}),
        ("background_start", {"command": "echo $$ > pid; sleep 300"}),
        *shell("until [ -e printed -a -s pid ]; do sleep 0.01; done"),
        ("background_stop", {"command_id": "bg2"}),
        ("background_read", {"command_id": "bg3"}),
        ("background_read", {"command_id": "bg9"}),
    )
    _, done, again, _, _, _, stopped, running, unknown = results
    assert (done["output"], done["returncode"], again["output"]) == ("one\ntwo\n", 4, "")
    assert not stopped["running"] and stopped["truncated"]
    assert stopped["output"].endswith("200000\n")
    assert running["running"] and "returncode" not in running
    assert "no background command" in unknown["error"]
    wait_for_end([(root / "pid").read_text()], seconds=2)


def test_a_background_command_from_before_a_resume_is_reported_lost(root):
    context = {"state": StateSchema(metadata={"background_commands": 1}), "run_id": "resumed"}
    registry = advanced_coding_tools(root)
    with pytest.raises(ToolError, match=r"bg1 .* lost"):
        registry.call("background_read", context, command_id="bg1")
    assert registry.call("background_start", context, command="true")["command_id"] == "bg2"
    registry.teardown(context)
