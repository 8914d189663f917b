"""The ``harbor`` scorer: a task's tests/test.sh, and the reward that it writes."""

from __future__ import annotations

import json
import logging
import math
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from qitos.bench._benchmarks.harbor.scripts import IMAGES_USER, MAKE_LOGS, ROOT, read_inputs
from qitos.bench._benchmarks.harbor.settings import Verifier, filled
from qitos.bench._contracts import Sample, Score, Scorer, Script, Submission
from qitos.sdk import EnvError, redact, shorten, write_atomically

_OUTPUT = "test-stdout.txt"
_MAX_OUTPUT, _MAX_EXPLANATION = 1_000_000, 2000
_READ_SECONDS = 120
# A reward that the agent wrote itself must not count.
_CLEAR = f"{MAKE_LOGS} && cd /logs/verifier && rm -rf reward.json reward.txt {_OUTPUT}"
_TEST = f"(/tests/test.sh) >/logs/verifier/{_OUTPUT} 2>&1"
_READ = f"""
cd /logs/verifier || exit
cat {_OUTPUT} >&2
for name in reward.json reward.txt; do
    if [ -e $name ]; then echo $name; exec cat $name; fi
done
"""

log = logging.getLogger("qitos")


class Tests(NamedTuple):
    """What runs after the agent, in this order."""

    collectors: list[Script]
    upload: Script
    test: Script


def tests_of(folder: Path, verifier: Verifier, given: Mapping[str, str]) -> Tests:
    def user(name: str | int | None) -> str | int:
        return IMAGES_USER if name is None else name

    variables = filled(verifier.env, given, folder / "task.toml")
    return Tests(
        [Script(c.command, user=user(c.user), timeout=c.timeout_sec) for c in verifier.collect],
        Script(_CLEAR, read_inputs(folder / "tests" / "test.sh"), "/tests", ROOT),
        Script(_TEST, user=user(verifier.user), timeout=verifier.timeout_sec, variables=variables),
    )


class HarborScorer(Scorer):
    """The score is the reward of the task's own test, and a success if it is 1 or more.

    Args:
        reward: Which entry of reward.json is the score, where it has several.
    """

    needs_live_env = True
    expects_answer = False

    def __init__(self, reward: str = "reward") -> None:
        self.reward = reward

    def check(self, sample: Sample) -> None:
        if not isinstance(sample.expected, Tests):
            raise ValueError("the harbor scorer is for the tasks of the harbor benchmark")

    def score(self, submission: Submission) -> Score:
        env, tests = submission.live_env, submission.sample.expected
        assert env is not None
        for collector in tests.collectors:
            if failure := collector.failure(collector.run(env)):
                log.warning("%s: a collect command %s", submission.sample.origin, failure)
        if failure := tests.upload.failure(tests.upload.run(env)):
            raise EnvError(f"Clearing /logs/verifier {failure}")
        tested = tests.test.run(env)
        as_root = env.get_ops("process").as_user(ROOT)
        found = as_root.run(["sh", "-c", _READ], timeout=_READ_SECONDS, max_output=_MAX_OUTPUT)
        if submission.run_dir:
            write_atomically(Path(submission.run_dir, _OUTPUT), redact(found.stderr).encode())
        output = shorten(f"{tested.stderr}{found.stderr}".strip(), _MAX_EXPLANATION)
        try:
            if tested.timed_out:
                raise ValueError(f"took over {tests.test.timeout:g} seconds")
            name, _, text = found.stdout.partition("\n")
            value, parts = read_reward(name, text, self.reward)
        except ValueError as error:
            raise EnvError(f"tests/test.sh {error}.\n{output}".strip()) from None
        return Score(value >= 1, output, value=value, parts=parts)


def read_reward(name: str, text: str, chosen: str) -> tuple[float, dict[str, float]]:
    """The score and its parts, from the name and text of the file that the test wrote."""
    rewards = _rewards(name, text)
    if len(rewards) == 1:
        (chosen,) = rewards
    if chosen not in rewards:
        raise ValueError(
            f'wrote the rewards {", ".join(rewards)}, and none is named "{chosen}". '
            "Say which is the score, as in scorer: {use: harbor, reward: NAME}"
        )
    return rewards[chosen], {} if rewards.keys() == {"reward"} else rewards


def _rewards(name: str, text: str) -> dict[str, float]:
    if not name:
        raise ValueError("wrote no reward: /logs/verifier has no reward.txt or reward.json")
    is_json = name == "reward.json"
    try:
        rewards = json.loads(text) if is_json else {"reward": float(text)}
    except ValueError:
        rewards = {}
    values = rewards.values() if isinstance(rewards, dict) else ()
    if not (values and all(isinstance(v, int | float) and math.isfinite(v) for v in values)):
        wanted = "an object of finite numbers" if is_json else "a finite number"
        raise ValueError(f"wrote {shorten(text, 200)!r} to {name}, which is not {wanted}")
    return {key: float(value) for key, value in rewards.items()}
