"""A Gymnasium env with text observations."""

from __future__ import annotations

import hashlib
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

import gymnasium

from qitos.envs._spaces import from_json, schema_of, to_json
from qitos.sdk import (
    Action,
    ConfigError,
    Env,
    EnvError,
    EnvObservation,
    EnvStepResult,
    ToolError,
    ToolSpec,
    as_text,
    describe_error,
)

if TYPE_CHECKING:
    from qitos.sdk import Task


class GymnasiumEnv(Env):
    """A Gymnasium env. The model acts in it through the tool ``step``.

    Args:
        id: What ``gymnasium.make`` takes, such as ``Taxi-v4`` or ``my_module:Game-v0``.
        seed: The seed of the episode.
        options: Keywords for ``gymnasium.make``. With ``render_mode: ansi``, the model also sees
            the env's drawing of itself.
        reset_options: The ``options`` of the env's ``reset``.
        actions: A name for each action of a ``Discrete`` space, in order.
        isolated: A resume or a fork brings the episode back by playing its actions again. Turn
            this off for an env that acts on the real world.
    """

    def __init__(
        self,
        id: str,
        seed: int = 0,
        options: dict[str, Any] | None = None,
        reset_options: dict[str, Any] | None = None,
        actions: list[str] | None = None,
        isolated: bool = True,
    ) -> None:
        if seed < 0:
            raise ConfigError(f"A Gymnasium seed must not be negative, and this is {seed}.")
        self._id, self._seed, self._options = id, seed, options or {}
        self._reset_options, self._names, self.isolated = reset_options, actions, isolated
        self.lost_on_resume = None if isolated else "The episode has started afresh."
        self._live: gymnasium.Env[Any, Any] | None = None
        self._opening: dict[str, Any] = {}
        self._played: list[Any] = []
        self._course = ""  # a digest of all that the episode has shown
        self._is_over = False

    def reset(
        self, task: Task | None = None, workspace: str | None = None, **kwargs: Any
    ) -> EnvObservation:
        self.close()
        try:
            self._live = gymnasium.make(self._id, **self._options)
        except (gymnasium.error.Error, ImportError, TypeError) as error:
            raise EnvError(f'Gymnasium cannot make "{self._id}": {error}') from error
        self._check_spaces()
        self._begin()
        return self.observe()

    def observe(self, state: Any = None) -> EnvObservation:
        """The first observation. Each later one is its step's result, so it is shown only once."""
        return EnvObservation(dict(self._opening))

    def declare_actions(self) -> Iterable[Any]:
        action = {"type": "string", "enum": self._names} if self._names else None
        properties = {"action": action or schema_of(self._env.action_space)}
        parameters = {"type": "object", "properties": properties, "required": ["action"]}
        return [ToolSpec("step", "Take one action in the environment.", parameters)]

    def step(self, action: Action, state: Any = None) -> EnvStepResult:
        if self._is_over:
            raise ToolError("The episode is over.")
        return self._play(action.args["action"])

    def snapshot(self) -> Any:
        return {"actions": list(self._played), "course": self._course} if self.isolated else None

    def restore(self, snapshot: Any) -> None:
        self.reset()  # anew, since an env's own reset may keep something of the last episode
        for action in snapshot["actions"]:
            self._play(action)
        if self._course != snapshot["course"]:
            raise EnvError(
                f'"{self._id}" went another way with the same seed and actions, so it cannot be '
                "brought back. With isolated: false, its episode starts afresh."
            )

    def close(self) -> None:
        live, self._live = self._live, None
        if live is not None:
            live.close()

    @property
    def _env(self) -> gymnasium.Env[Any, Any]:
        if self._live is None:
            raise EnvError("The Gymnasium env is not running. Call reset() first.")
        return self._live

    def _check_spaces(self) -> None:
        seen, space = self._env.observation_space, self._env.action_space
        if isinstance(seen, gymnasium.spaces.Box) and len(seen.shape) > 2:
            raise EnvError(f'"{self._id}" shows pixels. Wrap it so that its observations are text.')
        count = space.n if isinstance(space, gymnasium.spaces.Discrete) else None
        if self._names and not len(self._names) == len({*self._names}) == count:
            raise EnvError(f"actions must have one name of its own for each action of {space}.")

    def _begin(self) -> None:
        observation, _ = self._env.reset(seed=self._seed, options=self._reset_options)
        self._opening, self._played, self._is_over = self._view(observation), [], False
        self._course = _digest(self._opening)

    def _play(self, written: Any) -> EnvStepResult:
        space: Any = self._env.action_space
        action = self._names.index(written) + int(space.start) if self._names else written
        action = from_json(space, action)
        try:
            observation, reward, terminated, truncated, info = self._env.step(action)
        except Exception as error:  # its state is now unknown, so the run must not go on
            raise EnvError(f'"{self._id}" failed in a step: {describe_error(error)}') from error
        view, self._is_over = self._view(observation), bool(terminated or truncated)
        text = "\n".join([*map(as_text, view.values()), f"Reward: {float(reward):g}"])
        self._played.append(written)
        self._course = _digest([self._course, text, self._is_over])
        info = {**to_json(info), "terminated": bool(terminated), "truncated": bool(truncated)}
        return EnvStepResult(EnvObservation(view), self._is_over, float(reward), info, text=text)

    def _view(self, observation: Any) -> dict[str, Any]:
        screen = {"screen": self._env.render()} if self._env.render_mode == "ansi" else {}
        return {"observation": to_json(observation), **screen}


def _digest(value: Any) -> str:
    return hashlib.sha256(as_text(value).encode("utf-8", "surrogatepass")).hexdigest()[:16]
