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
trials = unknown = 0
for start in itertools.count(0, stride):
    job = Job(tempfile.mkdtemp(dir="."))
    point = start + seeded.randrange(stride)
    if not job.go_until_killed(at_call=point, number=number):
        break
    print("killed at", point, flush=True)
    trials, unknown = trials + 1, unknown + job.finish_and_check()
print(trials, unknown)
"""


@pytest.mark.parametrize(("name", "stride"), [("SIGKILL", 300), ("SIGINT", 700)])
def test_a_process_killed_at_points_all_through_a_run_resumes(name, stride, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(Path(__file__).parents[1]))
    done = subprocess.run(
        [sys.executable, "-c", SWEEP, name, str(stride)], capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout[-100:] + done.stderr
    trials, unknown = map(int, done.stdout.split()[-2:])
    assert trials > 30 and unknown > 0
