import itertools
import json
from pathlib import Path

import gymnasium
import jsonschema
import numpy
import pytest
from gymnasium import spaces

import qitos
from qitos import testing
from qitos.bench import read_results, run_experiment
from qitos.config import Config
from qitos.envs import GymnasiumEnv
from qitos.sdk import Action, EnvError, RunFolder, ToolError

MOVES = ["left", "down", "right", "up"]
LAKE = {"id": "FrozenLake-v1", "actions": MOVES, "options": {"render_mode": "ansi"}}
UNSEEDED = itertools.count()


class Guess(gymnasium.Env):
    observation_space = action_space = spaces.Text(40)

    def __init__(self, heeds_seed=True, action_space=None):
        self.heeds_seed, self.action_space = heeds_seed, action_space or self.action_space

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.secret = self.np_random.integers(1000) if self.heeds_seed else next(UNSEEDED)
        return f"Say {self.secret}", {}

    def step(self, action):
        won = isinstance(action, str) and action == f"it is {self.secret}"
        info = {"secret": numpy.int64(self.secret), "got": action}
        return "Right" if won else "Wrong", numpy.float32(1 if won else -0.25), won, False, info


gymnasium.register("Guess-v0", Guess, max_episode_steps=3, disable_env_checker=True)


def config(env, *actions):
    replies = [f"Action: step(action={action!r})" for action in actions]
    return Config(
        {"model": {"use": "scripted", "replies": replies}, "env": {"use": "gymnasium", **env}}
    )


def secret(seed):
    return gymnasium.make("Guess-v0").reset(seed=seed)[0].split()[1]


class TestConformance(testing.BasicEnvConformance):
    actions = (Action("step", {"action": "down"}),)
    spec = LAKE | {"use": "gymnasium"}


def test_an_episode_has_the_envs_seed_actions_and_reward():
    result = config({"id": "Guess-v0", "seed": 7}, "no", f"it is {secret(7)}").run("Play.")
    assert (result.state.stop_reason, result.reward) == ("env_terminal", 0.75)
    events = RunFolder(result.run_dir).events()
    seen = "\n".join(str(e["message"]["content"]) for e in events if e["type"] == "message")
    assert f"Say {secret(7)}" in seen and "Wrong\nReward: -0.25" in seen and "secret" not in seen
    assert qitos.rerun(result.run_dir).result.reward == 0.75


def test_truncation_ends_the_run():
    result = config({"id": "Guess-v0"}, *"abcd").run("Play.")
    assert (result.state.stop_reason, result.reward) == ("env_terminal", -0.75)


@pytest.mark.parametrize("seed", range(3))
def test_a_restored_slippery_lake_goes_on_as_gymnasiums_own_does(seed):
    theirs, ours = gymnasium.make("FrozenLake-v1"), GymnasiumEnv(**LAKE, seed=seed)
    theirs.reset(seed=seed)
    ours.reset()
    for move in itertools.cycle([2, 1, 3]):
        saved, ours = ours.snapshot(), GymnasiumEnv(**LAKE, seed=seed)
        ours.restore(saved)
        outcome = ours.step(Action("step", {"action": MOVES[move]}))
        place, reward, terminated, truncated, _ = theirs.step(move)
        assert (outcome.observation.data["observation"], outcome.reward) == (place, reward)
        assert "SFFF" in outcome.text.replace("\x1b[41m", "").replace("\x1b[0m", "")
        assert outcome.done == (terminated or truncated)
        if outcome.done:
            break


def test_a_fork_goes_on_in_the_same_episode():
    lost = config({"id": "Guess-v0", "seed": 3}, *"abc").run("Play.")
    winning = config({"id": "Guess-v0", "seed": 3}, *[f"it is {secret(3)}"] * 3)
    assert qitos.fork(lost.run_dir, step=2, config=winning).reward == 0.5


def test_an_env_that_ignores_its_seed_is_not_restored():
    env = GymnasiumEnv("Guess-v0", options={"heeds_seed": False})
    env.reset()
    with pytest.raises(EnvError, match="went another way"):
        env.restore(env.snapshot())
    assert GymnasiumEnv("Guess-v0", isolated=False).snapshot() is None


@pytest.mark.parametrize(
    ("space", "good", "bad"),
    [
        (spaces.Discrete(3, start=-1), -1, 2),
        (spaces.MultiDiscrete([2, 3]), [1, 2], [0.5, 1]),
        (spaces.Box(-1, 1, (2,)), [0.5, -1], [0.5, 2]),
        (spaces.Tuple([spaces.Text(5), spaces.Discrete(2)]), ["a b", 1], ["a"]),
        (spaces.Dict(say=spaces.Text(5)), {"say": "hi"}, {"say": 1}),
    ],
)
def test_an_action_must_be_in_its_space(space, good, bad):
    env = GymnasiumEnv("Guess-v0", options={"action_space": space})
    env.reset()
    jsonschema.validate({"action": good}, env.declare_actions()[0].parameters)
    assert env.step(Action("step", {"action": good})).info["got"] == good
    with pytest.raises(ToolError, match="is not an action"):
        env.step(Action("step", {"action": bad}))


@pytest.mark.parametrize(
    ("options", "message"),
    [({"id": "FrozenLak-v1"}, "FrozenLake"), (LAKE | {"actions": ["up"]}, "one name of its own")],
)
def test_a_mistake_is_named(options, message):
    with pytest.raises(EnvError, match=message):
        GymnasiumEnv(**options).reset()


def test_an_experiment_has_a_seed_for_each_task_and_scores_the_reward():
    tasks = [
        {"id": n, "objective": "Play.", "env": {"use": "gymnasium", "seed": n}} for n in (1, 2)
    ]
    Path("tasks.jsonl").write_text("\n".join(map(json.dumps, tasks)))
    agent = config({"id": "Guess-v0"}, *[f"it is {secret(1)}"] * 3).data
    benchmark = {"use": "file", "path": "tasks.jsonl", "fields": {"env": "env"}}
    file = {"benchmark": benchmark, "scorer": "reward", "config": agent}
    Path("games.yaml").write_text(json.dumps(file))
    run_experiment("games.yaml", "out")
    (arm,) = read_results("out").arms.values()
    assert {t.task_id: (t.success, t.score) for t in arm.trials} == {
        "1": (True, 1),
        "2": (False, -0.75),
    }
