"""A sub-agent with its parent's model and tools, and a conversation of its own."""

from __future__ import annotations

from typing import Any

from qitos.kit.react import ReActAgent
from qitos.sdk import (
    EngineResult,
    RunContext,
    Task,
    ToolError,
    ToolRegistry,
    child_report,
    current_run,
    run_agent,
    tool,
)

MAX_STEPS = 100

_PROMPT = (
    "Another agent has given you one part of its work. It will read your final answer and "
    "nothing else, so say there all that you found or changed."
)


@tool(composite=True)
def agent_spawn(task: str, max_steps: int = 10) -> dict[str, Any]:
    """Have a sub-agent with your tools do one self-contained task, and get its answer.

    Args:
        task: All that it needs to know. It cannot see your conversation.
        max_steps: How many steps it may take.
    """
    run = current_run()
    if run is None or run.model is None:
        raise ToolError("agent_spawn works only in the run of an agent that has a model.")
    if not task.strip():
        raise ToolError("The task is empty. Say what the sub-agent should do.")
    if not 1 <= max_steps <= MAX_STEPS:
        raise ToolError(f"max_steps is from 1 to {MAX_STEPS}, not {max_steps}.")
    if spent := run.spent_budget():
        raise ToolError(f"No sub-agent was started ({spent}).")
    tools = _without_spawn(run.tools)
    result = run_worker(run, task, _PROMPT, tools=tools, name="sub-agent", max_steps=max_steps)
    return child_report("sub-agent", result)


def run_worker(
    run: RunContext,
    task: str | Task,
    system_prompt: str | None,
    *,
    llm: Any = None,
    tools: ToolRegistry | None = None,
    **options: Any,
) -> EngineResult[Any]:
    """A ReAct child, set up by default as ``run`` is. ``options`` are ``run_agent``'s."""
    tools = run.tools if tools is None else tools
    worker = ReActAgent(
        system_prompt, run.agent.examples, tool_registry=tools, llm=llm or run.model
    )
    return run_agent(worker, task, inherit=True, **options)


def _without_spawn(tools: ToolRegistry) -> ToolRegistry:
    """Sub-agents that could spawn their own would multiply the step budget at each level."""
    spawners = ToolRegistry()
    for entry in tools:
        if getattr(entry.tool, "function", None) is agent_spawn:
            spawners.register(agent_spawn, entry.spec.name)
    return tools.replacing(spawners, ToolRegistry())
