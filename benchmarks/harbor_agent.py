"""A QitOS agent under real Harbor on podman, and our ATIF under Harbor's own validator.

    python benchmarks/harbor_agent.py PATH/TO/harbor [--attempts 1] [--keep FOLDER]

Install QitOS with the extra `harbor`, and `podman-compose`, in an environment of their own. Run
this where there is no network, as in `unshare -n` with `lo` up. The model is a loopback server
that follows a script. One task must get a reward of 1, one meets an outage of the model, and in
one Harbor's time runs out. Each must leave a trace that reruns and a valid trajectory.
"""

import argparse
import json
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

from harbor_trial import rewards_of, run_harbor
from qita import scenes

import qitos
from qitos.qita.atif import write_atif
from qitos.qita.run import RunDir
from support import harbor_tasks
from support.http import Reply, completion, serve

SCRIPTS = {
    "serve": [
        'Action: write_file(path="index.html", content="hello from nobody")',
        'Action: str_replace(path="/app/index.html", old_str="nobody", new_str="the agent")',
        'Action: delegate_to_helper(task="start")',
        "Final Answer: It is served.",
    ],
    "start": [
        'Action: run_command(command="echo $(id -un) $GIVEN >who; httpd -f -p 127.0.0.1:8000 &")',
        "Final Answer: It runs.",
    ],
    "slow": ['Action: run_command(command="sleep 600")'] * 10,
}
SERVED = (
    '[ "$(cat who)" = "ann on-purpose" ] && '
    'wget -qO- http://127.0.0.1:8000/index.html | grep -q "hello from the agent"'
)
TASKS = {
    "serve": {"toml": '[agent]\nuser = "ann"', "test": harbor_tasks.passes_if(SERVED)},
    "outage": {},
    "slow": {"toml": "[agent]\ntimeout_sec = 20"},
}
EXPECTED = {"serve": (1, None), "outage": (0, "ApiError"), "slow": (0, "AgentTimeoutError")}
VALIDATE = """
import sys
from harbor.utils.trajectory_validator import TrajectoryValidator
for path in sys.argv[1:]:
    validator = TrajectoryValidator()
    assert validator.validate(path), (path, validator.get_errors())
print(len(sys.argv) - 1, "trajectories are valid.")
"""


def answer(request):
    assert request.json["model"] == "stub"
    _, task, *rest = request.json["messages"]
    script = SCRIPTS.get(task["content"].split()[0])
    return completion(script[len(rest) // 2]) if script else Reply(status=503)


def run_job(program: Path, folder: Path, attempts: int) -> list[dict]:
    harbor_tasks.base_image()
    for name, task in TASKS.items():
        harbor_tasks.write_task(folder / "tasks" / name, files={"instruction.md": name}, **task)
    with serve(answer) as server:
        config = {
            "model": {"use": "openai-compatible", "base_url": server.url, "max_retries": 0},
            "protocol": "react_text_v1",
            "toolsets": ["coding"],
            "team": {"members": {"helper": {"toolsets": ["shell"]}}},
        }
        (path := folder / "agent.json").write_text(json.dumps(config))
        options = ["--agent", "qitos.bridges.harbor:Agent", "--model", "openai/stub"]
        options += ["--ak", f"config={path}", "--ak", "set=max_steps=6", "--ae", "GIVEN=on-purpose"]
        return run_harbor(program, folder / "tasks", *options, "-k", str(attempts), "-n", "3")


def check_trial(result: dict, folder: Path) -> bool:
    (trial,) = folder.glob(f"*/*/{result['trial_name']}")
    error, used = (result["exception_info"] or {}).get("exception_type"), result["agent_result"]
    assert used, result["exception_info"]
    outcome = (rewards_of(result) or {}).get("reward"), error
    reruns = qitos.rerun(trial / used["metadata"]["trace"]).matched
    print(f"{result['task_name']}: {outcome}, {used['n_input_tokens']} tokens in, reruns: {reruns}")
    return reruns and outcome == EXPECTED[result["task_name"]]


def export_scenes(folder: Path) -> list[Path]:
    """Runs with images, nested agents, compaction, a critic, hostile text and the oldest format."""
    kinds = (scenes.screenshots, scenes.team, scenes.compacted, scenes.coding_fix, scenes.hostile)
    runs = [*(scene(folder / "runs") for scene in kinds), scenes.LEGACY_RUN]
    for run in runs:
        write_atif(RunDir(run), folder / f"{run.name}.json")
    return [folder / f"{run.name}.json" for run in runs]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("harbor", type=Path)
    parser.add_argument("--attempts", type=int, default=1)
    parser.add_argument("--keep", type=Path, help="Copy the tasks and Harbor's job to this folder.")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        folder, program = Path(scratch), options.harbor.absolute()
        results = run_job(program, folder, options.attempts)
        if options.keep:
            shutil.copytree(folder, options.keep)
        passed = sum(check_trial(result, folder) for result in results)
        trajectories = [*folder.glob("*/*/*/agent/trajectory.json")]
        is_met = passed == len(trajectories) == len(TASKS) * options.attempts
        exports = export_scenes(folder / "scenes")
        python = program.with_name("python")
        subprocess.run([python, "-c", VALIDATE, *trajectories, *exports], check=True)
    sys.exit(not is_met)
