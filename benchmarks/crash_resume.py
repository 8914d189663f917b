"""Kills a real process with SIGKILL at random moments, and resumes it each time.

The job and its checks are those of the test suite (tests/support/crashing.py): parallel and lone
tool calls, a child agent and a critic's retry. Half the kills come after a random delay, and half
at a random function call inside QitOS. One run in four is killed a second time while it resumes.
A repeated side effect, a lost step or a misreported call fails an assertion.

    python benchmarks/crash_resume.py [KILLS]
"""

import logging
import random
import sys
import tempfile
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from support.crashing import Job

PAUSE = 0.0005
CALLS = 20_000


def main(wanted: int) -> None:
    logging.disable()
    seeded, killed, unknown = random.Random(0), 0, 0
    with tempfile.TemporaryDirectory() as root:
        for _ in range(2):  # the first run pays for imports
            started = time.perf_counter()
            Job(tempfile.mkdtemp(dir=root), PAUSE).go()
            duration = time.perf_counter() - started
        while killed < wanted:
            job = Job(tempfile.mkdtemp(dir=root), PAUSE)
            when = (
                {"at_call": seeded.randrange(CALLS)}
                if killed % 2
                else {"after_seconds": seeded.uniform(0, duration)}
            )
            if job.go_until_killed(**when):
                if killed % 4 == 0:
                    job.go_until_killed(after_seconds=seeded.uniform(0, duration))
                killed, unknown = killed + 1, unknown + job.finish_and_check()
    print("| runs killed and resumed to a match | tool calls reported as of unknown outcome |")
    print(f"|--:|--:|\n| {killed} | {unknown} |")


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 500)
