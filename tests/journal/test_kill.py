import subprocess
import sys
from pathlib import Path

import pytest

# In a process of its own, because forking pytest's threaded worker is not safe.
SWEEP = """
import itertools, logging, random, signal, sys, tempfile
from support.crashing import Job
logging.disable()
number, stride, seeded = signal.Signals[sys.argv[1]], int(sys.argv[2]), random.Random(7)
Job(tempfile.mkdtemp(dir=".")).go()
trials = 0
for start in itertools.count(0, stride):
    job = Job(tempfile.mkdtemp(dir="."))
    point = start + seeded.randrange(stride)
    if not job.go_until_killed(at_call=point, number=number):
        break
    print("killed at", point, flush=True)
    job.finish_and_check()
    trials += 1
# Whether the sweep lands inside a tool depends on how threads take turns. These always do.
unknown = []
for payment in ("c1", "d1"):
    job = Job(tempfile.mkdtemp(dir="."))
    assert job.go_until_killed(in_payment=payment, number=number)
    unknown.append(job.finish_and_check())
print(trials, *unknown)
"""


@pytest.mark.parametrize(("name", "stride"), [("SIGKILL", 300), ("SIGINT", 700)])
def test_a_process_killed_at_points_all_through_a_run_resumes(name, stride, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(Path(__file__).parents[1]))
    done = subprocess.run(
        [sys.executable, "-c", SWEEP, name, str(stride)], capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout[-100:] + done.stderr
    trials, unknown_in_run, unknown_in_child = map(int, done.stdout.split()[-3:])
    assert trials > 30
    assert (unknown_in_run, unknown_in_child) == (1, 1)
