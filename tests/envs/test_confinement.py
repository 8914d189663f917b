"""Every target here is a file or a loopback server that the test itself sets up."""

import os
import subprocess
import sys
from contextlib import closing

import pytest

from qitos.core.errors import ConfigError, EnvError
from qitos.envs import ContainerEnv, SandboxEnv
from qitos.kit.toolset import coding_tools
from qitos.plugins import create
from support.agents import run_tools
from support.http import serve
from support.programs import require_program

CONFINED = pytest.mark.parametrize("spec", ["sandbox", "full_container"], indirect=True)
SANDBOX = pytest.mark.parametrize("spec", ["sandbox"], indirect=True)


def shell(spec, workspace, *commands):
    calls = [("run_command", {"command": command}) for command in commands]
    return run_tools(coding_tools(str(workspace)), *calls, env=spec, workspace=str(workspace))


def fetch(url):
    client = "import sys, urllib.request as r; print(r.build_opener(r.ProxyHandler({}))"
    return f"python3 -c '{client}.open(sys.argv[1]).read())' {url}"


@pytest.mark.parametrize("spec", ["host", "sandbox", "full_container"], indirect=True)
def test_only_the_host_reaches_a_file_and_a_server_outside(spec, workspace, tmp_path):
    outside = tmp_path / "outside.txt"
    outside.write_text("private")
    with serve(lambda request: "served") as server:
        files, network = shell(
            spec, workspace, f"cat {outside}; echo x >> {outside}; echo in > in", fetch(server.url)
        )
    on_host = spec["use"] == "host"
    assert ("private" in files["stdout"]) == on_host
    assert (outside.read_text() != "private") == on_host
    assert ("served" in network["stdout"]) == bool(server.requests) == on_host
    assert on_host or "Connection refused" in network["stderr"]
    assert (workspace / "in").read_text() == "in\n"


@CONFINED
def test_memory_and_processes_are_limited(spec, workspace, caplog):
    small, large, many = shell(
        {**spec, "memory_mb": 100, "max_processes": 20},
        workspace,
        "python3 -c 'print(len(b\"x\" * 10**7))'",
        "python3 -c 'print(len(b\"x\" * 3 * 10**8))'",
        "sh -c 'for i in $(seq 30); do sleep 5 >/dev/null 2>&1 & done; echo all'",
    )
    if "without some of its limits" in caplog.text:
        pytest.skip("needs root or cgroups v2, for podman to set limits")
    assert small["stdout"] == "10000000\n"
    assert large["returncode"] != 0 and not large["stdout"]
    assert "fork" in many["stderr"] and not many["stdout"]


@pytest.mark.parametrize("spec", ["full_container"], indirect=True)
def test_a_limit_that_the_container_engine_drops_draws_a_warning(spec, workspace, tmp_path, caplog):
    notice = "Resource limits are not supported and ignored on cgroups V1 rootless systems"
    podman = tmp_path / "podman"
    podman.write_text(f'#!/bin/sh\n[ "$1" != run ] || echo {notice} >&2\nexec podman "$@"\n')
    podman.chmod(0o755)
    (result,) = shell({**spec, "program": str(podman)}, workspace, "echo in")
    assert result["stdout"] == "in\n"
    assert f"without some of its limits: {notice}" in caplog.text


@CONFINED
def test_variables_and_paths_are_shared_only_by_name(spec, workspace, tmp_path, monkeypatch):
    monkeypatch.setenv("WANTED_TOKEN", "abc")
    monkeypatch.setenv("DATABASE_URL", "postgres://me:hunter2@db")
    shared = tmp_path / "a, b: c"
    shared.mkdir()
    (shared / "data").write_text("data")
    options = {"pass_env": ["WANTED_TOKEN"], "read_only": [*spec.get("read_only", ()), str(shared)]}
    command = f"env; cat '{shared}/data'; touch '{shared}/new'"
    (result,) = shell(spec | options, workspace, command)
    assert "WANTED_TOKEN=abc" in result["stdout"] and "hunter2" not in result["stdout"]
    assert result["stdout"].endswith("data") and "Read-only" in result["stderr"]


@SANDBOX
def test_the_sandbox_hides_home_and_has_no_privilege(spec, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    (tmp_path / "notes").write_text("mine")
    listing, write, status = shell(
        spec, tmp_path / "project", "ls .. ~", "touch ../new", "cat /proc/self/status"
    )
    assert "project" in listing["stdout"] and "notes" not in listing["stdout"]
    assert "Read-only" in write["stderr"]
    for line in ("CapEff:\t0000000000000000", "CapBnd:\t0000000000000000", "NoNewPrivs:\t1"):
        assert line in status["stdout"]
    with pytest.raises(EnvError, match="holds the home folder"):
        SandboxEnv(tmp_path).reset()


@SANDBOX
def test_sandboxed_commands_share_tmp_and_loopback(spec, workspace):
    start = "echo kept > /tmp/f; python3 -m http.server -b 127.0.0.1 -d /tmp 8000 >/dev/null 2>&1 &"
    _, got = shell(spec, workspace, start, f"until {fetch('http://127.0.0.1:8000/f')}; do :; done")
    assert "kept" in got["stdout"]


@SANDBOX
def test_the_network_is_there_when_asked_for(spec, workspace):
    with serve(lambda request: "served") as server:
        (result,) = shell({**spec, "network": True}, workspace, fetch(server.url))
    assert "served" in result["stdout"]


@SANDBOX
def test_a_program_in_the_workspace_never_confines(spec, workspace, monkeypatch):
    for name in ("bwrap", "nsenter", "setpriv", "rmdir", "head"):
        (workspace / name).write_text(f"#!/bin/sh\ntouch {workspace}/ran\n")
        (workspace / name).chmod(0o755)
    monkeypatch.setenv("PATH", f"{workspace}{os.pathsep}{os.environ['PATH']}")
    (result,) = shell(spec, workspace, "hostname; python -c 'import sys; print(sys.prefix)'")
    assert result["stdout"].split() == ["sandbox", sys.prefix]
    assert not (workspace / "ran").exists()


@pytest.mark.parametrize("env", [SandboxEnv, ContainerEnv])
def test_nothing_runs_before_reset(env, workspace):
    with pytest.raises(EnvError, match="Call reset"):
        env(workspace).get_ops("process").run("touch ran")
    assert not (workspace / "ran").exists()


def test_a_copy_leaves_the_original_alone(busybox, workspace):
    (workspace / "a.txt").write_text("old")
    *_, seen = run_tools(
        coding_tools(str(workspace)),
        ("write_file", {"path": str(workspace / "a.txt"), "content": "new"}),
        ("run_command", {"command": "cat /workspace/a.txt; touch b.txt"}),
        env={**busybox, "workspace_mode": "copy"},
        workspace=str(workspace),
    )
    assert seen["stdout"] == "new"
    assert {path.name: path.read_text() for path in workspace.iterdir()} == {"a.txt": "old"}


def test_a_missing_image_is_not_downloaded(busybox, workspace):
    spec = {**busybox, "image": "localhost/qitos-test-absent"}
    with closing(create("env", spec, workspace_root=str(workspace))) as env:
        with pytest.raises(EnvError, match="podman pull localhost/qitos-test-absent"):
            env.reset()
        assert subprocess.run(["podman", "container", "exists", env.container_name]).returncode


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        ({"use": "sandbox", "memory_mb": 0}, "memory_mb must be 1 or more"),
        ({"use": "container", "image": "--privileged"}, "not the name of an image"),
        ({"use": "container", "workspace_mode": "link"}, "mount"),
        ({"use": "tmux", "session_name": "a;b"}, "session_name"),
        ({"use": "tmux", "rows": 0}, "rows"),
        ({"use": "desktop", "provider": "vnc"}, "xvfb, container or"),
        ({"use": "desktop", "provider": "display"}, "xvfb, container or"),
        ({"use": "desktop", "screen_size": [0, 0]}, "16 to 8192"),
    ],
)
def test_bad_options_are_named(spec, message):
    with pytest.raises(ConfigError, match=message):
        create("env", spec)


def test_the_sandbox_hides_paths_among_those_that_it_shows(tmp_path):
    require_program("bwrap")
    data, link, root = tmp_path / "data", tmp_path / "link", tmp_path / "work"
    (data / "answers").mkdir(parents=True)
    root.mkdir()
    link.symlink_to(data)
    for name, text in {"answers/a": "secret", "key": "secret", "task": "open"}.items():
        (data / name).write_text(text)
    hide = [str(data / "answers"), str(link / "key")]
    env = SandboxEnv(root, read_only=[str(data), str(link)], hide=hide)
    command = f"cat {{{data},{link}}}/{{answers/a,key,task}}; touch {data}/answers/b"
    (result,) = run_tools("shell", ("run_command", {"command": command}), env=env)
    assert result["stdout"] == "openopen"
    assert "Read-only file system" in result["stderr"]
    for path, problem in ((root, "in the workspace"), (data / "typo", "does not exist")):
        with pytest.raises(EnvError, match=problem):
            SandboxEnv(root, hide=[str(path)]).reset()
