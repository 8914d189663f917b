"""An env's own actions, and what has come of them since it was reset."""

from __future__ import annotations

import math
import numbers
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from qitos.core._schema import Shape
from qitos.core.action import Action
from qitos.core.data import to_data
from qitos.core.effects import Leaf, current_scope
from qitos.core.env import Env, EnvStepResult
from qitos.core.errors import EnvError, ToolError
from qitos.core.observation import error_result
from qitos.core.tool import BaseTool, FunctionTool, ToolSpec


@dataclass
class Episode:
    """``reward`` is the sum of the rewards, and ``last`` the latest step as it was recorded.

    A child run that borrows an env shares its episode.
    """

    reward: float | None = None
    last: dict[str, Any] | None = None
    _last_live: EnvStepResult | None = None

    @property
    def last_step(self) -> EnvStepResult | None:
        return self._last_live or (EnvStepResult(**self.last) if self.last else None)

    @property
    def has_succeeded(self) -> bool:
        """Whether the env has said that it is done, with no reward or a positive one."""
        last = self.last_step
        return bool(last and last.done and (last.reward is None or last.reward > 0))

    def steps_in(self, leaf: Leaf, env: Env | None) -> list[dict[str, Any]]:
        """Live only: the steps that one effect has taken in ``env``, for its record."""
        outcomes = [_checked(env, outcome) for taker, outcome in leaf.env_steps if taker is env]
        self._last_live = outcomes[-1] if outcomes else self._last_live
        return [
            {
                "done": bool(outcome.done),
                "reward": None if outcome.reward is None else float(outcome.reward),
                "info": to_data(outcome.info),
            }
            for outcome in outcomes
        ]

    def add(self, step: dict[str, Any]) -> None:
        self.last = step
        if step["reward"] is not None:
            self.reward = (self.reward or 0.0) + step["reward"]

    def go_to(self, reward: float | None = None, last: dict[str, Any] | None = None) -> None:
        self.reward, self.last, self._last_live = reward, last, None


class EnvAction(BaseTool):
    """An action that an env has declared, as the tool that the model sees."""

    def __init__(self, env: Env, declared: Any, state: Callable[[], Any]) -> None:
        def step(**args: Any) -> EnvStepResult:
            _check_arguments(declared, args)
            return env.step(Action(declared.name, args), state())

        self._env, self._inner = env, declared
        if isinstance(declared, ToolSpec):
            self._inner = FunctionTool(step, declared.name, parameters=declared.parameters)
        elif not isinstance(declared, BaseTool):
            self._inner = FunctionTool(declared)
        super().__init__(declared if isinstance(declared, ToolSpec) else self._inner.spec)

    def invoke(self, args: Mapping[str, Any], context: Mapping[str, Any]) -> Any:
        return take_step(self._env, lambda: self.outcome_of(args, context))

    def outcome_of(self, args: Mapping[str, Any], context: Mapping[str, Any]) -> Any:
        return self._inner.invoke(args, {"env": self._env, "ops": {}, **context})


def declared_actions(env: Env | None, state: Callable[[], Any]) -> Iterator[EnvAction]:
    if env is not None and overrides(env, "declare_actions"):
        yield from (EnvAction(env, declared, state) for declared in env.declare_actions())


def take_step(env: Env, step: Callable[[], EnvStepResult]) -> dict[str, Any] | str:
    """Live only: take a step, see that it counts once, and give the result that the model reads."""
    scope = current_scope()
    counted = scope.leaf.env_steps if scope and scope.leaf else []
    before = len(counted)
    outcome = _checked(env, step())
    counted[before:] = [(env, outcome)]
    if outcome.text is not None and not outcome.error:
        return outcome.text
    facts = {"observation": outcome.observation.data, "done": outcome.done}
    facts |= {"reward": outcome.reward, "info": outcome.info}
    return error_result(outcome.error, **facts) if outcome.error else facts


def overrides(env: Env | None, method: str) -> bool:
    return getattr(type(env), method, None) not in (None, getattr(Env, method))


def _check_arguments(spec: ToolSpec, args: Mapping[str, Any]) -> None:
    schema, shape = spec.parameters, Shape(spec.parameters)
    for name, value in args.items():
        if name not in schema.get("properties", {}) and not schema.get("additionalProperties"):
            raise ToolError(
                f'Wrong arguments: unknown argument "{name}". Usage: {spec.signature()}'
            )
        if not shape.part(name).fits(value):
            raise ToolError(f'Wrong arguments: "{name}" does not fit. Usage: {spec.signature()}')


def _checked(env: Env | None, outcome: Any) -> EnvStepResult:
    name = type(env).__name__
    if not isinstance(outcome, EnvStepResult):
        raise EnvError(
            f"An action of {name} gave a {type(outcome).__name__}, not an EnvStepResult."
        )
    reward = outcome.reward
    if reward is not None and not (isinstance(reward, numbers.Real) and math.isfinite(reward)):
        raise EnvError(f"An action of {name} gave the reward {reward!r}, which is not a number.")
    return outcome
