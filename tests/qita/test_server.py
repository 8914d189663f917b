import json
import shutil
import signal
import socket
import subprocess
import sys
from pathlib import Path

import pytest
from click.testing import CliRunner
from qita import scenes
from qita.serving import serving

import qitos
from qitos import bench
from qitos.qita.cli import main
from qitos.qita.index import Index
from qitos.qita.server import listen

DIES = """
import os
from qitos import function_tool
from qitos.kit import ReActAgent
from qitos.tracing import TraceWriter

@function_tool
def die():
    os.kill(os.getpid(), 9)

llm = {"use": "scripted", "replies": ["Action: add(a=1, b=2)", "Action: die()"]}
ReActAgent(llm=llm, toolset=["math", die]).run("Die.", trace=TraceWriter("runs", "dead"))
"""


def outcomes(site, **query):
    return {row["id"]: row["outcome"] for row in site.api("runs", **query)["runs"]}


def contents(folder):
    return {path: path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


def test_it_listens_on_loopback_only():
    with listen(0) as listener:
        assert listener.getsockname()[0] == "127.0.0.1"


def test_a_busy_port_and_a_missing_folder_are_named():
    with socket.create_server(("127.0.0.1", 0)) as busy:
        port = busy.getsockname()[1]
        result = CliRunner().invoke(main, ["board", "--logdir", ".", "--port", str(port)])
    assert result.exit_code == 1
    assert f"Port {port} is already in use. Choose another with --port." in result.output
    assert "nowhere is not" in CliRunner().invoke(main, ["board", "--logdir", "nowhere"]).output
    assert "not a run directory" in CliRunner().invoke(main, ["replay", "--run", "."]).output


@pytest.mark.parametrize("path", ["/", "/api/runs", "/static/main.js"])
def test_only_reading_and_only_under_its_own_name(site, path):
    assert site.get(path, headers={"Host": f"localhost:{site.port}"}).status == 200
    for host in ("example.test", f"127.0.0.1.example.test:{site.port}"):
        assert site.get(path, headers={"Host": host}).status == 400
    for method in ("POST", "PUT", "DELETE"):
        assert site.get(path, method=method).status == 405
    assert "default-src 'none'" in site.get(path).headers["Content-Security-Policy"]


def test_nothing_outside_the_log_directory_is_served(tmp_path):
    secret, logdir = scenes.screenshots(tmp_path / "private", "secret"), tmp_path / "runs"
    image = next((secret / "assets").iterdir())
    for part in ("manifest.json", "events.jsonl", "assets", f"assets/{image.name}"):
        link = shutil.copytree(secret, logdir / part.replace("/", "-")) / part
        shutil.rmtree(link) if link.is_dir() else link.unlink()
        link.symlink_to(secret / part)
    (logdir / "link").symlink_to(secret)
    row = {"task_id": "t", "success": True, "trace_run_dir": str(secret)}
    (logdir / "results.jsonl").write_text(json.dumps(row) + "\n")
    with serving(logdir) as site:
        assert set(outcomes(site)) == {"assets", f"assets-{image.name}"}
        for name in ("../private/secret", str(secret), "link", "manifest.json", "assets", "\0"):
            for path in ("/run", "/api/steps", "/api/inspection", "/experiment", "/diff", "/image"):
                assert site.get(path, id=name, a=name, b=name, name=image.name).status == 404
        for name in (image.name, "../manifest.json"):
            assert site.get("/image", id=f"assets-{image.name}", name=name).status == 404
        assert site.get("/static/../app.py").status == 404
        assert b'"run":null' in site.get("/experiment").body


def test_another_tools_manifest_does_not_hide_the_runs_below_it(logdir, tmp_path):
    shutil.copytree(logdir / "sums", tmp_path / "runs" / "sums")
    (tmp_path / "manifest.json").write_text('{"name": "My web app"}')
    with serving(tmp_path) as site:
        assert outcomes(site) == {"runs/sums": "completed"}


def test_a_bad_query_is_refused_by_name(site):
    assert site.api("runs", page="-1") == {"error": "page must be a whole number."}
    assert "sort must be one of" in site.api("runs", sort="colour")["error"]
    assert site.api("steps", id="sums", first=99) == []


def test_a_killed_run_is_interrupted_with_its_totals_so_far(tmp_path):
    assert subprocess.run([sys.executable, "-c", DIES]).returncode == -signal.SIGKILL
    with serving(tmp_path / "runs") as site:
        (row,) = site.api("runs")["runs"]
        assert (row["outcome"], row["steps"]) == ("interrupted", 1)
        assert row["tokens"] > 0
        last = site.api("steps", id="dead")[-1]
        assert (last["calls"][0]["name"], last["calls"][0]["finished"]) == ("die", False)


def test_a_resumed_run_changes_on_the_board_and_tells_of_the_resume(tmp_path):
    run_dir = scenes.sums(tmp_path, "short", 1, 2, 3, max_steps=2)
    with serving(tmp_path) as site:
        assert outcomes(site) == {"short": "stopped"}
        qitos.resume(run_dir, max_steps=9)
        assert outcomes(site) == {"short": "completed"}
        notes = [[note["label"] for note in s["notes"]] for s in site.api("steps", id="short")]
        assert notes == [[], [], ["Resumed"], []]
        shutil.rmtree(run_dir)
        assert outcomes(site) == {}


@pytest.mark.parametrize(
    ("file", "damage", "problem"),
    [
        ("manifest.json", lambda _: b"", "manifest.json is damaged"),
        ("manifest.json", lambda _: b"[1]", "not a JSON object"),
        ("manifest.json", lambda _: b"\xff\xfe", "manifest.json is damaged"),
        ("manifest.json", lambda _: b"[" * 100_000, "manifest.json is damaged"),
        ("manifest.json", lambda _: b'{"format_version": 1}', "it lacks 'status'"),
        ("manifest.json", lambda _: b'{"format_version": 99}', "Upgrade QitOS"),
        ("manifest.json", lambda text: text.rstrip()[:-1] + b', "summary": 7}', "damaged"),
        ("manifest.json", None, "manifest.json: No such file"),
        ("events.jsonl", None, "events.jsonl: No such file"),
        ("events.jsonl", lambda text: text[: len(text) // 2], "cut short"),
    ],
)
def test_one_damaged_run_is_flagged_and_breaks_nothing(logdir, tmp_path, file, damage, problem):
    for name in ("sound", "harmed"):
        shutil.copytree(logdir / "sums", tmp_path / name)
    target = tmp_path / "harmed" / file
    target.write_bytes(damage(target.read_bytes())) if damage else target.unlink()
    with serving(tmp_path) as site:
        assert outcomes(site, sort="steps") == {"sound": "completed", "harmed": "damaged"}
        assert problem in site.api("runs", outcome="damaged")["runs"][0]["problem"]
        is_readable = damage or file == "manifest.json"
        assert site.get("/run", id="harmed").status == (200 if is_readable else 422)


def test_a_damaged_line_costs_only_itself(logdir, tmp_path):
    events = shutil.copytree(logdir / "sums", tmp_path / "sums") / "events.jsonl"
    lines = events.read_text().splitlines(keepends=True)
    at = next(n for n, line in enumerate(lines) if '"result"' in line and '"1/act.0/' in line)
    lines[at] = "garbage\n"
    events.write_text("".join(lines))
    with serving(tmp_path) as site:
        steps = site.api("steps", id="sums")
        assert [step["calls"][0]["result"] for step in steps[:3]] == [2, None, 4]
        assert steps[1]["notes"][0]["text"].startswith(f"events.jsonl:{at + 1}: damaged")
        assert len(site.api("chart", id="sums")) == 4


def test_the_board_flags_damage_in_the_middle_of_a_journal_until_it_is_mended(logdir, tmp_path):
    def problems():
        for _ in index.rows.copy():  # each turn checks at least one run
            index.refresh_if_quick()
            index.refresh_if_due()
        return {row["id"]: row["problem"] for row in index.page(outcome="damaged")["runs"]}

    index = Index(str(shutil.copytree(logdir, tmp_path / "runs", symlinks=True)))
    index.build()
    known = {row["id"]: row["problem"] for row in index.page(outcome="damaged")["runs"]}
    assert problems() == known
    events = tmp_path / "runs" / "sums" / "events.jsonl"
    lines = events.read_text().splitlines(keepends=True)
    events.write_text("".join([*lines[:9], lines[9][:-3] + "\n", *lines[10:]]))
    assert problems() == known | {"sums": "events.jsonl:10: damaged: the line is not JSON."}
    events.write_text("".join(lines))
    assert problems() == known


def test_many_runs_are_paged_and_their_index_is_only_a_cache(logdir, tmp_path):
    runs = tmp_path / "runs"
    for number in range(520):
        shutil.copytree(logdir / "turn-1", runs / f"group-{number % 2}" / f"run-{number}")
    before = contents(runs)
    with serving(runs) as site:
        pages = [site.api("runs", page=page) for page in range(1, 12)]
        assert len({row["id"] for page in pages for row in page["runs"]}) == 520
        assert site.api("runs", search="group-1/")["total"] == 260
    assert contents(runs) == before
    (cache,) = (tmp_path / "cache" / "qita").iterdir()
    shutil.rmtree(runs / "group-0" / "run-0")
    (runs / "group-1" / "run-1" / "manifest.json").write_text("?")
    for harm in (lambda: None, lambda: cache.write_text("[[1"), cache.unlink):
        harm()
        index = Index(str(runs))
        assert index.page()["progress"] == (0, 0)
        index.build()
        assert index.page()["outcomes"] == {"completed": 518, "damaged": 1}


def test_a_real_experiment_is_found_and_its_flip_leads_to_a_diff(tmp_path):
    example = Path(__file__).parents[2] / "examples" / "experiments" / "offline.yaml"
    bench.run_experiment(example, tmp_path / "offline")
    with serving(tmp_path) as site:
        assert site.api("runs")["experiments"] == ["offline"]
        text = site.get("/experiment", id="offline").body.decode()
        data = json.loads(text.split('id="data">')[1].split("</script>")[0])["data"]
        flip = next(
            cell["flip"] for task in data["tasks"] for cell in task["cells"] if cell["flip"]
        )
        assert b'"divergence":{"step_id"' in site.get("/diff", a=flip["a"], b=flip["b"]).body


@pytest.mark.parametrize("name", ["results.jsonl", "experiment.json"])
@pytest.mark.parametrize("text", ['{"task_id": "t", "success": true}', '{"accuracy": 0.5}'])
def test_another_tools_file_beside_the_runs_makes_no_run_a_trial(logdir, tmp_path, name, text):
    shutil.copytree(logdir / "sums", tmp_path / "runs" / "sums")
    (tmp_path / name).write_text(f"{text}\n")
    with serving(tmp_path / "runs") as site:
        assert site.api("runs")["verdicts"] == {}
        assert site.api("run", id="sums")["trial"] is None
