"""A sub-agent with its parent's model and tools, and a conversation of its own."""

from __future__ import annotations

from typing import Any

from qitos.engine._run.run import Run, current_run
from qitos.engine._subagents.children import child_report, run_agent, spent_budget
from qitos.kit.react import ReActAgent
from qitos.sdk import EngineResult, ToolError, ToolRegistry, tool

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
    if spent := spent_budget(run):
        raise ToolError(f"No sub-agent was started ({spent}).")
    tools = _without_spawn(run.world.declared)
    result = run_worker(run, task, _PROMPT, tools=tools, name="sub-agent", max_steps=max_steps)
    return child_report("sub-agent", result)


def run_worker(
    run: Run,
    task: str,
    system_prompt: str | None,
    *,
    llm: Any = None,
    tools: ToolRegistry | None = None,
    **options: Any,
) -> EngineResult[Any]:
    """A ReAct child, set up by default as ``run`` is. ``options`` are ``run_agent``'s."""
    agent, engine = run.agent, run.engine
    worker = ReActAgent(
        system_prompt,
        agent.examples,
        tool_registry=run.world.declared if tools is None else tools,
        llm=llm or run.model,
        model_parser=agent.model_parser,
        model_protocol=agent.model_protocol,
        history=agent._history,
    )
    shared = ("protocol", "parser", "history_policy", "agent_registry")
    return run_agent(worker, task, **{name: getattr(engine, name) for name in shared}, **options)


def _without_spawn(tools: ToolRegistry) -> ToolRegistry:
    """Sub-agents that could spawn their own would multiply the step budget at each level."""
    spawners = ToolRegistry()
    for entry in tools:
        if getattr(entry.tool, "function", None) is agent_spawn:
            spawners.register(agent_spawn, entry.spec.name)
    return tools.replacing(spawners, ToolRegistry())
