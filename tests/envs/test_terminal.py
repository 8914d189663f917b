import json
import time
from contextlib import closing

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import qitos
from qitos.core.errors import ToolError
from qitos.kit import SendTerminalKeys, TerminusAgent, TmuxEnv
from qitos.plugins import create
from support.agents import run_tools
from support.programs import require_program

LONG = 60  # a wait that the prompt must cut short


@pytest.fixture(autouse=True)
def _tmux():
    require_program("tmux")


@pytest.fixture
def terminal(workspace):
    with closing(TmuxEnv(workspace)) as env:
        env.reset()
        yield env.get_ops("terminal")


def wait_for(terminal, text):
    deadline = time.monotonic() + LONG
    while text not in terminal.screen():
        assert time.monotonic() < deadline, terminal.screen()
        time.sleep(0.01)


def send_all(workspace, *keystrokes, env="tmux", duration=LONG):
    calls = [
        ("send_terminal_keys", {"keystrokes": k, "duration_sec": duration}) for k in keystrokes
    ]
    return run_tools(SendTerminalKeys(), *calls, env=env, workspace=str(workspace))


def test_each_call_waits_for_its_commands_and_gives_only_new_output(workspace):
    first, scrolled, lines, cleared = send_all(
        workspace, "X=é日; echo $X\n", "seq 100\n", "echo a\nsleep 0.2; echo $X\nfalse\n", "clear\n"
    )
    assert first == {"status": "success", "content": "$ X=é日; echo $X\né日\n$", "returncode": 0}
    assert scrolled["content"].split("\n") == ["$ seq 100", *map(str, range(1, 101)), "$"]
    assert lines["content"] == "$ echo a\na\n$ sleep 0.2; echo $X\né日\n$ false\n$"
    assert lines["returncode"] == 1
    assert cleared["content"] == "$"


def test_a_flood_is_bounded_and_exit_gives_a_new_shell(workspace):
    flood, _, after = send_all(
        workspace, "yes | head -n 20000; echo end\n", "exit\n", "echo back\n"
    )
    assert flood["truncated"] and flood["content"].endswith("y\nend\n$")
    assert after["content"] == "$ echo back\nback\n$"


def test_an_empty_call_collects_a_command_that_outlasted_its_wait(terminal, workspace):
    started = terminal.send("until [ -e go ]; do sleep 0.01; done; echo $((6*7)); (exit 4)\n", 0.05)
    assert started.exit_code is None and "42" not in started.text
    (workspace / "go").touch()
    wait_for(terminal, "42\n$")
    finished = terminal.send("", LONG)
    assert finished.exit_code == 4 and finished.text.endswith("42\n$")


def test_a_background_job_gets_the_whole_wait(terminal):
    assert terminal.send("sleep 5 &\n", 0.3).exit_code is None


def test_named_keys_and_full_screen_programs(terminal):
    terminal.send("echo again\n", LONG)
    terminal.send("Up", 0)
    assert "again\n$" in terminal.send("Enter", LONG).text
    terminal.send(r"printf '\e[?1049h\e[Hfull%s' screen; read; printf '\e[?1049l'" + "\n", 0)
    wait_for(terminal, "fullscreen")
    assert terminal.send("", 0).text == "fullscreen"
    assert "again" not in terminal.send("Enter", LONG).text


def test_a_read_while_the_screen_switches_repeats_no_old_output(terminal):
    terminal.send("echo old$((1))\n", LONG)
    flicker = r"while :; do printf '\e[?1049h\e[2Jfull'; sleep 0; printf '\e[?1049l'; sleep 0; done"
    reads = [terminal.send(flicker + "\n", 0).text]
    reads += [terminal.send("", 0).text for _ in range(200)]
    assert not any("old1" in text for text in reads)


def test_keystrokes_arrive_unchanged(terminal, workspace):
    syntax = st.sampled_from(["#{pid}", " ; ", "\\;", "$HOME", "~", "'", '"', "-l", "%end 1 1 1"])
    plain = st.characters(min_codepoint=32, exclude_categories=["C"])

    @settings(max_examples=25)
    @given(st.lists(syntax | plain, max_size=30).map("".join))
    def check(text):
        terminal.send("clear; echo read$((1))ng; head -n 1 > got\n", 0)
        wait_for(terminal, "read1ng")
        assert terminal.send(f"{text}.\n", LONG).exit_code == 0
        assert (workspace / "got").read_text() == f"{text}.\n"
        terminal.send("clear\n", LONG)

    check()


def test_bad_input_goes_back_to_the_model(workspace):
    assert "0 or more" in send_all(workspace, "ls\n", duration=-1)[0]["error"]
    assert "At most 100000" in send_all(workspace, "x" * 100_001)[0]["error"]


@pytest.mark.parametrize("spec", ["sandbox", "full_container"], indirect=True)
def test_the_terminal_runs_inside_another_env(spec, workspace):
    (seen,) = send_all(workspace, "hostname | tee name\n", env={"use": "tmux", "inside": spec})
    assert (workspace / "name").read_text() == f"{spec['use']}\n"
    assert spec["use"] in seen["content"]


def as_json(analysis, keys, complete):
    commands = [{"keystrokes": text, "duration": seconds} for text, seconds in keys]
    return json.dumps({"analysis": analysis, "commands": commands, "task_complete": complete})


def as_xml(analysis, keys, complete):
    commands = "".join(f'<keystrokes duration="{s}">{text}</keystrokes>' for text, s in keys)
    ending = f"<task_complete>{str(complete).lower()}</task_complete></response>"
    return f"<response><analysis>{analysis}</analysis><commands>{commands}</commands>{ending}"


@pytest.mark.parametrize(
    ("protocol", "write"), [(None, as_json), ("terminus_xml_v1", as_xml)], ids=["json", "xml"]
)
def test_terminus_drives_a_repl_and_interrupts_a_command(protocol, write, workspace, monkeypatch):
    plan = [  # what must have appeared, and what is typed then
        ("Use Python", "python3 -q\n", 0.1),
        (">>>", "print(17 * 23)\n", 0.1),
        ("391", "import time; print('sleep' + 'ing'); time.sleep(600)\n", 0.1),
        ("sleeping", "C-c", 0.1),
        ("KeyboardInterrupt\n>>>", "C-d", 10),
        ("$", "sh -c 'echo $((40 + 2)); exec sleep 600'\n", 0.1),
        ("42", "C-c", 10),
    ]

    def model(messages, **options):
        assert ("<keystrokes" in messages[0]["content"]) == (write is as_xml)
        typed = sum("typing" in message["content"] for message in messages[2::2])
        latest = max([0, *(i for i, m in enumerate(messages) if "typing" in m["content"])])
        seen = "\n".join(message["content"] for message in messages[latest + 1 :: 2])
        if typed == len(plan):
            return write(seen.splitlines()[-1], [], True)
        awaited, text, seconds = plan[typed]
        if all(part in seen for part in awaited.split("\n")):
            return write("typing", [(text, seconds)], False)
        return write("waiting", [("", 0.1)], False)

    agent = TerminusAgent(llm=model)
    options = {"env": "tmux", "workspace": str(workspace), "protocol": protocol}
    result = agent.run("Use Python.", max_steps=300, return_state=True, **options)
    assert result.state.final_result == "[exit status 130]"

    monkeypatch.setenv("PATH", "")
    assert qitos.rerun(result.run_dir, agent, **options).matched


def test_terminus_looks_again_after_a_pause_and_confirms_a_hasty_end(workspace):
    replies = [
        as_json("start", [("until [ -e go ]; do sleep 0.01; done; echo $((6*7))\n", 0)], False),
        as_json("wait", [], False),
        as_json("done", [("touch flag\n", 10)], True),
        as_json("It is 42.", [], True),
    ]
    turns = []

    def model(messages, **options):
        turns.append(messages[-1]["content"])
        if len(turns) == 2:
            (workspace / "go").touch()
        return replies[len(turns) - 1]

    agent = create("agent", {"use": "terminus", "llm": model})
    answer = agent.run("Count.", env="tmux", workspace=str(workspace))
    assert answer == "It is 42." and (workspace / "flag").exists()
    assert "42" not in turns[1] and "42" in turns[2] and "say so again" in turns[3]


def test_the_tool_runs_by_itself_on_the_env_that_it_is_given(tmp_path):
    with closing(TmuxEnv(tmp_path)) as env:
        env.reset()
        result = SendTerminalKeys().run("expr 6 + 7\n", 20, runtime_context={"env": env})
    assert (result["returncode"], result["content"].split("\n")[1]) == (0, "13")
    with pytest.raises(ToolError, match='needs an env with "terminal" ops'):
        SendTerminalKeys().run(keystrokes="ls\n")
