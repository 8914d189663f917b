"""Harbor's tasks in real containers."""

import json
from pathlib import Path

import pytest

from qitos.bench._benchmarks.harbor.scorer import read_reward
from support.harbor_tasks import (
    CASES,
    OFFLINE,
    base_image,
    our_rewards,
    passes_if,
    write_cases,
    write_task,
)
from support.programs import require_program


def write_experiment(*actions, toolsets=("coding",)):
    replies = [*(f"Action: {action}" for action in actions), "Final Answer: Done."]
    model = {"use": "scripted", "replies": replies}
    data = {
        "benchmark": {"use": "harbor", "path": "tasks"},
        "config": {"model": model, "toolsets": list(toolsets), "env": OFFLINE},
        "retries": 0,
    }
    Path("e.json").write_text(json.dumps(data))
    return "e.json"


@pytest.fixture(autouse=True)
def _image():
    base_image()


# benchmarks/harbor_trial.py runs every case, both solved and not. These are what no test below has.
@pytest.mark.parametrize(
    "name",
    [
        "uploaded-environment",
        "verifier-user",
        "variables",
        "compose-options",
        "entrypoint-and-healthcheck",
        "several-rewards",
        "hidden-tests",
        "forged-reward",
    ],
)
def test_a_solved_task_gets_the_rewards_that_harbor_gave(name):
    write_cases("tasks", [name])
    assert our_rewards(Path("tasks", name), is_solved=True) == CASES[name].solved


def test_the_coding_tools_work_without_python(bench, rows):
    wanted = "answer = 42\nmade\nann"
    write_task(
        "tasks/edit",
        '[agent]\nuser = "ann"\n[metadata]\ndifficulty = "easy"',
        "WORKDIR /app\nRUN echo 'answer = 41' >main.txt && chown ann main.txt",
        test=passes_if(f'echo checked >&2; [ "$(cat main.txt new/file found)" = "{wanted}" ]'),
    )
    experiment = write_experiment(
        'grep_files(pattern="answer")',
        'str_replace(path="/app/main.txt", old_str="41", new_str="42")',
        'write_file(path="new/file", content="made\\n")',
        'run_command(command="command -v python3 || ls /tests /solution || id -un >found")',
    )
    bench("run", experiment, "--output", "out")
    (row,) = rows()
    assert (row["task_id"], row["success"], row["score"]) == ("edit", True, 1)
    assert row["metadata"]["task"] == {"difficulty": "easy"}
    run_dir = Path("out", row["trace_run_dir"])
    assert (run_dir / "test-stdout.txt").read_text() == "checked\n"
    assert '"line":1,"text":"answer = 41"' in (run_dir / "events.jsonl").read_text()


def test_the_terminal_works_without_tmux_and_its_service_is_tested(bench, rows):
    require_program("tmux")
    write_cases("tasks", ["running-service"])
    keys = "echo hello >index.html; httpd -p 127.0.0.1:8000\\n"
    action = f'send_terminal_keys(keystrokes="{keys}", duration_sec=60)'
    bench("run", write_experiment(action, toolsets=["terminal"]), "--output", "out")
    assert [row["score"] for row in rows()] == [1]


def test_an_agent_that_runs_out_of_time_is_scored(bench, rows):
    write_task("tasks/slow", "[agent]\ntimeout_sec = 1", test=passes_if("true"))
    bench("run", write_experiment('run_command(command="sleep 100")'), "--output", "out")
    assert [(row["stop_reason"], row["score"]) for row in rows()] == [("budget_time", 1)]


def test_what_is_broken_is_an_error_and_no_wrong_answer(bench, rows):
    sick = '[environment.healthcheck]\ncommand = "echo ill; false"\nretries = 2\ninterval_sec = 0'
    broken = {
        "is not on this machine": {"toml": '[environment]\ndocker_image = "localhost/absent:1"'},
        "could not be built": {"dockerfile": "RUN exit 7"},
        'the healthcheck "echo ill; false", which exited': {"toml": sick},
        "wrote no reward": {"test": "echo fine"},
    }
    for number, task in enumerate(broken.values()):
        write_task(f"tasks/{number}", **task)
    bench("run", write_experiment(), "--output", "out", status=1)
    for message, row in zip(broken, rows(), strict=True):
        assert (row["metadata"]["status"], row["score"]) == ("error", None)
        assert message in row["metadata"]["error"]


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("reward.txt", "", "not a finite number"),
        ("reward.txt", "nan", "not a finite number"),
        ("reward.json", "1", "not an object of finite numbers"),
        ("reward.json", '{"reward": "1"}', "not an object of finite numbers"),
        ("reward.json", '{"a": 1, "b": 1}', "reward: NAME"),
    ],
)
def test_a_reward_that_is_no_number_gives_no_score(name, text, message):
    with pytest.raises(ValueError, match=message):
        read_reward(name, text, "reward")


def test_one_of_several_rewards_is_the_score():
    assert read_reward("reward.json", '{"accuracy": 2}', "reward") == (2, {"accuracy": 2})
    assert read_reward("reward.json", '{"a": 1, "b": 0}', "b") == (0, {"a": 1, "b": 0})
