"""Plays τ-bench's recorded conversations as an experiment, against τ-bench's own env.

Both models are played back from the file. The tools, their results and the rewards are live.
It needs your own install of τ-bench.

    python benchmarks/tau_rewards.py PATH/TO/gpt-4o-airline.json [TASKS]
"""

import functools
import json
import sys
import tempfile
from pathlib import Path

from qitos import Model, ModelResponse, plugins
from qitos.bench import read_results, run_experiment, summarize
from qitos.sdk import ModelProfile, current_run

requests, differing = [], []


@functools.cache
def conversations():
    text = Path(sys.argv[1]).read_text()
    # The database has renamed this field of an address since the recording.
    recorded = json.loads(text.replace(r"\"province\":", r"\"state\":"))
    return {(str(c["task_id"]), c["trial"]): c for c in recorded}


class Recorded(Model):
    """One side of each conversation. An experiment adds the epoch to ``seed``."""

    def __init__(self, role: str, seed: int) -> None:
        self.role, self.trial = role, seed

    @property
    def profile(self):
        return ModelProfile(f"recorded-{self.role}", takes_tools=True)

    def generate(self, messages, **options):
        key = (current_run().task.id, self.trial)
        recorded = conversations()[key]["traj"]
        replies = [message for message in recorded if message["role"] == self.role]
        reply = replies[sum(message["role"] == "assistant" for message in messages)]
        if self.role == "assistant":
            requests.append(key)
            if texts(messages) != texts(recorded[: len(messages)]):
                differing.append(key)
        return ModelResponse(reply["content"] or "", tool_calls=reply.get("tool_calls"))


def texts(messages):
    return [(message["role"], message["content"] or "") for message in messages]


def show(tally):
    print(f"{tally.done}/{tally.total}", end="\r", file=sys.stderr)


def main(folder: Path) -> None:
    plugins.register("model", "recorded", Recorded)
    agent, user = ({"use": "recorded", "role": role, "seed": 0} for role in ("assistant", "user"))
    experiment = {
        "benchmark": {"use": "tau-bench", "domain": "airline"},
        "config": {"model": agent, "user": {"model": user}},
        "epochs": 4,
        "concurrency": 1,
        "limit": int(sys.argv[2]) if sys.argv[2:] else None,
    }
    (folder / "tau.json").write_text(json.dumps(experiment))
    run_experiment(folder / "tau.json", folder / "results", on_progress=show)
    arm = read_results(folder / "results").arms["default"]
    wrong = [t for t in arm.trials if t.value() != conversations()[t.task_id, t.epoch]["reward"]]
    for trial in wrong:
        print(f"task {trial.task_id}, trial {trial.epoch}: {trial.error or trial.value()}")
    print(f"{len(arm.trials) - len(wrong)} of {len(arm.trials)} earn their recorded reward")
    print(f"{len(requests) - len(differing)} of {len(requests)} requests have the recorded texts")
    print(*(f"pass^{k} {rate:.3f}" for k, rate in summarize(arm).pass_hat_k.items()), sep=", ")
    sys.exit(bool(wrong))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        main(Path(temporary))
