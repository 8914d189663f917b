"""A domain of τ-bench as an env, from the user's own install of that repository."""

from __future__ import annotations

import copy
import importlib
import importlib.util
import os
from collections.abc import Iterable, Mapping
from typing import Any, Literal

from qitos.sdk import Action, ConfigError, Env, EnvObservation, EnvStepResult, Task, ToolSpec, clone

Domain = Literal["airline", "retail"]


def tau_module(name: str) -> Any:
    """A module of the package ``tau_bench``."""
    if importlib.util.find_spec("tau_bench") is None:
        raise ConfigError(
            "τ-bench is not installed, and it is not on PyPI. Install your own copy of the "
            "repository sierra-research/tau-bench into this Python."
        )
    # It imports LiteLLM, which would otherwise download a price list that is never used.
    os.environ.setdefault("LITELLM_LOCAL_MODEL_COST_MAP", "True")
    return importlib.import_module(f"tau_bench.{name}")


def open_domain(domain: Domain, split: str = "test") -> Any:
    """τ-bench's own env. The one of its users that calls no model is asked for, and never used."""
    return tau_module("envs").get_env(domain, "human", None, split, task_index=0)


class TauEnv(Env):
    """The database and tools of a τ-bench domain. It knows nothing of the task.

    Args:
        domain: airline or retail.
    """

    def __init__(self, domain: Domain = "retail") -> None:
        self.domain = domain
        self._tau: Any = None
        self._last_tools: list[str] = []
        self._calls: list[dict[str, Any]] = []

    def declare_actions(self) -> list[ToolSpec]:
        tools = tau_module(f"envs.{self.domain}.tools").ALL_TOOLS
        return [ToolSpec(**tool.get_info()["function"]) for tool in tools]

    def reset(
        self, task: Task | None = None, workspace: str | None = None, **kwargs: Any
    ) -> EnvObservation:
        self._tau, self._calls = open_domain(self.domain), []
        # After one of these it would grade itself, and overwrite its data with the right ones.
        self._last_tools, self._tau.terminate_tools = self._tau.terminate_tools, []
        return super().reset(task, workspace)

    def step(self, action: Action, state: Any = None) -> EnvStepResult:
        if action.name not in self._tau.tools_map:
            return super().step(action)
        if self.is_terminal():
            return EnvStepResult(done=True, error="The talk is over.")
        self._calls.append({"name": action.name, "args": clone(action.args)})
        text = self._tau.step(_tau_action(action.name, action.args)).observation
        return EnvStepResult(done=self.is_terminal(), text=text)

    def is_terminal(self, state: Any = None, last_result: EnvStepResult | None = None) -> bool:
        return any(call["name"] in self._last_tools for call in self._calls)

    def snapshot(self) -> list[dict[str, Any]]:
        """The calls so far. The tools are deterministic, and the database is megabytes."""
        return list(self._calls)

    def restore(self, snapshot: Any) -> None:
        if self._calls or self._tau is None:
            self.reset()
        for call in snapshot:
            self.step(Action(call["name"], call["args"]))

    def close(self) -> None:
        self._tau = None

    def grade(self, task: Mapping[str, Any], said: Iterable[str]) -> Any:
        """τ-bench's ``RewardResult`` for the database as it stands and what the user was told."""
        types, grader = tau_module("types"), copy.copy(self._tau)  # grading replaces its data
        grader.task, grader.terminate_tools = types.Task(**clone(task)), self._last_tools
        grader.actions = [_tau_action("respond", {"content": text}) for text in said]
        return grader.calculate_reward()


def _tau_action(name: str, arguments: Mapping[str, Any]) -> Any:
    """Its tools keep parts of their arguments in the database, so they get a copy."""
    return tau_module("types").Action(name=name, kwargs=clone(arguments))
