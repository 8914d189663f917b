"""Containers that work in an image's own folder."""

import os
import subprocess
import sys
from contextlib import closing, contextmanager
from pathlib import Path

import pytest

from qitos import EnvSpec, Task
from qitos.core.errors import EnvError, ToolError
from qitos.envs._container_client import own_label
from qitos.kit import ReActAgent
from qitos.plugins import create
from qitos.testing import EnvConformance

DOCKERFILE = """
FROM {image}
WORKDIR /app
COPY main.py start /app/
RUN mkdir -p /etc && echo root:x:0:0::/:/bin/sh >/etc/passwd && \\
    echo ann:x:1000:1000::/tmp:/bin/sh >>/etc/passwd && chown 1000 /app /app/main.py
ENTRYPOINT ["sh", "/app/start"]
"""


@pytest.fixture
def built(busybox):
    Path("context").mkdir()
    Path("context/Dockerfile").write_text(DOCKERFILE.format(**busybox))
    Path("context/main.py").write_text("answer = 41\n")
    Path("context/start").write_text('echo "$GREETING" >/tmp/started; exec "$@"\n')
    return {"use": "container", "program": "podman", "build": "context", "workspace_mode": "image"}


@contextmanager
def started(spec, workspace):
    with closing(create("env", spec, workspace_root=str(workspace))) as env:
        env.reset()
        yield env


class TestImageMode(EnvConformance):
    @pytest.fixture(autouse=True)
    def _spec(self, busybox):
        self.spec = busybox | {"workspace_mode": "image", "workdir": "/my app"}

    def make_env(self, workspace):
        return create("env", self.spec, workspace_root=str(workspace))


def test_coding_tools_work_on_the_images_files_as_its_user(built, workspace):
    replies = [
        'Action: str_replace(path="/app/main.py", old_str="41", new_str="42")',
        'Action: write_file(path="start", content="mine")',
        'Action: grep_files(pattern="answer")',
        'Action: run_command(command="id -un; pwd; cat /tmp/started")',
        "Final Answer: done",
    ]
    spec = built | {"user": "ann", "entrypoint": True, "variables": {"GREETING": "hello $you"}}
    agent = ReActAgent(llm={"use": "scripted", "replies": replies}, toolset=["coding"])
    result = agent.run("Mend it.", env=spec, workspace=workspace, return_state=True)
    _, refused, found, ran = (record.action_results[0] for record in result.records[:4])
    assert "Permission denied" in refused["error"] and "answer = 42" in str(found)
    assert ran["stdout"] == "ann\n/app\nhello $you\n" and list(workspace.iterdir()) == []


def test_odd_names_and_large_files_are_read_whole(built, workspace):
    names, data = ["-n", "a b'c\nd", "é", os.fsdecode(b"\xff")], os.urandom(2_500_000)
    for name in names:
        (workspace / name).write_bytes(os.fsencode(name))
    with started(built, workspace) as env:
        files = env.get_ops("file")
        assert [e.path for e in files.list_directory()] == sorted([*names, "main.py", "start"])
        assert [files.read(name) for name in names] == [os.fsencode(name) for name in names]
        files.write("new/big", data)
        env.get_ops("process").run("ln -s loop loop; killall -9 sh")
        assert (
            files.read("new/big") == data
            and files.read("new/big", 2_000_000, 3) == data[2_000_000:][:3]
        )
        with pytest.raises(ToolError, match="loop"):
            files.read("loop")


def test_an_image_is_built_again_when_its_folder_changes(built, workspace):
    for text in ("answer = 41\n", "answer = 43\n"):
        Path("context/main.py").write_text(text)
        with started(built, workspace) as env:
            assert env.get_ops("file").read("main.py") == text.encode()


@pytest.mark.parametrize(
    ("dockerfile", "options", "problem"),
    [
        ("FROM {image}\nRUN echo broken step; false", {}, "(?s)could not be built.*broken step"),
        ("FROM localhost/qitos-not-here", {}, "could not be built"),
        ("FROM {image}", {"build": "nowhere"}, "There is no Dockerfile"),
        (DOCKERFILE, {"user": "bob"}, "bob"),
    ],
)
def test_a_bad_image_is_named(built, busybox, workspace, dockerfile, options, problem):
    Path("context/Dockerfile").write_text(dockerfile.format(**busybox))
    with pytest.raises(EnvError, match=problem), started(built | options, workspace):
        pass


def test_a_dead_processs_container_goes_when_the_next_starts(busybox, workspace):
    dead = subprocess.check_output([sys.executable, "-c", "import os; print(os.getpid())"])
    names = [f"qitos-{pid}-{os.urandom(8).hex()}" for pid in (int(dead), os.getpid())]
    for name in names:
        options = ["--name", name, "--label", own_label(), "--network=none"]
        subprocess.run(["podman", "create", *options, busybox["image"], "sh"], check=True)
    try:
        with started(busybox, workspace):
            gone = [subprocess.call(["podman", "container", "exists", name]) for name in names]
        assert gone == [1, 0]
    finally:
        subprocess.run(["podman", "rm", "--force", "--ignore", *names], check=True)


def test_a_container_without_tmux_gets_a_terminal(full_container, workspace):
    hidden = [
        "--env=PATH=/opt/bin",
        "--mount=type=bind,source=" + str(Path("bin").absolute()) + ",target=/opt/bin",
    ]
    Path("bin").mkdir()
    for program in ("sh", "bash", "head", "grep", "mkdir", "sleep", "hostname"):
        Path("bin", program).symlink_to(f"/usr/bin/{program}")
    inside = full_container | {"workspace_mode": "image", "workdir": "/app", "run_args": hidden}
    with started({"use": "tmux", "inside": inside}, workspace) as env:
        terminal = env.get_ops("terminal")
        said = terminal.send("echo $PWD on $(hostname); tmux\n", 60)
        assert "/app on container" in said.text and said.exit_code == 127
        terminal.send("exit\n", 60)
        assert "container" in terminal.send("hostname\n", 60).text
        subprocess.run(["podman", "kill", env.inside.container_name], check=True)
        with pytest.raises(EnvError, match="has died"):
            env.get_ops("process").run("true")


def test_a_tasks_own_env_is_merged_with_the_runs_or_named(workspace, caplog):
    replies = ['Action: run_command(command="ls")', "Final Answer: done"]
    agent = ReActAgent(llm={"use": "scripted", "replies": replies}, toolset=["coding"])
    task = Task("a", "Look.", env_spec=EnvSpec("host", {"workspace_root": str(workspace)}))
    (workspace / "here").touch()
    assert (
        agent.run(task, env="host", return_state=True).records[0].action_results[0]["stdout"]
        == "here\n"
    )
    agent.run(task, env="text-web")
    assert 'replaces the task\'s own env, "host"' in caplog.text
