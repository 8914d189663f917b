"""Ways in which an env will not do what its author or its task expects."""

from __future__ import annotations

import inspect
from collections.abc import Iterator
from types import CodeType

from qitos.core.env import Env
from qitos.core.task import Task
from qitos.core.tool_registry import ToolRegistry
from qitos.engine._tools.episode import overrides

# The keys of the dict that QitOS 0.6 gives to `step`. The last two may also name an action.
_ONLY_IN_0_6 = {"decision_mode", "action_results"}
_ALSO_IN_0_6 = {"actions", "final_answer"}


def misfits(env: Env, task: Task, tools: ToolRegistry) -> Iterator[str]:
    """A warning for each."""
    name = type(env).__name__
    if _expects_whole_steps(env):
        yield (
            f"{name}.step seems written for QitOS 0.6, which gives it a dict after every step. "
            "Here it gets an Action, and only one that names no tool, so it will see neither a "
            'tool call nor the answer. See "An env\'s step" in docs/migrating.md.'
        )
    if spec := task.env_spec:
        for group in spec.capabilities:
            if not env.has_ops(group):
                yield f'The task asks for the capability "{group}", and {name} has no such ops.'
        known = {name for entry in tools for name in (entry.spec.name, entry.tool.name)}
        for tool in spec.required_tools:
            if tool not in known:
                yield f'The task requires the tool "{tool}", and the agent has none of that name.'


def _expects_whole_steps(env: Env) -> bool:
    """Judged by the words in ``step``, and in the env's methods that it calls."""
    if not overrides(env, "step") or overrides(env, "declare_actions"):
        return False
    step = list(_code_of(type(env).step))
    called = (getattr(type(env), name, None) for code in step for name in code.co_names)
    codes = [*step, *(code for method in called for code in _code_of(method))]
    texts = {value for code in codes for value in code.co_consts if isinstance(value, str)}
    reads_an_action = any({"name", "args"} & {*code.co_names, *texts} for code in codes)
    return bool(texts & _ONLY_IN_0_6 or (texts & _ALSO_IN_0_6 and not reads_an_action))


def _code_of(function: object) -> Iterator[CodeType]:
    """Its code, and that of the comprehensions and functions inside it."""
    pending = [inspect.unwrap(function).__code__] if inspect.isfunction(function) else []
    while pending:
        yield (code := pending.pop())
        pending += [value for value in code.co_consts if isinstance(value, CodeType)]
