"""A trial of a Harbor task, under QitOS and under Harbor itself.

    python benchmarks/harbor_trial.py PATH/TO/harbor [--rounds 3] [--rewards]

Install `harbor` and `podman-compose` in an environment of their own. Run this where there is no
network, as in `unshare -n` with `lo` up. The task is built from a Dockerfile, and its image's
layers are cached. Harbor's oracle runs the solution. QitOS's scripted agent runs the same command
with its `coding` toolset, through the engine and the journal. The two take turns, each running one
trial at a time. A trial's time is what two more trials add to the command's, so it leaves out
the start of the program and takes in the container's removal.

With --rewards, both instead run every task of tests/support/harbor_tasks.py, with its solution and
with a do-nothing agent. Their rewards must be the same, and those that are written there.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path
from typing import NamedTuple

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

from support import harbor_tasks

MORE_TRIALS = 2


class Seconds(NamedTuple):
    """CPU time is that of the commands run from here. On both sides it lacks the container's."""

    wall: float
    cpu: float

    @classmethod
    def now(cls) -> "Seconds":
        times = os.times()
        return cls(times.elapsed, times.children_user + times.children_system)

    def since(self, start: "Seconds", trials: int = 1) -> "Seconds":
        return Seconds((self.wall - start.wall) / trials, (self.cpu - start.cpu) / trials)


def run_harbor(program: Path, tasks: Path, *options: str) -> list[dict]:
    """Each trial's result."""
    jobs = Path(tempfile.mkdtemp(dir=tasks.parent))
    (offline := jobs / "offline.yaml").write_text(harbor_tasks.COMPOSE)
    command = [program, "run", "-p", tasks, "-e", "podman", "-o", jobs, "--yes"]
    command += ["--quiet", "--extra-docker-compose", offline, *options]
    variables = {
        "HARBOR_TELEMETRY": "0",
        "LITELLM_LOCAL_MODEL_COST_MAP": "True",
        "PATH": f"{program.parent}{os.pathsep}{os.environ['PATH']}",
        **harbor_tasks.VARIABLES,
    }
    subprocess.run(command, env=os.environ | variables, check=True, stdout=subprocess.DEVNULL)
    return [json.loads(path.read_text()) for path in jobs.glob("*/*/result.json")]


def rewards_of(result: dict) -> dict | None:
    return (result["verifier_result"] or {}).get("rewards")


def run_oracle(program: Path, tasks: Path, trials: int) -> list[float]:
    results = run_harbor(program, tasks, "--agent", "oracle", "-k", str(trials), "-n", "1")
    return [rewards_of(result)["reward"] for result in results]


def run_qitos(tasks: Path, trials: int) -> list[float]:
    """Each trial's score."""
    folder = Path(tempfile.mkdtemp(dir=tasks.parent))
    replies = ['Action: run_command(command="touch done")', "Final Answer: Done."]
    experiment = {
        "benchmark": {"use": "harbor", "path": str(tasks)},
        "config": {"model": {"use": "scripted", "replies": replies}, "toolsets": ["coding"]},
        "epochs": trials,
        "concurrency": 1,
    }
    (folder / "e.json").write_text(json.dumps(experiment))
    command = [Path(sys.executable).with_name("qitos"), "bench", "run", "e.json", "--output", "out"]
    subprocess.run(command, cwd=folder, check=True, capture_output=True)
    rows = (folder / "out" / "results.jsonl").read_text().splitlines()
    return [json.loads(row)["score"] for row in rows]


def compare_times(program: Path, tasks: Path, rounds: int) -> bool:
    harbor_tasks.write_cases(tasks, ["plain"])
    runners = {"Harbor": partial(run_oracle, program, tasks), "QitOS": partial(run_qitos, tasks)}

    def timed(name: str, trials: int) -> Seconds:
        start = Seconds.now()
        assert runners[name](trials) == [1] * trials, f"{name} did not pass the task"
        return Seconds.now().since(start)

    for name in runners:
        timed(name, 1)  # builds the image
    whole, each = ({name: [] for name in runners} for _ in range(2))
    for _ in range(rounds):
        for name in runners:
            whole[name].append(timed(name, 1))
        for name in runners:
            each[name].append(timed(name, 1 + MORE_TRIALS).since(whole[name][-1], MORE_TRIALS))
    ratios = []
    for label, times in (("A trial", each), ("A command with one trial", whole)):
        for clock in Seconds._fields:
            ours, theirs = (
                statistics.median(getattr(seconds, clock) for seconds in times[name])
                for name in ("QitOS", "Harbor")
            )
            ratios.append(ours / theirs)
            print(f"{label}, {clock}: QitOS {ours:.1f} s, Harbor {theirs:.1f} s, {ratios[-1]:.2f}")
    return max(ratios) <= 0.5


def check_rewards(program: Path, tasks: Path) -> bool:
    harbor_tasks.write_cases(tasks)
    agreed = 0
    for agent, field in (("oracle", "solved"), ("nop", "idle")):
        # Otherwise Harbor removes a task's prebuilt image, which the others are built from.
        for result in run_harbor(program, tasks, "--agent", agent, "--no-delete", "-n", "2"):
            name, theirs = result["task_name"], rewards_of(result)
            ours = harbor_tasks.our_rewards(tasks / name, is_solved=agent == "oracle")
            agreed += (agrees := theirs == ours == getattr(harbor_tasks.CASES[name], field))
            error = (result["exception_info"] or {}).get("exception_type", "")
            difference = "" if agrees else f"  DIFFERS: QitOS gave {ours}"
            print(f"{agent:7}{name:28}{theirs or error}{difference}", flush=True)
    return agreed == 2 * len(harbor_tasks.CASES)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("harbor", type=Path)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--rewards", action="store_true")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        place = options.harbor.absolute(), Path(scratch, "tasks")
        is_met = check_rewards(*place) if options.rewards else compare_times(*place, options.rounds)
    sys.exit(not is_met)
