"""Samples that bring their own env, and scores that are taken in it."""

import json
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import psutil
import pytest

from support.http import Reply
from support.images import busybox_image
from support.programs import require_program

TASK = {"id": "a", "task": "Install it."}
SANDBOX = {"env": "sandbox"}

CONTAINER_TASKS = """
from pathlib import Path
from qitos import EnvSpec, Task
from qitos.bench import Benchmark, Files, Sample, Scorer, Script, Solution

HERE = Path(__file__).parent

class Tasks(Benchmark):
    scorer = f"{__name__}:Reward"

    def samples(self):
        env = EnvSpec("container", {
            "build": str(HERE / "environment"), "workspace_mode": "image", "user": 1000,
            "variables": {"LITERAL": "${HOME}"},
        })
        tests = Script("sh /tests/test.sh", Files.read(HERE / "tests"), "/tests", user="0")
        yield Sample(
            Task("a", "Mend it.", env_spec=env), tests,
            setup=[Script("echo ready > /etc/setup", user="0")],
            solution=Solution(steps=[Script("echo mended > main; touch /tmp/package")]),
        )

class Reward(Scorer):
    needs_live_env = True

    def score(self, submission):
        return float(submission.sample.expected.run(submission.live_env).stdout)
"""
REWARD = (
    "grep -q mended /app/main && [ -e /tmp/package ] && [ -e /etc/setup ] && echo 1 || echo 0.25"
)


@pytest.fixture
def container_tasks(module):
    for folder in ("environment", "tests"):
        Path(folder).mkdir()
    steps = "WORKDIR /app\nRUN echo broken > main && chown -R 1000 /app"
    Path("environment/Dockerfile").write_text(f"FROM {busybox_image()}\n{steps}\n")
    Path("tests/test.sh").write_text(REWARD)
    return f"{module(CONTAINER_TASKS)}:Tasks"


def tool_outputs(row):
    steps = Path("out", row["trace_run_dir"], "steps.jsonl").read_text().splitlines()
    return [result["stdout"] for s in steps for result in json.loads(s)["action_results"]]


def containers_of(pid):
    command = ["podman", "ps", "--all", "--quiet", f"--filter=name=qitos-{pid}-"]
    return subprocess.check_output(command, text=True).split()


def test_a_sample_is_built_set_up_and_tested_in_its_container(
    bench, scripted, rows, container_tasks
):
    commands = ["cat main /etc/setup; echo $LITERAL; ls /tests", "echo mended >main; >/tmp/package"]
    config = {"env": {"use": "container", "program": "podman"}}
    bench("run", scripted([], commands, config=config, benchmark=container_tasks), "-o", "out")
    (row,) = rows()
    assert (row["success"], row["score"]) == (True, 1)
    assert tool_outputs(row)[0] == "broken\nready\n${HOME}\n"
    bench("rerun", "out")
    assert "cannot be repeated, and are kept" in bench("score", "out").stderr
    assert "1 of 1 task can be both" in bench("check", "e.json").stdout
    Path("tests/test.sh").write_text("echo 0")
    assert "live env, which has gone" in bench("score", "out", status=2).stderr
    assert rows() == [row]
    Path("environment/Dockerfile").write_text("FROM other")
    assert "tasks are not the same" in bench("run", "e.json", "-o", "out", status=2).stderr


def test_a_test_that_gives_no_reward_is_an_error(bench, scripted, rows, container_tasks):
    Path("tests/test.sh").write_text("exit 1")
    bench("run", scripted([], benchmark=container_tasks), "-o", "out", status=1)
    assert (rows()[0]["metadata"]["status"], rows()[0]["score"]) == ("error", None)


def test_a_trial_killed_in_its_tests_starts_anew_and_leaves_no_container(
    bench, scripted, rows, container_tasks
):
    Path("shared").mkdir()
    Path("shared/hold").touch()
    wait = f"while [ -e {Path('shared/hold').absolute()} ]; do sleep 0.123; done"
    Path("tests/test.sh").write_text(f"{wait}\n{REWARD}")
    config = {"env": {"use": "container", "read_only": [str(Path("shared").absolute())]}}
    scripted([], ["echo mended >main; >/tmp/package"], config=config, benchmark=container_tasks)
    command = [Path(sys.executable).with_name("qitos"), "bench", "run", "e.json", "-o", "out"]
    with subprocess.Popen(command) as run:
        lines = lambda: [p.info["cmdline"] for p in psutil.process_iter(["cmdline"])]  # noqa: E731
        while ["sleep", "0.123"] not in lines():
            assert run.poll() is None
            time.sleep(0.05)
        family = [psutil.Process(run.pid), *psutil.Process(run.pid).children(recursive=True)]
        for number in (signal.SIGSTOP, signal.SIGKILL):  # so that none of them can clear up
            for process in family:
                os.kill(process.pid, number)
    Path("shared/hold").unlink()
    bench("run", "e.json", "-o", "out")
    assert rows()[0]["success"] and containers_of(run.pid) == []


@pytest.mark.parametrize(
    ("task", "problem"),
    [
        (
            {"env": "host", "setup": ["true", "echo no disk; exit 3"]},
            "step 2 exited with the status 3",
        ),
        (
            {"env": {"use": "container", "image": "localhost/none"}, "setup": []},
            "not on this machine",
        ),
    ],
)
def test_a_broken_start_is_an_error_and_no_wrong_answer(bench, scripted, rows, task, problem):
    require_program("podman")
    path = scripted([TASK | {"answer": "done"} | task], fields=["env", "setup"])
    assert problem in bench("run", path, "-o", "out", status=1).stdout
    assert rows()[0]["metadata"]["status"] == "error"


def test_a_command_sees_services_and_leaves_no_tests_behind(bench, scripted, rows):
    require_program("bwrap")
    commands = ["ls -A; sleep 300 >/dev/null 2>&1 & echo $! > /tmp/pid; echo mine > kept"]
    scorer = {"use": "command", "command": "sh hidden.sh", "expected_file": "hidden.sh"}
    task = TASK | {"answer": "kill -0 $(cat /tmp/pid) && rm kept"}
    bench("run", scripted([task], commands, config=SANDBOX, scorer=scorer), "-o", "out")
    (row,) = rows()
    assert row["success"] and tool_outputs(row) == [""]
    assert [path.name for path in Path("out/workspaces").glob("*/*")] == ["kept"]
    Path("out/results.jsonl").write_text("")
    bench("run", "e.json", "-o", "out")
    assert rows()[0]["success"]
    said = bench("score", "out", "--scorer", "{use: command, command: test -e kept}").stderr
    assert "had to be scored in a new env" in said and rows()[0]["success"]


def test_another_scorers_outage_does_not_repeat_the_agent(bench, scripted, rows, module):
    flaky = module("""
        import os
        from qitos.bench import Scorer

        class Flaky(Scorer):
            def score(self, submission):
                return os.path.getsize("up") + 0.5
    """)
    tests = {"use": "command", "command": "true", "env": "host"}
    path = scripted(
        [TASK], ["echo >> ../../../runs"], scorers={"tests": tests, "style": f"{flaky}:Flaky"}
    )
    bench("run", path, "-o", "out", status=1)
    Path("up").touch()
    bench("run", path, "-o", "out")
    assert rows()[0]["metadata"]["scores"] == {"tests": 1, "style": 0.5}
    assert Path("runs").read_text() == "\n"


def test_an_env_with_snapshots_goes_on_after_an_outage(bench, experiment, server, rows, module):
    name = module("""
        from qitos import Env
        from qitos.bench import Scorer
        from qitos.core.env import EnvStepResult

        class Counter(Env):
            total = 0
            def step(self, action, state=None):
                self.total += action.args["a"]
                return EnvStepResult(info={"total": self.total})
            def snapshot(self):
                return self.total
            def restore(self, snapshot):
                self.total = snapshot

        class Total(Scorer):
            needs_live_env = True
            def score(self, submission):
                return submission.live_env.total
    """)
    failures = [Reply({"error": {"message": "overloaded"}}, 503)]
    server.intercept = lambda request: len(server.requests) > 1 and failures and failures.pop()
    config = {"env": f"{name}:Counter", "toolsets": []}
    bench("run", experiment(tasks=1, config=config, scorer=f"{name}:Total"), "-o", "out")
    assert (rows()[0]["score"], len(server.requests)) == (1, 3)


@pytest.mark.parametrize(
    ("env", "merged"),
    [
        (None, {"use": "container", "image": "own", "cpus": 1}),
        (
            {"use": "container", "pull": False},
            {"use": "container", "image": "own", "cpus": 1, "pull": False},
        ),
        ("tmux", {"use": "tmux", "inside": {"use": "container", "image": "own", "cpus": 1}}),
        ({"use": "container", "cpus": 4}, {"use": "container", "image": "own", "cpus": 4}),
    ],
)
def test_the_configs_env_is_merged_with_a_tasks(bench, scripted, rows, caplog, env, merged):
    task = TASK | {"answer": "done", "env": {"use": "container", "image": "own", "cpus": 1}}
    bench("run", scripted([task], config={"env": env}, fields=["env"]), "-o", "out", status=1)
    manifest = json.loads(Path("out", rows()[0]["trace_run_dir"], "manifest.json").read_text())
    assert manifest["config"]["env"] == merged
    assert ("cpus replaces the own value of 1 task" in caplog.text) == (merged.get("cpus") == 4)


@pytest.mark.parametrize(
    ("env", "problem"),
    [
        ("host", '"container", which "host" would replace'),
        ({"use": "tmux", "inside": "sandbox"}, '"sandbox" would replace'),
        ({"use": "container", "image": "other"}, "leave image out"),
        ({"use": "container", "build": "."}, "leave build out"),
    ],
)
def test_a_clash_of_envs_is_refused(bench, scripted, env, problem):
    task = TASK | {"answer": "done", "env": {"use": "container", "image": "own"}}
    path = scripted([task], config={"env": env}, fields=["env"])
    assert problem in bench("run", path, "-o", "out", status=2).stderr


def test_a_sample_brings_tools_and_its_env_gets_a_terminal(bench, scripted, rows, module):
    require_program("tmux")
    name = module("""
        from qitos import EnvSpec, Task
        from qitos.bench import Benchmark, Sample

        class Tasks(Benchmark):
            def samples(self):
                yield Sample(Task("a", "Add.", env_spec=EnvSpec("host")), "done", tools=["math"])
    """)
    replies = ["Action: add(a=40, b=2)", 'Action: send_terminal_keys("", 0)', "Final Answer: done"]
    config = {"model": {"use": "scripted", "replies": replies}, "toolsets": ["terminal"]}
    bench("run", scripted([], config=config, benchmark=f"{name}:Tasks"), "-o", "out")
    manifest = json.loads(Path("out", rows()[0]["trace_run_dir"], "manifest.json").read_text())
    assert (manifest["summary"]["tool_calls"], manifest["summary"]["tool_errors"]) == (2, 0)
    bench("rerun", "out")


def test_files_keep_their_modes_links_and_empty_folders(bench, scripted, caplog):
    for folder in ("seed/empty", "seed/locked"):
        Path(folder).mkdir(parents=True)
    Path("key.txt").write_text("the answers")
    Path("seed/locked/id").write_text("private")
    Path("seed/locked/id").chmod(0o600)
    Path("seed/locked").chmod(0o555)
    links = {"out": "../key.txt", "gone": "nowhere", "absolute": Path("seed/locked/id").absolute()}
    for name, target in links.items():
        Path("seed", name).symlink_to(target)
    bench("run", scripted([TASK | {"answer": "done", "files": "seed"}]), "-o", "out")
    (here,) = Path("out/workspaces").iterdir()
    assert [os.readlink(here / name) for name in links] == ["../key.txt", "nowhere", "locked/id"]
    modes = [(here / name).stat().st_mode & 0o777 for name in ("locked", "locked/id")]
    assert modes == [0o555, 0o600] and (here / "empty").is_dir()
    assert "links out of its folder" in caplog.text
    Path("seed/locked/id").chmod(0o700)
    assert "tasks are not the same" in bench("run", "e.json", "-o", "out", status=2).stderr


def test_check_lists_the_tasks_that_cannot_be_passed_or_failed(bench, scripted):
    tasks = [
        {"id": "sound", "answer": "test -e made", "solution_command": "touch made"},
        {"id": "hard", "answer": "test -e made", "solution_command": "echo oops; exit 2"},
        {"id": "easy", "answer": "true", "solution_command": "true"},
        {"id": "broken", "answer": "true", "setup": "false"},
        {"id": "open", "answer": "false"},
    ]
    keys = {"fields": ["setup", "solution_command"], "scorer": {"use": "command", "env": "host"}}
    path = scripted([TASK | task for task in tasks], config={"model": None}, **keys)
    found = json.loads(bench("check", path, "--json", status=1).stdout)
    kinds = ("cannot_pass", "cannot_fail", "errors", "no_solution")
    assert [list(found[kind]) for kind in kinds] == [
        ["hard"],
        ["easy"],
        ["broken"],
        ["broken", "open"],
    ]
    assert "oops" in found["cannot_pass"]["hard"] and (found["tasks"], found["sound"]) == (5, 1)
    assert "easy cannot be failed" in bench("check", path, status=1).stdout


def test_check_gives_the_expected_answer_where_there_is_no_solution(bench, experiment, server):
    assert "3 of 3 tasks" in bench("check", experiment()).stdout and server.requests == []
