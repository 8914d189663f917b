"""A QitOS config as a solver of Inspect: ``inspect eval TASK --solver qitos/agent``."""

from __future__ import annotations

from typing import Any

from inspect_ai.solver import Generate, Solver, TaskState, solver
from inspect_ai.util import registry_info

_NAME = "qitos/agent"


def _agent(
    config: str,
    set: str | list[str] | None = None,
    task_solver: bool = True,
    submit: str = "submit",
) -> Solver:
    """A QitOS config's agent, with Inspect's model and the task's tools and sandbox.

    Args:
        config: The path of a QitOS config.
        set: Changes to it, each as KEY=VALUE.
        task_solver: Run the task's own solver too, with the agent answering for its model. With
            false, the agent gets only the sample's input and what the task's setup provides.
        submit: The name of the tool through which the task's own agent loop takes the answer.
    """
    # Here, since Inspect imports this module whether or not the solver is used.
    from qitos.bridges._inspect.solving import solve_sample
    from qitos.sdk import as_list, load_config

    loaded = load_config(config, as_list(set))

    async def solve(state: TaskState, generate: Generate) -> TaskState:
        return await solve_sample(state, generate, loaded, task_solver, submit)

    return solve


agent: Any = solver("agent")(_agent)
"""The solver, for a task or an ``eval`` that is written in Python."""

if registry_info(agent).name != _NAME:  # Inspect adds no prefix in an editable install
    agent = solver(_NAME)(_agent)
