"""What an agent writes back holds the user's secrets, and no secret goes anywhere else."""

import json
from pathlib import Path

import pytest

import qitos
from qitos import Action, Decision, tool
from qitos.core.secrets import redact, register_secret
from qitos.kit import ReActAgent
from support.agents import CallsInOrder, files_of, react, run, run_tools
from support.secrets import own_secrets

__all__ = ["own_secrets"]

STRIPE, MAIL, ODD = "sk_test_4eC39Hq7Lyjw", "SG.b7Qp2mXv9Rt4", "p$w`d'9\"&/Zq41x"
ENV = f"STRIPE_KEY={STRIPE}\nDEBUG=0\nMAIL_KEY={MAIL}\n"
SEEN = "STRIPE_KEY=[redacted]\nDEBUG=0\nMAIL_KEY=[redacted]\n"
EDITED, WANTED = (text.replace("DEBUG=0", "DEBUG=1") for text in (SEEN, ENV))
FILE = Path("project/.env")
KIT = ["editor", "codebase", "shell"]


@pytest.fixture(autouse=True)
def project(own_secrets):
    for secret in (STRIPE, MAIL, ODD):
        register_secret(secret)
    FILE.parent.mkdir()
    FILE.write_text(ENV)


def call(*calls, tools=KIT):
    results = run_tools(list(tools), *calls, workspace="project", trace=True)
    stored = b"".join(files_of("runs").values()).decode()
    assert STRIPE not in stored and MAIL not in stored
    return results


def write(content, path=".env"):
    return "write_file", {"path": path, "content": content}


def shell(command):
    return "run_command", {"command": command}


def replace(old, new):
    return "str_replace", {"path": ".env", "old_str": old, "new_str": new}


def is_refused(result):
    return result["status"] == "error" and "[redacted!]" in result["error"]


@pytest.mark.parametrize(
    "edit",
    [
        write(EDITED),
        ("create", {"path": ".env", "content": EDITED}),
        replace("=[redacted]\nDEBUG=0", "=[redacted]\nDEBUG=1"),
        replace(SEEN, EDITED),
        ("replace_lines", {"path": ".env", "start_line": 1, "end_line": 3, "replacement": EDITED}),
        shell(f"cat > .env <<'EOF'\n{EDITED}EOF"),
        shell(f"cat <<END > .env\n{EDITED}END\ncat .env"),
        shell(f"cd . && tee .env <<EOF\n{EDITED}EOF\n"),
        shell(f"printf {EDITED!r} > .env"),
        shell(r"sed -i '/STRIPE_KEY=\[redacted\]/{n;s/0/1/}' .env"),
    ],
)
def test_an_edit_keeps_each_key(edit):
    assert call(("view", {"path": ".env"}), edit)[1]["status"] == "success"
    assert FILE.read_text() == WANTED


@pytest.mark.parametrize("marker", ["[REDACTED]", "[Redacted]"])
def test_a_marker_in_other_letters_replaces_no_key(marker):
    text = EDITED.replace("[redacted]", marker)
    for result in call(write(text), shell(f"cat > .env <<'EOF'\n{text}EOF")):
        assert f'"{marker}" could replace a secret' in result["error"]
    assert FILE.read_text() == ENV
    call(write(text, ".env.example"))
    assert Path("project/.env.example").read_text() == text


def test_keys_follow_their_names():
    call(
        write("MAIL_KEY=[redacted]\n"),
        ("insert", {"path": ".env", "insert_line": 0, "new_str": "# MAIL_KEY=[redacted]"}),
        replace("# MAIL_KEY=[redacted]", 'SMTP_KEY="[redacted]"'),
    )
    assert FILE.read_text() == f'SMTP_KEY="{MAIL}"\nMAIL_KEY={MAIL}\n'


def test_secrets_of_one_name_follow_their_sections():
    live, test = "live:\n  port: 1\n  password: {}\n", "test:\n  port: 2\n  password: {}\n"
    FILE.write_text((live + test).format(STRIPE, MAIL))
    call(write((test + live).format("[redacted]", "[redacted]")))
    assert FILE.read_text() == (test + live).format(MAIL, STRIPE)
    assert is_refused(call(write("other:\n  password: [redacted]\n"))[0])
    assert FILE.read_text() == (test + live).format(MAIL, STRIPE)


@pytest.mark.parametrize("markers", [1, 3])
def test_a_key_of_several_lines_read_whole_or_numbered(markers):
    lines = [f"MIIq{n}Zx8Vb{n}Kd3Wp7Ty{n}Lm5Nc2Rf{n}Hs9" for n in range(3)]
    frame = "-----BEGIN KEY-----\n{}\n-----END KEY-----"
    register_secret(pem := frame.format("\n".join(lines)))
    FILE.write_text(f"{pem}\n")
    seen = "[redacted]" if markers == 1 else frame.format("\n".join(["[redacted]"] * 3))
    shown, _ = call(("view", {"path": ".env"}), write(f"# signing\n{seen}\n"))
    assert shown["content"].count("[redacted]") == 3
    assert FILE.read_text() == f"# signing\n{pem}\n"


def test_a_secret_that_the_shell_would_change_needs_a_quoted_heredoc():
    FILE.write_text(f"PW={ODD}\n")
    refused, _ = call(
        shell('echo "PW=[redacted] " > .env'), shell("cat >.env <<'X'\nA=1\nPW=[redacted]\nX")
    )
    assert "<<'EOF'" in refused["error"] and FILE.read_text() == f"A=1\nPW={ODD}\n"


def test_a_users_tool_that_fails_halfway_and_is_retried():
    attempts = []

    @tool(max_retries=1)
    def save(path: str, lines: list[str]):
        attempts.append(Path(path).write_text(""))
        if len(attempts) == 1:
            raise OSError("busy")
        Path(path).write_text("".join(lines))

    call(("save", {"path": str(FILE), "lines": EDITED.splitlines(True)}), tools=[save])
    assert FILE.read_text() == WANTED


def test_a_folder_given_apart_decides_which_file_is_meant():
    def save(folder: str, name: str, text: str):
        Path(folder, name).write_text(text)

    Path(".env").write_text(f"STRIPE_KEY={MAIL}\nDEBUG=0\nMAIL_KEY={STRIPE}\n")
    call(("save", {"folder": "project", "name": ".env", "text": EDITED}), tools=[save])
    assert FILE.read_text() == WANTED


def test_a_users_tool_that_takes_parsed_data():
    def save(path: str, data: dict):
        Path(path).write_text(json.dumps(data))

    save(str(FILE), {"stripe": STRIPE, "mail": MAIL})
    data = {"mail": "[redacted]", "stripe": "[redacted]"}
    call(("save", {"path": str(FILE), "data": data}), tools=[save])
    assert json.loads(FILE.read_text()) == {"mail": MAIL, "stripe": STRIPE}


@pytest.mark.parametrize(
    "leak",
    [
        ("lookup", {"query": "who owns [redacted]"}),
        ("download", {"url": "http://x.invalid/?STRIPE_KEY=[redacted]", "path": str(FILE)}),
        shell("echo STRIPE_KEY=[redacted] | tee out > .env"),
        shell("echo 'STRIPE_KEY=[redacted]' > out; cat .env"),
        write(SEEN, "out"),
        write("NEW_KEY=[redacted]\n"),
    ],
)
def test_a_secret_goes_nowhere_else_however_often_it_is_asked(leak):
    got = []

    def lookup(query: str):
        got.append(query)

    def download(url: str, path: str):
        got.append(url)

    results = call(("view", {"path": ".env"}), leak, leak, tools=[*KIT, lookup, download])
    assert all(map(is_refused, results[1:]))
    assert not got and not Path("project/out").exists() and FILE.read_text() == ENV


def test_the_markers_own_text_stays_editable():
    FILE.write_text(f"# logs show [redacted]\n{ENV}")
    Path("project/memo").write_text("Mr [redacted] called.\n")
    call(
        ("view", {"path": "memo"}),
        write("Mr [redacted] wrote to [redacted].\n", "memo"),
        write("About Mr [redacted]", "summary"),
        write(f"# logs show [redacted]\n{EDITED}"),
        write("KEY=[redacted!]", "example"),
    )
    assert {name: data.decode() for name, data in files_of("project").items()} == {
        "memo": "Mr [redacted] wrote to [redacted].\n",
        "summary": "About Mr [redacted]",
        ".env": f"# logs show [redacted]\n{WANTED}",
        "example": "KEY=[redacted]",
    }


def test_notes_keep_the_marker():
    add = "task_create", {"subject": "Rotate STRIPE_KEY=[redacted]"}
    assert call(("view", {"path": ".env"}), add, tools=["editor", "task"])[1]["status"] == "success"


def test_after_a_resume_and_in_a_fork():
    replies = 'Action: view(path=".env")', f"Action: create(path='.env', content={EDITED!r})"
    first = run(react(*replies, toolset=KIT), workspace="project", max_steps=1)
    for go_on in (qitos.fork, qitos.resume):
        FILE.write_text(ENV)
        at = {"step": 1, "workspace": "project"} if go_on is qitos.fork else {}
        go_on(first.run_dir, agent=react(replies[1], toolset=KIT), max_steps=2, **at)
        assert FILE.read_text() == WANTED
    assert qitos.rerun(first.run_dir, react("", toolset=KIT)).matched


def test_in_a_child_that_is_handed_what_its_parent_read():
    @tool(composite=True)
    def delegate(text: str):
        return CallsInOrder([write(text)], toolset=["codebase"]).run("Save it.")

    class Parent(ReActAgent):
        def decide(self, state, observation):
            return Decision.act([Action("delegate", {"text": redact(WANTED)})])

    Parent(toolset=[delegate]).run("Edit.", workspace="project", max_steps=1)
    assert FILE.read_text() == WANTED
