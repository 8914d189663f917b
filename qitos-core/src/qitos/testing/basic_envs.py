"""What every env must do, whichever ops it offers."""

from __future__ import annotations

import copy
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path

from qitos.core.action import Action
from qitos.core.data import dumps, to_data
from qitos.core.env import Env, EnvObservation, EnvStepResult
from qitos.testing._runs import ProbeAgent, assert_reruns, run_cleanly
from qitos.testing.base import Conformance, assert_is_data


class BasicEnvConformance(Conformance):
    """For an env with ``file`` and ``process`` ops, put ``EnvConformance`` after it as a base."""

    kind = "env"
    actions: Sequence[Action] = (Action("no_such_action"),)
    """What to give to ``step``. Name some of the env's own, if it has any."""

    def make_env(self, workspace: Path) -> Env:
        env: Env = self.make(workspace_root=str(workspace))
        return env

    def test_it_can_be_closed_at_any_time_and_reset_again(self, tmp_path: Path) -> None:
        with closing(self.make_env(tmp_path)) as env:
            for _ in range(2):
                env.close()
                _check(env.reset(workspace=str(tmp_path)), "reset", tmp_path)
                env.close()

    def test_it_observes_and_answers_any_action(self, tmp_path: Path) -> None:
        with self._started(tmp_path) as env:
            assert env.get_ops("no-such-group") is None, "It has ops for an unknown group."
            assert not env.is_terminal(), "It is terminal before any step."
            for action in self.actions:
                result = env.step(action)
                assert isinstance(result, EnvStepResult), f"step gave a {type(result).__name__}."
                _check(result.observation, "step", tmp_path)
                _check(env.observe(), "observe", tmp_path)

    def test_a_snapshot_if_there_is_one_restores_a_new_env(self, tmp_path: Path) -> None:
        with self._started(tmp_path) as env:
            for action in self.actions:
                env.step(action)
            snapshot, seen = copy.deepcopy((env.snapshot(), env.observe().data))
        assert_is_data(snapshot, "A snapshot")
        if snapshot is not None:
            with self._started(tmp_path) as env:
                env.restore(to_data(snapshot))
                restored = env.observe().data
            assert restored == seen, f"It showed {seen}, and after restore {restored}."

    def test_a_run_in_it_can_be_rerun(self, tmp_path: Path) -> None:
        workspace, calls = tmp_path / "workspace", [(a.name, a.args) for a in self.actions]
        workspace.mkdir()
        result = run_cleanly(ProbeAgent(calls), env=self.make_env(workspace))
        assert_reruns(result, ProbeAgent(calls), env=self.make_env(workspace))

    @contextmanager
    def _started(self, workspace: Path) -> Iterator[Env]:
        with closing(self.make_env(workspace)) as env:
            env.reset(workspace=str(workspace))
            yield env


def _check(observation: EnvObservation, method: str, workspace: Path) -> None:
    assert isinstance(observation, EnvObservation), f"{method} gave no EnvObservation."
    assert isinstance(observation.data, dict), f"The data that {method} gave is not a dict."
    assert str(workspace) not in dumps(to_data(observation.data)), (
        f"{method} shows the agent an absolute path. Make it relative, or put it in metadata."
    )
