"""Reading the folders of Harbor's tasks. No container is started."""

import re
from pathlib import Path

import pytest

from qitos import ConfigError
from qitos.sdk import create
from support.harbor_tasks import write_task

COMPOSE = "environment/docker-compose.yaml"

# The keys that the tasks of Terminal-Bench 2.1 have.
PUBLISHED = """
schema_version = "1.1"
artifacts = []
[task]
name = "ours/chore"
keywords = ["files"]
[[task.authors]]
name = "QitOS"
[metadata]
difficulty = "hard"
tags = ["files"]
[verifier]
timeout_sec = 120.0
[agent]
timeout_sec = 750.0
[environment]
build_timeout_sec = 600.0
docker_image = "example/chore:1"
cpus = 2
memory_mb = 4096
storage_mb = 10240
gpus = 0
allow_internet = true
mcp_servers = []
[verifier.env]
[environment.env]
[solution.env]
"""


def samples(path="tasks", **options):
    return create("benchmark", {"use": "harbor", "path": path, **options}).samples()


def container(toml="", files=(), **options):
    write_task("tasks/one", toml, files={COMPOSE: None, **dict(files)})
    return samples(**options)[0].task.env_spec.config


def test_a_published_task_is_read_whole(caplog):
    instruction = "<!-- a canary -->\n# CANARY too\n\n# Title\nFeed the canary.\n"
    write_task("tasks/chore", PUBLISHED, files={COMPOSE: None, "instruction.md": instruction})
    (sample,) = samples()
    assert (sample.task.id, sample.task.objective) == ("chore", "# Title\nFeed the canary.\n")
    assert (sample.task.budget.max_runtime_seconds, sample.expected.test.timeout) == (750, 120)
    assert sample.metadata == {"difficulty": "hard", "tags": ["files"]}
    wanted = {"image": "example/chore:1", "cpus": 2, "memory_mb": 4096, "network": True}
    assert wanted.items() <= sample.task.env_spec.config.items()
    assert not caplog.text
    assert "image" not in samples(build=True)[0].task.env_spec.config


@pytest.mark.parametrize(
    ("line", "option", "value"),
    [
        ('memory = "1.5G"', "memory_mb", 1536),
        ("allow_internet = false", "network", False),
        ('network_mode = "no-network"', "network", False),
        ('network_mode = "public"\nallow_internet = false', "network", True),
    ],
)
def test_older_and_newer_spellings(line, option, value):
    assert container(f"[environment]\n{line}")[option] == value


def test_files_saved_on_windows_are_read():
    toml = "\ufeff[environment]\r\ncpus = 3\r\n"
    assert container(toml, {"instruction.md": "\ufeff# canary\r\n\r\nGo.\r\n"})["cpus"] == 3
    assert samples()[0].task.objective == "Go.\n"


def test_tasks_are_found_at_any_depth_and_chosen_by_pattern():
    for folder in ("a-1", "download/a-2", "b-1", ".git/c"):
        write_task(f"tasks/{folder}")
    assert [s.task.id for s in samples()] == ["a-1", "b-1", "a-2"]
    assert [s.task.id for s in samples(tasks="a-*", exclude=["*-1"])] == ["a-2"]
    assert [s.task.id for s in samples("tasks/b-1/")] == ["b-1"]
    with pytest.raises(ConfigError, match='no task "b-2"'):
        samples(tasks=["b-2"])


def test_a_task_sees_only_the_variables_that_it_is_given(monkeypatch):
    monkeypatch.setenv("PRIVATE", "mine")
    toml = '[environment.env]\nKEY = "${PRIVATE}"'
    with pytest.raises(ConfigError, match="needs the variable PRIVATE"):
        container(toml)
    assert container(toml, variables={"PRIVATE": "given"})["variables"] == {"KEY": "given"}


def test_an_unknown_key_is_named(caplog):
    container("[agent]\ntimeout = 5")
    assert "no key agent.timeout" in caplog.text


def test_what_is_not_supported_is_refused_by_name_before_any_model_call(bench, experiment, server):
    main = "services:\n  main:\n    "
    needs = {
        "several services (main, db)": {"files": {COMPOSE: "services: {main: {}, db: {}}"}},
        "GPUs (gpus)": {"toml": "[environment]\ngpus = 1"},
        "GPUs: gpus in": {"files": {COMPOSE: f"{main}gpus: all"}},
        "steps": {"toml": '[[steps]]\nname = "one"', "files": {"instruction.md": None}},
        "the system windows": {"toml": '[environment]\nos = "Windows"'},
        "MCP servers": {"toml": '[[environment.mcp_servers]]\nname = "m"'},
        "a network allowlist": {"toml": '[environment]\nnetwork_mode = "allowlist"'},
        "a network that changes": {"toml": '[agent]\nnetwork_mode = "no-network"'},
        "a separate container": {"toml": '[verifier]\nenvironment_mode = "separate"'},
        "privileged in": {"files": {COMPOSE: f"{main}privileged: true"}},
        "volumes in": {"files": {COMPOSE: f"{main}volumes: ['./data:/data']"}},
        "a build from outside": {"files": {COMPOSE: f"{main}build: ../.."}},
    }
    for number, task in enumerate(needs.values()):
        write_task(f"tasks/t{number}", **task)
    write_task("tasks/fine")
    path = experiment(benchmark={"use": "harbor", "path": "tasks"}, scorer="harbor")
    output = bench("run", path, "--output", "out", status=2).output
    for number, name in enumerate(needs):
        assert f"t{number}: {name}" in output
    assert not server.requests
    assert [s.task.id for s in samples(exclude="t*")] == ["fine"]


@pytest.mark.parametrize(
    ("task", "message"),
    [
        ({"toml": "[agent"}, "task.toml: Expected ']'"),
        ({"toml": '[agent]\ntimeout_sec = "soon"'}, "agent.timeout_sec"),
        ({"toml": '[environment]\nmemory = "lots"'}, '"lots" is not a size'),
        ({"toml": None}, "task.toml cannot be read"),
        ({"dockerfile": None}, "no environment/Dockerfile"),
        ({"files": {"instruction.md": "\n"}}, "instruction.md is empty"),
        ({"files": {"tests/test.sh": None, "tests/other.sh": ""}}, "test.sh is missing"),
        ({"files": {COMPOSE: "- main"}}, "expected services"),
        ({"files": {"tests/test.sh": "#!/bin/sh\r\ntrue\r\n"}}, "Windows line ends"),
    ],
)
def test_a_broken_task_is_named(task, message):
    write_task("tasks/broken", **task)
    with pytest.raises(ConfigError, match=f"broken.*{re.escape(message)}"):
        samples()


def test_a_folder_of_something_else_is_refused():
    Path("tasks/old").mkdir(parents=True)
    with pytest.raises(ConfigError, match="holds no Harbor task"):
        samples()
    Path("tasks/old/task.yaml").touch()
    with pytest.raises(ConfigError, match="Terminal-Bench 1"):
        samples()
