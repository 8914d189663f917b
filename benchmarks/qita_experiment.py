"""How qita's experiment page grows with the experiment, and its search beside ripgrep.

The large folders are made from a few real trials: each copy has its own row, and hard
links to the trial's files. The first view is a page that Chromium has never loaded, with an empty
cache, until it has drawn the grid; its size is every response's body. The server has started and
built its index by then. "Reading it anew" is what the server does when the rows have changed.

A search is the whole `qita search` command, or one request of the search page, against
`rg --ignore-case --fixed-strings` over the same folder, of runs of 10 steps with 2 tools. Those
times are CPU seconds of all threads. Each time is the least of its repeats, which alternate between
the things compared.

    python benchmarks/qita_experiment.py [TASKS [RUNS]]
"""

import json
import os
import random
import resource
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from playwright.sync_api import sync_playwright
from qita_speed import QUIET, board, get, record

from qitos import bench
from qitos.qita._experiments.snapshot import Snapshot
from qitos.qita._search_pages import search_view
from qitos.qita.index import Index

REPEATS = 5
ONCE_DRAWN = """() => new Promise((done) => requestAnimationFrame(() => setTimeout(() => done([
  document.querySelector(".grid .trial") && performance.now() / 1000,
  performance.getEntries().reduce((sum, entry) => sum + (entry.decodedBodySize ?? 0), 0),
]))))"""


def least(*jobs):
    """Each job returns its measurements."""
    rounds = [[job() for job in jobs] for _ in range(REPEATS)]
    return [[*map(min, zip(*own, strict=True))] for own in zip(*rounds, strict=True)]


def cpu_seconds(job):
    def used():
        usages = map(resource.getrusage, (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))
        return sum(usage.ru_utime + usage.ru_stime for usage in usages)

    before = used()
    job()
    return [used() - before]


def copy_run(run_dir, copy):
    copy.mkdir(parents=True)
    for file in run_dir.iterdir():
        os.link(file, copy / file.name)


def experiment(real, folder, tasks, arms):
    """Each arm is right on a little more than the one before."""
    rows = [json.loads(line) for line in (real / "results.jsonl").read_text().splitlines()]
    wrong, right = (next(row for row in rows if row["success"] is ok) for ok in (False, True))
    draw, lines = random.Random(0), []
    for task in range(tasks):
        for arm in range(arms):
            row = right if draw.random() < 0.5 + arm / 50 else wrong
            run = f"runs/arm-{arm}.task-{task}.0-0123456789ab"
            copy_run(real / row["trace_run_dir"], folder / run)
            about = {"arm": f"arm-{arm}", "task": {"level": task % 5}}
            own = {"task_id": f"task-{task}", "trace_run_dir": run}
            lines.append(json.dumps(row | own | {"metadata": row["metadata"] | about}) + "\n")
    (folder / "results.jsonl").write_text("".join(lines))
    described = json.loads((real / "experiment.json").read_text())
    configs = {f"arm-{arm}": described["arms"]["zero"] for arm in range(arms)}
    described |= {"arms": configs, "planned_tasks": tasks, "epochs": 1}
    (folder / "experiment.json").write_text(json.dumps(described))
    return folder


def measure_first_view(scratch, tasks):
    example = Path(__file__).parents[1] / "examples" / "experiments" / "offline.yaml"
    bench.run_experiment(example, scratch / "real", limit=2, epochs=1)
    small = experiment(scratch / "real", scratch / "small", 50, 2)
    large = experiment(scratch / "real", scratch / "large", tasks, 8)
    with board(small) as one, board(large) as other, sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=QUIET)
        for url in (one, other):
            while json.load(get(f"{url}/api/runs"))["progress"]:
                time.sleep(0.5)

        def first_view(url):
            with browser.new_context() as context:
                page = context.new_page()
                meter = context.new_cdp_session(page)
                meter.send("Performance.enable")
                page.goto(f"{url}/experiment")
                shown, size = page.evaluate(ONCE_DRAWN)
                metrics = meter.send("Performance.getMetrics")["metrics"]
                return shown, size, next(m["value"] for m in metrics if m["name"] == "ThreadTime")

        few, many = least(lambda: first_view(one), lambda: first_view(other))
    (anew,) = cpu_seconds(lambda: Snapshot(str(large), is_running=False).prepare())
    name = f"{tasks:,} tasks and 8 arms"
    return [
        (f"{name}: the first view's size", f"{many[1] / 1000:.0f} KB", ""),
        (f"{name}: its time", f"{many[0]:.2f} s", f"{many[0] / few[0]:.2f}x 50 tasks and 2 arms"),
        (f"{name}: the page's CPU", f"{many[2]:.2f} s", f"{many[2] / few[2]:.2f}x"),
        (f"{name}: reading it anew", f"{anew:.2f} s", ""),
    ]


def measure_search(scratch, count):
    usual = record(scratch / "models", "usual", 10, ["math"])
    rare = record(scratch / "models", "rare", 30, ["math"])
    logdir = scratch / "searched"
    for number in range(count):
        copy_run(rare if number % 1000 == 0 else usual, logdir / f"run-{number}")
    index, rows = Index(str(logdir)), []

    def command(*words):
        return lambda: cpu_seconds(
            lambda: subprocess.run(words, stdout=subprocess.PIPE, check=True)
        )

    for label, phrase in (("one run in 1,000", "next is 25"), ("every run", "next is 7")):
        [ripgrep], [ours], [page] = least(
            command("rg", "--ignore-case", "--fixed-strings", phrase, logdir),
            command(sys.executable, "-m", "qitos.qita", "search", phrase, logdir),
            lambda phrase=phrase: cpu_seconds(lambda: search_view(index, str(logdir), phrase, 1)),
        )
        for name, seconds in (("command", ours), ("page", page)):
            what = f"Searching {count:,} runs for a phrase in {label}: the {name}"
            rows.append((what, f"{seconds:.2f} s", f"{seconds / ripgrep:.2f}x ripgrep"))
    return rows


def main():
    tasks, runs = [*map(int, sys.argv[1:]), *(1000, 10_000)[len(sys.argv) - 1 :]]
    with tempfile.TemporaryDirectory() as folder:
        scratch = Path(folder).resolve()
        os.environ["XDG_CACHE_HOME"] = str(scratch / "cache")
        print("| qita | Measured | Compared |\n|---|--:|---|")
        for measure, size in ((measure_first_view, tasks), (measure_search, runs)):
            for row in measure(scratch, size):
                print(f"| {' | '.join(row)} |", flush=True)


if __name__ == "__main__":
    main()
