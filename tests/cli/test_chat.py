import json
import os
import pty
import subprocess
from pathlib import Path

import pytest
from click.testing import CliRunner

import qitos
from qitos.cli._main import cli
from support.cli import QITOS, scripted, write_config
from support.http import Reply, completion, serve

USAGE = {"prompt_tokens": 900, "completion_tokens": 100, "total_tokens": 1000, "cost": 0.25}


@pytest.fixture
def server():
    with serve(lambda request: completion("Final Answer: Yes.", usage=USAGE)) as server:
        model = {"use": "openai-compatible", "model": "m", "base_url": f"{server.url}/v1"}
        write_config(model=model, protocol="react-text-v1", agent={"system_prompt": "Be brief."})
        yield server


def chat(*lines, options=()):
    return CliRunner().invoke(cli, ["chat", "agent.json", *options], input="\n".join(lines))


def sent(server):
    return [json.dumps(request.json["messages"]) for request in server.requests]


def test_commands_reach_no_model_and_the_cost_adds_up(server):
    lines = ("/help", "/usr/bin?", "Two", "/History", "/nope", "/new", "Three", "/cost", "/exit")
    done = chat(*lines, "Four")
    assert done.stdout == "Yes.\n" * 3
    assert ["/usr/bin?" in request for request in sent(server)] == [True, True, False]
    for told in (
        "/history  Show",
        "This turn: 1,000 tokens, $0.2500. In all: 2,000 tokens, $0.5000.",
        "You: Two\nAgent: Yes.\nRun: ",
        "There is no command /nope.",
        "\nIn all: 3,000 tokens, $0.7500.",
    ):
        assert told in done.stderr


def test_agents_md_is_read_on_request_as_it_stands_and_is_recorded(server):
    Path("project").mkdir()
    Path("project/agents.md").write_text("Keep ${HOME} tidy.", encoding="utf-8-sig")
    chat("Hi", options=["--workspace", "project", "--logdir", "plain"])
    assert chat("Hi", options=["--workspace", "project", "--agents-md"]).exit_code == 0
    without, with_it = sent(server)
    assert "tidy" not in without
    assert "Be brief." in with_it and "\\nKeep ${HOME} tidy." in with_it
    Path("project/agents.md").unlink()
    assert qitos.rerun(next(Path("runs").iterdir())).matched


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda path: None, "AGENTS.md"),
        (lambda path: path.write_text("a" * 100_001), "over 100,000 bytes"),
        (lambda path: path.write_text("Hi", encoding="utf-16"), "utf-8"),
        (lambda path: path.symlink_to(Path("agent.json").absolute()), "outside"),
    ],
)
def test_an_unusable_agents_md_is_refused(make, cause):
    write_config(model=scripted("Final Answer: Yes."), workspace="project")
    Path("project").mkdir()
    make(Path("project/AGENTS.md"))
    done = chat("Hi", options=["--agents-md"])
    assert (done.exit_code, done.stdout) == (2, "") and cause in done.stderr


def test_in_a_terminal_a_line_of_an_earlier_chat_is_recalled_and_edited():
    pytest.importorskip("readline")
    secret = "a-long-secret-of-this-test"
    write_config(model=scripted("Final Answer: Yes."))
    env = {**os.environ, "TERM": "xterm", "MY_API_KEY": secret, "INPUTRC": os.devnull}

    def type_in(*lines):
        keyboard, terminal = pty.openpty()
        streams = dict.fromkeys(("stdin", "stdout", "stderr"), terminal)
        with subprocess.Popen([*QITOS, "chat", "agent.json"], env=env, **streams) as process:
            os.close(terminal)
            for line in lines:
                shown = b""
                while not shown.endswith(b"You: "):
                    shown += os.read(keyboard, 4096)
                os.write(keyboard, line.encode())
            assert process.wait(60) == 0
        os.close(keyboard)

    type_in("Is it red?\n", f"Use {secret}\n", "\x04")
    type_in("\x1b[A\x1b[D now\n", "\x04")  # Up, Left
    assert secret not in Path("runs/.chat_history").read_text()
    manifests = [json.loads(path.read_text()) for path in Path("runs").glob("*/manifest.json")]
    assert "Is it red now?" in [manifest["task"]["objective"] for manifest in manifests]


def test_a_line_that_the_server_refuses_does_not_spoil_the_later_turns(server):
    answer = server.answer
    refusal = Reply({"error": {"message": "Filtered."}}, 400)
    server.answer = lambda request: refusal if b"boom" in request.body else answer(request)
    done = chat("Hello", "boom", "Again")
    assert done.stdout == "Yes.\n" * 2
    assert "left out of the conversation" in done.stderr
    assert "Hello" in sent(server)[-1]
