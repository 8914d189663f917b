import csv
import io
import json
import shutil
from pathlib import Path

import pytest

from qitos.bench import compare_to_baseline, read_results

SAMPLE = Path(__file__).parent / "experiment_v1"


def write(name, rows):
    Path(name).write_text("".join(json.dumps(row) + "\n" for row in rows))
    return name


def outcomes(successes, **metadata):
    return [
        {"task_id": f"t{n}", "success": success == "1", "metadata": metadata}
        for n, success in enumerate(successes)
    ]


def test_the_published_scores_of_tau_airline(bench, tau_airline):
    write("r.jsonl", ({"task_id": t["task_id"], "success": t["reward"]} for t in tau_airline))
    arm = json.loads(bench("report", "r.jsonl", "--json").stdout)["arms"]["default"]
    assert (arm["tasks"], arm["trials"]) == (50, 200)
    rounded = {k: round(rate, 3) for k, rate in arm["pass_hat_k"].items()}
    assert rounded == {"1": 0.420, "2": 0.273, "3": 0.220, "4": 0.200}
    assert arm["ci95"] == pytest.approx([0.32, 0.53], abs=0.01)


def test_rows_by_somebody_else(bench):
    Path("theirs").mkdir()
    rows = [
        {"task_id": 1, "success": True, "steps": 2, "token_usage": {"total_tokens": 30}, "cost": 1},
        {"task_id": "1", "success": "False", "metadata": None, "cost": float("nan"), "more": 1},
        {"task_id": 2, "success": 1, "stop_reason": "final", "token_usage": 10, "steps": None},
        {"task_id": 3},
    ]
    write("theirs/results.jsonl", rows)
    arm = json.loads(bench("report", "theirs", "--json").stdout)["arms"]["default"]
    assert (arm["tasks"], arm["trials"], arm["errors"], arm["success_rate"]) == (2, 3, 1, 0.75)
    assert (arm["total_tokens"], arm["total_cost"], arm["mean_steps"]) == (40, 1, 2)
    assert arm["success_rate_worst_case"] == 0.5
    assert "at least 1.0000" in bench("report", "theirs").stdout


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_results_saved_on_windows(encoding):
    text = '{"task_id": "é\u2028", "success": true}\r\n\r\n{"task_id": "b", "success": false}'
    Path("r.jsonl").write_bytes(text.encode(encoding))
    assert read_results("r.jsonl").arms["default"].outcomes() == {"é\u2028": (1, 1), "b": (0, 1)}


def test_two_benchmarks_with_the_same_ids_are_not_one_task():
    write("r.jsonl", ({"task_id": 1, "benchmark": name, "success": True} for name in "ab"))
    assert read_results("r.jsonl").task_ids == ["a/1", "b/1"]


@pytest.mark.parametrize(
    ("line", "problem"),
    [
        ("{oops", "not JSON"),
        ("[1]", "one JSON object"),
        ('{"success": true}', "task_id"),
        ('{"task_id": "b", "success": 0.5}', "true or false"),
        ('{"task_id": "b", "success": true, "cost": "free"}', "must be a number"),
        ('{"task_id": "t0", "success": true, "metadata": {"epoch": 0}}', "already on line 1"),
    ],
)
def test_a_bad_row_is_named(bench, line, problem):
    Path("r.jsonl").write_text(f"{json.dumps(outcomes('1', epoch=0)[0])}\n{line}\n")
    message = bench("report", "r.jsonl", status=2).stderr
    assert "r.jsonl:2" in message and problem in message


def test_a_torn_last_line_is_dropped_with_a_notice(caplog):
    Path("r.jsonl").write_text('{"task_id": "a", "success": true}\n{"task_id": "b", "succ')
    assert read_results("r.jsonl").task_ids == ["a"]
    assert "r.jsonl:2: the last line is incomplete" in caplog.text


def test_nothing_to_report(bench):
    assert json.loads(bench("report", write("r.jsonl", []), "--json").stdout)["arms"] == {}
    assert "No such file" in bench("report", ".", status=2).stderr
    assert "no trials" in bench("compare", "r.jsonl", "r.jsonl", status=2).stderr


@pytest.mark.parametrize("name", ["=1+1", "+1", "-1", "@SUM(A1)", "\t=1", " =1", "a;=1", "a\n=1"])
def test_names_cannot_become_formulas(bench, name):
    write("r.jsonl", [{**outcomes("1", arm=name)[0], "stop_reason": name}])
    text = bench("report", "r.jsonl", "--csv").stdout
    for delimiter in ",;\t":
        cells = [c for row in csv.reader(io.StringIO(text), delimiter=delimiter) for c in row]
        assert not any(cell.strip().startswith(tuple("=+-@")) for cell in cells)
    assert next(csv.DictReader(io.StringIO(text)))["success_rate"] == "1.0"
    row = bench("report", "r.jsonl").stdout.splitlines()[2]
    assert not any(cell.strip().startswith(tuple("=+-@")) for cell in row.split("|"))
    assert list(json.loads(bench("report", "r.jsonl", "--json").stdout)["arms"]) == [name]


def test_names_stay_text_in_markdown(bench):
    write("r.jsonl", outcomes("1", arm="a|b\n<img src=x>\x1b[2J"))
    lines = bench("report", "r.jsonl").stdout.splitlines()
    assert len(lines) == 3 and lines[2].startswith(r"| a\|b \<img src=x\>\\x1b\[2J |")


def test_compare_pairs_by_task_whatever_the_order(bench):
    write("a.jsonl", outcomes("1100000000001"))
    write("b.jsonl", outcomes("101111111111")[::-1])
    found = json.loads(bench("compare", "a.jsonl", "b.jsonl", "--json").stdout)
    assert (found["tasks"], found["difference"], found["significant"]) == (12, 0.75, True)
    assert found["ci95"][0] > 0 and found["p_value"] == pytest.approx(13 / 2048)
    assert found["corrected_for"] == 1 and "comparisons" not in found  # that key holds a list
    assert [flip["task_id"] for flip in found["flipped"]] == [f"t{n}" for n in range(1, 12)]
    assert found["notes"] == ["Left out: 1 task that only a.jsonl has a score for."]
    assert "a.jsonl is worse than b.jsonl by 75.0" in bench("compare", "b.jsonl", "a.jsonl").stdout


def test_compare_needs_a_shared_task(bench):
    write("a.jsonl", outcomes("1"))
    write("b.jsonl", [{"task_id": "other", "success": True}])
    assert "no scored task in common" in bench("compare", "a.jsonl", "b.jsonl", status=2).stderr


def test_compare_warns_of_different_benchmarks(bench):
    for name in "ab":
        write(f"{name}.jsonl", [{"task_id": 1, "benchmark": name, "success": True}])
    assert "different benchmarks (a, b)" in bench("compare", "a.jsonl", "b.jsonl").stdout


def test_several_arms_are_corrected_for_even_when_one_is_picked(bench):
    arms = {"base": "00000000", "m:7b": "11111000", "c": "10000000", "d": "00000000"}
    write("r.jsonl", [row for arm, text in arms.items() for row in outcomes(text, arm=arm)])
    best, *rest = json.loads(bench("compare", "r.jsonl", "--json").stdout)["comparisons"]
    assert (best["b"], len(rest), best["p_value"], best["p_adjusted"]) == (
        "m:7b",
        2,
        1 / 32,
        3 / 32,
    )
    assert "cannot tell" in best["verdict"] and "3 comparisons" in best["verdict"]
    assert json.loads(bench("compare", "r.jsonl:base", "r.jsonl:m:7b", "--json").stdout) == best
    assert compare_to_baseline(read_results("r.jsonl"))[0].verdict == best["verdict"]
    assert 'Did you mean "base"' in bench("compare", "r.jsonl:bas", status=2).stderr


def test_two_experiments_are_paired_arm_by_arm(bench):
    write("old.jsonl", outcomes("00", arm="x") + outcomes("11", arm="y"))
    write("new.jsonl", outcomes("10", arm="y") + outcomes("11", arm="x"))
    found = json.loads(bench("compare", "old.jsonl", "new.jsonl", "--json").stdout)["comparisons"]
    assert [(c["b"], c["difference"]) for c in found] == [("new.jsonl:x", 1), ("new.jsonl:y", -0.5)]


def test_a_folder_of_format_1_is_read_and_goes_on(bench):
    shutil.copytree(SAMPLE, "sample")
    (comparison,) = compare_to_baseline(read_results("sample/out"))
    assert comparison.difference == 1 and list(comparison.config_diff) == ["model.replies"]
    bench("run", "sample/sample.yaml", "--output", "sample/out", "--epochs", 2)
    assert [len(arm.trials) for arm in read_results("sample/out").arms.values()] == [2, 2]


def test_a_newer_format_is_refused(bench):
    Path("experiment.json").write_text('{"format_version": 2}')
    assert "Upgrade QitOS" in bench("report", ".", status=2).stderr


def test_errors_that_differ_only_in_a_request_id_are_one_kind(bench):
    ids = ["req_011CSHoEeqs5C35K2UUqR7Fy", "req_abcDEF", "6f1c2a9e-aaaa-4bcd-8e11-c0ffee123abc"]
    errors = ["It answered 503: Busy (b7e4d1a09fce)."] * 2
    errors += [f"It answered 500: Busy ({id})." for id in reversed(ids)]
    rows = [
        {"task_id": n, "success": False, "metadata": {"status": "error", "error": error}}
        for n, error in enumerate(errors)
    ]
    assert bench("report", write("r.jsonl", rows)).stdout.splitlines()[-2:] == [
        f"- 3 × errors like this: {errors[2]}",
        f"- 2 × {errors[0]}",
    ]
