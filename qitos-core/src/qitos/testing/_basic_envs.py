"""What every env must do, whichever ops it offers."""

from __future__ import annotations

import copy
import itertools
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from numbers import Real
from pathlib import Path
from typing import Any

import pytest

from qitos.core.action import Action
from qitos.core.data import dumps, to_data
from qitos.core.env import Env, EnvObservation, EnvStepResult
from qitos.core.errors import EnvError
from qitos.core.tool import ToolSpec
from qitos.engine._tools.episode import declared_actions, overrides
from qitos.testing._base import Conformance, assert_is_data
from qitos.testing._contacts import ending_its_programs
from qitos.testing._runs import ProbeAgent, assert_reruns, run_cleanly
from qitos.testing._sample_actions import sample_actions

_TRIES = 10
_NAME_ACTIONS = "Set actions on the suite in your own test."
_UNNAMED = (Action("no_such_action"),)


class BasicEnvConformance(Conformance):
    """The rules of ``Env``. With ``file`` and ``process`` ops, add the base ``EnvConformance``."""

    kind = "env"
    actions: Sequence[Action] = _UNNAMED
    """The actions to take. By default, calls are made up from the schemas of those declared."""

    def make_env(self, workspace: Path) -> Env:
        env: Env = self.make(workspace_root=str(workspace))
        return env

    def test_it_can_be_closed_at_any_time_and_reset_again(self, tmp_path: Path) -> None:
        with ending_its_programs("close"), closing(self.make_env(tmp_path)) as env:
            for _ in range(2):
                _close(env)
                _check(env.reset(workspace=str(tmp_path)), "reset", tmp_path)
                _close(env)

    def test_reset_starts_afresh_in_the_workspace_given(self, tmp_path: Path) -> None:
        def restart(env: Env) -> Any:
            workspace = Path(tempfile.mkdtemp(dir=tmp_path), "workspace")
            workspace.mkdir()
            seen = to_data(env.reset(workspace=str(workspace)).data)
            assert env.workspace_root is None or workspace.samefile(env.workspace_root), (
                "The workspace given to reset must replace workspace_root."
            )
            assert not env.is_terminal(), "After reset it must not be terminal."
            return seen

        for _ in range(_TRIES):
            with closing(self.make_env(tmp_path)) as env:
                first, second = restart(env), restart(env)
                self._play(env)
                if (third := restart(env)) == first or second != first:  # a start may be random
                    return
        raise AssertionError(f"reset must start afresh, as {first}, and after steps gave {third}.")

    def test_it_observes_and_answers_any_action(self, tmp_path: Path) -> None:
        with self._started(tmp_path) as env:
            assert env.get_ops("no-such-group") is None, "It has ops for an unknown group."
            assert not env.is_terminal(), "It is terminal before any step."
            for result in self._steps(env):
                assert isinstance(result, EnvStepResult), f"step gave a {type(result).__name__}."
                assert isinstance(result.reward, Real | None), "A reward is a number or None."
                assert isinstance(result.error, str | None), "A step's error is text or None."
                _check(result.observation, "step", tmp_path)
                _check(env.observe(), "observe", tmp_path)

    def test_its_declared_actions_can_be_offered_as_tools(self, tmp_path: Path) -> None:
        with self._started(tmp_path) as env:
            specs = [action.spec for action in declared_actions(env, lambda: None)]
            names = [spec.name for spec in specs]
            assert len(set(names)) == len(names), f"Two actions have one name: {names}."
            for spec in specs:
                assert spec.description, f'The action "{spec.name}" has no description.'
                assert_is_data(spec.parameters, f'The schema of "{spec.name}"')
                assert spec.parameters.get("type") == "object", (
                    f'The schema of "{spec.name}" must have "type": "object".'
                )
            goes_to_step = any(isinstance(item, ToolSpec) for item in env.declare_actions())
            assert overrides(env, "step") or not goes_to_step, (
                "An action that is declared as a ToolSpec goes to step, and it has none."
            )

    def test_a_snapshot_if_there_is_one_restores_a_new_env(self, tmp_path: Path) -> None:
        with self._started(tmp_path) as env:
            start = _saved(env)
            kept, later = to_data(start), []
            for _ in self._steps(env):  # after each, since a later action may undo an earlier one
                assert to_data(start) == kept, "A snapshot must share no list or dict with the env."
                later.append(copy.deepcopy(_saved(env)))
            _assert_restores(env, *start)
        if any(snapshot is not None for snapshot, _ in later):
            with self._started(tmp_path) as env:
                for saved in reversed(later):
                    _assert_restores(env, *saved)

    def test_a_simulator_goes_the_same_way_from_a_snapshot(self, tmp_path: Path) -> None:
        with self._started(tmp_path) as env:
            if not _is_simulator(env) or (start := to_data(env.snapshot())) is None:
                return
            first = self._play(env)
            env.restore(start)
            for then, now in itertools.zip_longest(first, self._play(env)):
                assert then == now, (
                    f"An action gave {then}, and after restore {now}. Seed any randomness, and "
                    "keep all that changes in the snapshot."
                )

    def test_a_run_in_it_can_be_rerun(self, tmp_path: Path) -> None:
        (workspace := tmp_path / "workspace").mkdir()
        with self._started(tmp_path) as env:
            calls = [(action.name, action.args) for action in self._actions_in(env)]
        result = run_cleanly(ProbeAgent(calls), env=self.make_env(workspace))
        assert_reruns(result, ProbeAgent(calls), env=self.make_env(workspace))

    def _actions_in(self, env: Env) -> Sequence[Action]:
        if self.actions is not _UNNAMED or not overrides(env, "declare_actions"):
            return self.actions
        if not _is_simulator(env):
            pytest.skip(f"It is not isolated, so no call is made up for it. {_NAME_ACTIONS}")
        return sample_actions([action.spec for action in declared_actions(env, lambda: None)])

    def _steps(self, env: Env) -> Iterator[Any]:
        """What the actions give. One that was made up may raise, as a model's call may."""
        actions = self._actions_in(env)
        is_made_up, problems = actions is not self.actions, []
        for action in actions:
            try:
                result = _step(env, action)
            except Exception as error:
                if not is_made_up or isinstance(error, EnvError):
                    raise
                problems.append(f"{action.name} raised {error!r}")
                continue
            yield result
            if is_made_up and getattr(result, "done", False):
                return
        if problems and len(problems) == len(actions):
            pytest.skip(f"No call that was made up for it worked: {problems[0]}. {_NAME_ACTIONS}")

    def _play(self, env: Env) -> list[Any]:
        return [_facts_of(result) for result in self._steps(env)]

    @contextmanager
    def _started(self, workspace: Path) -> Iterator[Env]:
        with closing(self.make_env(workspace)) as env:
            env.reset(workspace=str(workspace))
            yield env


def _is_simulator(env: Env) -> bool:
    return overrides(env, "declare_actions") and getattr(env, "isolated", None) is not False


def _facts_of(result: Any) -> Any:
    """Read at once, since a result may share a list with the env."""
    facts = {name: getattr(result, name, None) for name in ("done", "reward", "error")}
    return to_data({"data": getattr(getattr(result, "observation", None), "data", None), **facts})


def _step(env: Env, action: Action) -> Any:
    for declared in declared_actions(env, lambda: None):
        if declared.name == action.name:
            return declared.outcome_of(action.args, {})
    # A run gives an env that declares its actions no others.
    return Env.step(env, action) if overrides(env, "declare_actions") else env.step(action)


def _close(env: Env) -> None:
    try:
        env.close()
    except Exception as error:
        rule = "close must work before reset, and a second time"
        raise AssertionError(f"{rule}, and it raised {error!r}.") from error


def _saved(env: Env) -> tuple[Any, Any]:
    snapshot = env.snapshot()
    assert_is_data(snapshot, "A snapshot")
    return snapshot, None if snapshot is None else to_data(env.observe().data)


def _assert_restores(env: Env, snapshot: Any, seen: Any) -> None:
    if snapshot is not None:
        env.restore(to_data(snapshot))
        restored = to_data(env.observe().data)
        assert restored == seen, f"restore must bring back {seen}, and it showed {restored}."


def _check(observation: EnvObservation, method: str, workspace: Path) -> None:
    assert isinstance(observation, EnvObservation), f"{method} gave no EnvObservation."
    assert isinstance(observation.data, dict), f"The data that {method} gave is not a dict."
    assert str(workspace) not in dumps(to_data(observation.data)), (
        f"{method} shows the agent an absolute path. Make it relative, or put it in metadata."
    )
