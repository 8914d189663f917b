"""Puts the agent in the place of the model in a task's own solver.

``--solver`` replaces that solver, and with it most tasks' tools, prompts and answer formats.
Inspect has no public way to it, so this is the one module that uses Inspect's private names.
"""

from __future__ import annotations

import copy
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

from inspect_ai.model import GenerateConfig, Model, ModelOutput, get_model
from inspect_ai.solver import Generate, Solver, TaskState

from qitos.bridges._inspect.answering import answer
from qitos.bridges._inspect.host import Request
from qitos.sdk import Config, ConfigError

_WAY_OUT = "With -S task_solver=false, the agent gets only the input and the task's setup."
_is_inside: ContextVar[bool] = ContextVar("qitos.in_task_solver", default=False)


async def solve_sample(
    state: TaskState, generate: Generate, config: Config, task_solver: bool, submit: str
) -> TaskState:
    if _is_inside.get():  # the task's own solver is a QitOS agent too, and gives way
        return await generate(state)
    stand_in = _StandIn(state, config, submit)
    own = _replaced_solver() if task_solver else None
    if own is None:
        return await stand_in.generate_step(state)
    token = _is_inside.set(True)
    try:
        with _active(stand_in.as_model()):
            state = await own(state, stand_in.generate_step)
    finally:
        _is_inside.reset(token)
    if not (stand_in.was_asked or state.completed):
        raise ConfigError(f"The task's own solver never asked the agent anything. {_WAY_OUT}")
    return state


class _StandIn:
    """Answers each request of one sample's solver with a whole run of the agent."""

    def __init__(self, state: TaskState, config: Config, submit: str) -> None:
        self._state, self._config, self._submit = state, config, submit
        self._model = get_model()
        self.was_asked = False

    async def generate_step(
        self, state: TaskState, tool_calls: str = "loop", **settings: Any
    ) -> TaskState:
        """Inspect's ``generate``."""
        if tool_calls != "loop" and state.tools:
            raise ConfigError(
                f'The task carries out tool calls itself (tool_calls="{tool_calls}"), and an agent '
                f"makes its own. {_WAY_OUT}"
            )
        request = Request(
            state.messages, state.tools, state.tool_choice, GenerateConfig(**settings)
        )
        state.output = await self._answer(request, state)
        state.messages.append(state.output.message)
        return state

    def as_model(self) -> Model:
        """For loops such as ``react``, which call the model. Graders get the real one."""

        async def generate(
            input: Any, tools: Any = (), tool_choice: Any = None, config: Any = None, **rest: Any
        ) -> ModelOutput:
            config = config or GenerateConfig()
            if tools or input is self._state.messages:
                request = Request(input, tools, tool_choice, config, self._submit)
                return await self._answer(request, self._state)
            with _active(self._model):
                return await self._model.generate(input, [], tool_choice, config, **rest)

        model = copy.copy(self._model)
        model.generate = generate
        return model

    async def _answer(self, request: Request, state: TaskState) -> ModelOutput:
        self.was_asked = True
        if get_model() is self._model:
            return await answer(self._config, request, state)
        with _active(self._model):
            return await answer(self._config, request, state)


def _replaced_solver() -> Solver | None:
    """The task's own solver, if another was given in its place."""
    try:
        from inspect_ai._eval.task.enqueue import creator_attempt
        from inspect_ai.model._model import active_model_context_var  # noqa: F401

        options = creator_attempt().record.options
        return options.task.solver if options.solver else None
    except (ImportError, AttributeError) as error:
        raise ConfigError(
            f"This version of Inspect does not give QitOS the task's own solver ({error}). "
            f"Upgrade QitOS. {_WAY_OUT}"
        ) from error


@contextmanager
def _active(model: Model) -> Iterator[None]:
    """Make ``get_model()`` give ``model``."""
    from inspect_ai.model._model import active_model_context_var

    token = active_model_context_var.set(model)
    try:
        yield
    finally:
        active_model_context_var.reset(token)
