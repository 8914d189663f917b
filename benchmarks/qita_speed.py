"""How fast qita indexes 10,000 runs, shows its board, and opens a long run.

The runs are copies of one real run, each with its own id, task and time. That is done for an agent
with 2 tools and for one with 32, because the tools decide the size of a manifest. "Reading every
manifest" lists the folder, then reads and parses each. "Indexing" starts with no saved index and
includes saving one. Both find the files in the system's cache. The first page is the board's HTML
over HTTP from a real `qita board`; its size includes every script and the style sheet.

A run "opens" when Chromium has its first step on the page. The chart is drawn after that, and is
timed too, as is the server alone, sending the page and its first steps. Each time is the least of
its repeats, which alternate between the two things compared.

    python benchmarks/qita_speed.py [RUNS]
"""

import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path
from urllib.request import ProxyHandler, build_opener

from playwright.sync_api import sync_playwright

from qitos.kit import ReActAgent
from qitos.qita.index import Index
from qitos.qita.pages import STATIC
from qitos.tracing import TraceWriter

REPEATS = 3
QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-sync"]

get = build_opener(ProxyHandler({})).open


def least_times(*jobs):
    def timed(job):
        started = time.perf_counter()
        job()
        return time.perf_counter() - started

    rounds = [[timed(job) for job in jobs] for _ in range(REPEATS)]
    return [min(times) for times in zip(*rounds, strict=True)]


def record(folder, name, steps, toolsets):
    replies = [f"Thought: Next is {n}.\nAction: add(a=1, b={n})" for n in range(steps - 1)]
    llm = {"use": "scripted", "replies": [*replies, "Final Answer: done"]}
    agent = ReActAgent(llm=llm, toolset=toolsets)
    agent.run("Add the numbers.", steps, trace=TraceWriter(folder, name), workspace=folder.parent)
    return folder / name


def multiply(run_dir, logdir, count):
    manifest = json.loads((run_dir / "manifest.json").read_text())
    for number in range(count):
        (copy := logdir / f"run-{number}").mkdir(parents=True)
        manifest["run_id"], manifest["task"]["objective"] = copy.name, f"Solve problem {number}."
        manifest["started_at"] = f"2026-01-01T00:{number * 7 % 60:02}:{number * 13 % 60:02}+00:00"
        (copy / "manifest.json").write_text(json.dumps(manifest))
        os.link(run_dir / "events.jsonl", copy / "events.jsonl")


@contextmanager
def board(logdir):
    command = [sys.executable, "-m", "qitos.qita", "board", "--logdir", logdir, "--port", "0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            yield re.search(r"http://[\d.:]+", process.stdout.readline())[0]
        finally:
            process.terminate()


def measure_board(scratch, label, toolsets, count):
    logdir = scratch / label
    multiply(record(scratch / "models", label, 3, toolsets), logdir, count)

    def read_manifests():
        for path in logdir.glob("*/manifest.json"):
            json.loads(path.read_bytes())

    def index_from_cold():
        shutil.rmtree(scratch / "cache", ignore_errors=True)
        Index(str(logdir)).build()

    reading, indexing = least_times(read_manifests, index_from_cold)
    with board(logdir) as url:
        while (state := json.load(get(f"{url}/api/runs")))["progress"]:
            time.sleep(0.2)
        assert state["outcomes"] == {"completed": count}
        (page,) = least_times(lambda: get(url).read())
        size = len(get(url).read()) + sum(file.stat().st_size for file in STATIC.glob("*.*s"))
    runs = f"{count:,} runs, {label}"
    return [
        (f"{runs}: reading every manifest", f"{reading * 1000:.0f} ms", ""),
        (
            f"{runs}: indexing",
            f"{indexing * 1000:.0f} ms",
            f"{indexing / reading:.2f}x the reading",
        ),
        (f"{runs}: first page", f"{page * 1000:.0f} ms", f"{page / reading:.3f}x the reading"),
        (f"{runs}: its size", f"{size / 1000:.0f} KB", ""),
    ]


def measure_opening(scratch):
    for steps in (50, 5000):
        record(scratch / "long", str(steps), steps, ["math"])
    with board(scratch / "long") as url, sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=QUIET)
        page = browser.new_page()

        def opening(steps, selector):
            def load():
                page.goto(f"{url}/run?id={steps}", wait_until="commit")
                page.wait_for_function("s => document.querySelector(s)", arg=selector, polling=2)

            return load

        def fetching(steps):
            paths = (f"{url}/run?id={steps}", f"{url}/api/steps?id={steps}")
            return lambda: [get(path).read() for path in paths]

        rows = []
        for what, job in (
            ("the server alone", fetching),
            ("transcript", lambda steps: opening(steps, ".step")),
            ("chart too", lambda steps: opening(steps, ".chart")),
        ):
            short, long = least_times(job(50), job(5000))
            versus = f"{long / short:.2f}x a run of 50 steps"
            rows.append((f"Opening 5,000 steps: {what}", f"{long * 1000:.0f} ms", versus))
    return rows


def main():
    count = int(sys.argv[1]) if len(sys.argv) > 1 else 10_000
    with tempfile.TemporaryDirectory() as folder:
        scratch = Path(folder).resolve()
        os.environ["XDG_CACHE_HOME"] = str(scratch / "cache")
        rows = measure_board(scratch, "2 tools", ["math"], count)
        rows += measure_board(scratch, "32 tools", ["math", "coding"], count)
        rows += measure_opening(scratch)
        print("| qita | Measured | Compared |\n|---|--:|---|")
        for row in rows:  # before the files are removed, which takes a while
            print(f"| {' | '.join(row)} |", flush=True)


if __name__ == "__main__":
    main()
