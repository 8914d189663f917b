"""Other harnesses' results, with only the fields that we read. test_inspect.py has real logs."""

import json
import zipfile
from pathlib import Path

import pytest
from click.testing import CliRunner

from qitos.bench import read_results, summarize
from qitos.bench._cli.commands import bench
from qitos.sdk import ConfigError, TraceError


def sample(task, value, epoch=1, **more):
    return {"id": task, "epoch": epoch, "scores": {"match": {"value": value}}, **more}


def inspect_log(name, samples, model="a/m", config=None, **header):
    spec = {"task": "suite/sums", "model": model, "config": config or {}}
    header = {"version": 2, "status": "success", "eval": spec, **header}
    if name.endswith(".json"):
        Path(name).write_text(json.dumps(header | {"samples": samples}, indent=2))
        return name
    with zipfile.ZipFile(name, "w", zipfile.ZIP_DEFLATED) as archive:
        is_running = header["status"] == "started"
        archive.writestr("_journal/start.json" if is_running else "header.json", json.dumps(header))
        for one in samples:
            archive.writestr(f"samples/{one['id']}_epoch_{one['epoch']}.json", json.dumps(one))
    return name


def trial(task, rewards, kwargs=None, error=None, **more):
    return {
        "task_name": task,
        "trial_name": f"{task}__x",
        "source": "tb",
        "config": {"agent": {"name": "terminus", "kwargs": kwargs or {}, "env": {"KEY": "k"}}},
        "agent_info": {"name": "terminus", "model_info": {"name": "m"}},
        "agent_result": {"n_input_tokens": 10, "n_output_tokens": 5, "cost_usd": 0.5},
        "verifier_result": rewards and {"rewards": rewards},
        "exception_info": error and {"exception_type": error, "exception_message": "Sorry."},
        **more,
    }


def harbor_job(name, trials, **job):
    files = {f"t{number}/result.json": result for number, result in enumerate(trials)}
    files["result.json"] = {"n_total_trials": len(trials), "finished_at": "2026-01-01", **job}
    for file, content in files.items():
        Path(name, file).parent.mkdir(parents=True, exist_ok=True)
        Path(name, file).write_text(json.dumps(content))
    return name


def only_arm(path, scorer=None):
    (arm,) = read_results(path, scorer).arms.values()
    return arm


def run(*arguments):
    return CliRunner().invoke(bench, arguments, catch_exceptions=False).stdout


@pytest.mark.parametrize("name", ["log.eval", "log.json"])
def test_values_are_read_as_inspect_reads_them_and_no_score_is_an_error(name):
    values = ["C", "P", "I", "N", True, "Yes", "0.25", 2, float("nan"), "maybe", [1]]
    samples = [sample(number, value) for number, value in enumerate(values)]
    samples += [sample(20, "C", scores=None, error={"message": "Down."})]
    samples += [sample(21, "C", invalidation={"author": "me"})]
    arm = only_arm(inspect_log(name, samples))
    assert [t.value() for t in arm.trials] == [1, 0.5, 0, 0, 1, 1, 0.25, 2, *[None] * 5]
    assert [t.error for t in arm.trials[8:]] == [
        "no score",
        "the score 'maybe' is not a number",
        "the score [1] is not a number",
        "Down.",
        "the sample was invalidated",
    ]


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_log_that_was_saved_again_reads_the_same(encoding):
    log = json.loads(Path(inspect_log("log.json", [sample(1, "C")])).read_text())
    Path("Again.JSON").write_text(json.dumps(log, sort_keys=True), encoding)
    assert only_arm("Again.JSON") == only_arm("log.json")


def test_our_rows_in_a_file_named_json_are_still_rows():
    Path("rows.json").write_text('{"version": 2, "task_id": "a", "success": true}\n')
    assert summarize(only_arm("rows.json")).success_rate == 1


def test_two_logs_are_paired_by_sample_across_epochs():
    def samples(right):
        rubric = [(n, {"right": n < right, "style": 0.5}, e) for n in range(10) for e in (1, 2)]
        return [sample(*row) for row in rubric]

    logs = inspect_log("a.eval", samples(2)), inspect_log("b.json", samples(9), model="b/m")
    with pytest.raises(ConfigError, match=r"--scorer: match\.right, match\.style"):
        run("compare", *logs)
    with pytest.raises(ConfigError, match=r'Did you mean "match\.right"'):
        run("compare", *logs, "--scorer", "right")
    found = json.loads(run("compare", *logs, "--scorer", "match.right", "--json"))
    assert (found["tasks"], found["difference"], found["significant"]) == (10, 0.7, True)
    assert found["config_diff"] == {"model": {"a": "a/m", "b": "b/m"}}
    assert {t.epoch for t in only_arm("a.eval", "match.right").trials} == {0, 1}


def test_samples_that_were_numbered_after_a_shuffle_are_not_paired():
    def log(name, questions):
        turns = [[{"id": name, "role": "user", "content": question}] for question in questions]
        return inspect_log(name, [sample(n, "C", input=turn) for n, turn in enumerate(turns, 1)])

    first = log("first.eval", "abc")
    assert "content" not in run("compare", first, log("same.json", "abc"))
    assert "The content of 1 task differs" in run("compare", first, log("edited.json", "abx"))
    with pytest.raises(ConfigError, match=r'"2" of first.eval is "3" in shuffled.json.*an id'):
        run("compare", first, log("shuffled.json", "acb"))


def test_a_harbor_task_that_changed_between_two_jobs_is_pointed_out():
    jobs = [harbor_job(name, [trial("a", {"reward": 1}, task_checksum=name)]) for name in "xy"]
    assert "The content of 1 task differs" in run("compare", *jobs)


@pytest.mark.parametrize("name", ["log.eval", "log.json"])
@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"version": 3}, "version is 3.*Upgrade QitOS"),
        ({"status": "started"}, "still running.*inspect eval-retry"),
        ({"status": "cancelled"}, "was cancelled.*inspect eval-retry"),
        ({"status": "error", "error": {"message": "No key."}}, "No key.*inspect eval-retry"),
        ({"samples": []}, "--no-log-samples"),
        ({"samples": [sample(1, "C", scores={})]}, "inspect score"),
        ({"samples": [sample(1, "C", scores={"match": 1})]}, "damaged"),
    ],
)
def test_a_log_that_cannot_be_used_says_what_to_do(name, changes, message):
    with pytest.raises((TraceError, ConfigError), match=message):
        read_results(inspect_log(name, **{"samples": [sample(1, "C")], **changes}))


@pytest.mark.parametrize("name", ["log.eval", "log.json"])
def test_half_a_log_and_a_folder_of_logs_are_refused(name):
    log = Path(inspect_log(name, [sample(1, "C")]))
    with pytest.raises(TraceError, match=f"Give one, such as .*{name}"):
        read_results(".")
    log.write_bytes(log.read_bytes()[:-30])
    with pytest.raises(TraceError, match=r"(?i)copy .* again"):
        read_results(log)


def test_another_reducer_is_pointed_out(caplog):
    read_results(inspect_log("log.eval", [sample(1, "C")], config={"epochs_reducer": ["max"]}))
    assert "joins epochs by max" in caplog.text


def test_a_job_has_its_attempts_rewards_and_errors():
    trials = [
        *(trial("a", {"reward": 1, "style": 0.5}), trial("a", {"reward": 0})),
        trial("b", {"reward": 1}, error="AgentTimeoutError"),
        trial("b", {"reward": 0}, error="ApiError", reward_valid=False),
        trial("c", None, error="RewardFileNotFoundError"),
    ]
    arm = only_arm(harbor_job("job", trials))
    assert [(t.task_id, t.epoch, t.success) for t in arm.trials] == [
        *(("a", 0, True), ("a", 1, False), ("b", 0, True), ("b", 1, None), ("c", 0, None))
    ]
    summary = summarize(arm)
    assert (summary.success_rate, summary.total_tokens, summary.total_cost) == (0.75, 75, 2.5)
    assert "ApiError: Sorry." in run("report", "job/result.json") and "env" not in arm.config
    assert summarize(only_arm("job", "style")).errors == 4


def test_each_setting_of_an_agent_is_an_arm():
    trials = [trial(task, {"reward": n}, {"turns": n}) for task in "ab" for n in (0, 1)]
    found = json.loads(run("compare", harbor_job("job", trials), "--json"))
    assert (found["a"], found["b"], found["difference"]) == ("terminus__m", "terminus__m-2", 1)
    assert found["config_diff"] == {"kwargs.turns": {"a": 0, "b": 1}}


@pytest.mark.parametrize(
    ("rewards", "job", "message"),
    [
        ({"reward": 1}, {"finished_at": None}, "harbor job resume"),
        ({"reward": 1}, {"schema_version": 2}, "version is 2.*Upgrade QitOS"),
        ({"reward": 1}, {"n_total_trials": 3}, "1 of its 3 trials"),
        ({"tests": 1, "style": 0}, {}, "--scorer: tests, style"),
    ],
)
def test_a_job_that_cannot_be_used_says_what_to_do(rewards, job, message):
    with pytest.raises((TraceError, ConfigError), match=message):
        read_results(harbor_job("job", [trial("a", rewards)], **job))


@pytest.mark.parametrize("part", ["t0", "t0/result.json"])
def test_one_trial_of_a_job_is_refused_with_the_way_to_its_job(part):
    harbor_job("job", [trial("a", {"reward": 1})])
    with pytest.raises(TraceError, match=r"t0 is one trial of Harbor's\. .* job: /.*/job$"):
        run("report", f"job/{part}")
    Path("job/t0").rename("t0")
    with pytest.raises(TraceError, match="whole job, which `harbor run` makes"):
        run("report", part)


def test_our_results_are_compared_with_a_job_and_take_no_scorer_alone():
    Path("ours.jsonl").write_text('{"task_id": "a", "success": false}\n')
    harbor_job("job", [trial("a", {"tests": 1, "style": 0})])
    assert json.loads(run("compare", "ours.jsonl", "job", "--scorer", "tests", "--json"))["rate_b"]
    with pytest.raises(ConfigError, match="--scorer is for"):
        run("report", "ours.jsonl", "--scorer", "tests")
