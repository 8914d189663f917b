"""Kills a real process with SIGKILL at random moments, and resumes it each time.

The job and its checks are those of the test suite (tests/support/crashing.py): parallel and lone
tool calls, shell commands that leave processes running, a child agent and a critic's retry. Nine
kills in ten come after a random delay, half of them to the whole process group, and the others at
a random function call inside QitOS. Four resumes in five are exposed to a kill in turn. A repeated
side effect, a lost step, a misreported call or a process left behind fails an assertion.

    python benchmarks/crash_resume.py [KILLS] [--seed N]

The seed fixes the moments that are aimed at. What the run is doing then depends on the machine.
"""

import argparse
import ctypes
import gc
import logging
import os
import random
import shutil
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from support.crashing import PACKAGE, Job

PAUSE = 0.0005
PR_SET_CHILD_SUBREAPER = 36


def new_job() -> Job:
    return Job(tempfile.mkdtemp(prefix="qitos-crash-"), PAUSE, shell=True)


def time_a_run() -> float:
    job, started = new_job(), time.perf_counter()
    job.go()
    seconds = time.perf_counter() - started
    shutil.rmtree(job.run_dir.parent)
    return seconds


def count_calls() -> int:
    """How many function calls a run makes inside QitOS, on its main thread."""
    files: Counter[str] = Counter()
    sys.setprofile(lambda frame, *_: files.update([frame.f_code.co_filename]))
    time_a_run()
    sys.setprofile(None)
    return sum(count for file, count in files.items() if file.startswith(PACKAGE))


def check_no_process_is_left() -> None:
    """Every orphan falls to this process, so it has a child as long as anything still runs."""
    deadline = time.monotonic() + 60
    while time.monotonic() < deadline:
        try:
            if os.waitpid(-1, os.WNOHANG)[0] == 0:
                time.sleep(0.005)
        except ChildProcessError:
            return
    raise AssertionError("a process was left behind")


def moment(seeded: random.Random, seconds: float, calls: int) -> dict[str, float]:
    if seeded.random() < 0.1:  # seldom, since counting calls triples the cost of a run
        return {"at_call": seeded.randrange(calls)}
    return {"after_seconds": seeded.uniform(0, seconds), "group": seeded.random() < 0.5}


def trial(job: Job, seeded: random.Random, seconds: float, calls: int) -> Counter[str]:
    """Kill a run and its resumes, until one is let be or ends before its kill."""
    counts: Counter[str] = Counter()
    while job.go_until_killed(**moment(seeded, seconds, calls)):
        has_paid_in_shell = job.log.exists() and "e1" in job.log.read_text().splitlines()
        counts.update(kills=1, after_shell=int(has_paid_in_shell))
        if seeded.random() < 0.2:
            break
    if counts:
        counts.update(runs=1, unknown=job.finish_and_check())
    check_no_process_is_left()
    return counts


def main(wanted: int, seed: int) -> None:
    logging.disable()
    if ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0) != 0:
        sys.exit("This needs Linux, to adopt the processes that a killed run leaves.")
    time_a_run()  # pays for imports
    seeded, counts, calls = random.Random(seed), Counter[str](), count_calls()
    gc.freeze()  # or each forked child would copy all memory in its first collection
    began, cpu, shown = time.monotonic(), sum(os.times()[:4]), 0
    while counts["kills"] < wanted:
        if counts["trials"] % 20 == 0:  # the machine's load changes
            seconds = time_a_run()
        job = new_job()
        try:
            counts += trial(job, seeded, seconds, calls) + Counter(trials=1)
        except BaseException:
            print(
                f"Failed after {counts['kills']} kills. See {job.run_dir.parent}", file=sys.stderr
            )
            raise
        shutil.rmtree(job.run_dir.parent)
        if counts["kills"] >= shown + 100:
            shown += 100
            print(f"{shown} kills in {time.monotonic() - began:.0f} s", file=sys.stderr, flush=True)
    cost = (sum(os.times()[:4]) - cpu) / counts["kills"]
    print("| kills | runs resumed to a match | killed after the first shell payment ", end="")
    print("| calls reported as of unknown outcome | CPU seconds a kill |\n|--:|--:|--:|--:|--:|")
    figures = [counts[name] for name in ("kills", "runs", "after_shell", "unknown")]
    print("|", " | ".join(map(str, figures)), f"| {cost:.3f} |")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("kills", type=int, nargs="?", default=500)
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    main(arguments.kills, arguments.seed)
