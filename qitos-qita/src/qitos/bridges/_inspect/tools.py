"""An Inspect task's tools as an env's actions. A run records those, so a rerun needs none."""

from __future__ import annotations

import uuid
from collections.abc import Iterable, Mapping
from typing import Any

from inspect_ai.model import ChatMessage, ChatMessageAssistant, execute_tools
from inspect_ai.tool import ToolCall, ToolDef

from qitos.bridges._inspect.host import Host
from qitos.bridges._inspect.messages import text_and_images
from qitos.sdk import (
    BaseTool,
    Env,
    EnvError,
    EnvObservation,
    EnvStepResult,
    Task,
    ToolError,
    ToolSpec,
    to_data,
)


class TaskEnv(Env):
    """The task's tools, around its sandbox. ``submitted`` has the arguments that ended the run."""

    isolated = False

    def __init__(self, host: Host) -> None:
        self._host = host
        self._sandbox = Env()
        self.submitted: dict[str, Any] | None = None

    def around(self, sandbox: Env | None) -> Env:
        self._sandbox = sandbox or _NoSandbox()
        return self

    def reset(
        self, task: Task | None = None, workspace: str | None = None, **kwargs: Any
    ) -> EnvObservation:
        return self._sandbox.reset(task)

    def observe(self, state: Any = None) -> EnvObservation:
        return self._sandbox.observe(state)

    def has_ops(self, group: str) -> bool:
        return self._sandbox.has_ops(group)

    def get_ops(self, group: str) -> Any:
        return self._sandbox.get_ops(group)

    def close(self) -> None:
        self._sandbox.close()

    def declare_actions(self) -> Iterable[Any]:
        return [_TaskTool(self, tool) for tool in self._host.tools.values()]

    def call(self, tool: ToolDef, arguments: dict[str, Any]) -> EnvStepResult:
        if tool.name == self._host.request.submit:
            self.submitted = arguments
            return EnvStepResult(done=True, text="Submitted.")
        result, *handed_over = self._host.call(lambda: self._execute(tool, arguments), EnvError)
        if result.error:
            raise ToolError("\n".join(filter(None, [result.error.message, result.text])))
        text, images = text_and_images([result])
        replies = [message.text for message in handed_over if message.role == "assistant"]
        text = "\n\n".join([text, *replies[-1:]])
        shown = EnvObservation({"text": text, "images": images})
        return EnvStepResult(shown) if images else EnvStepResult(text=text)

    async def _execute(self, tool: ToolDef, arguments: dict[str, Any]) -> list[ChatMessage]:
        """Through Inspect, for its approval rules, its limit on output and its transcript."""
        request = self._host.request
        call = ToolCall(id=f"call_{uuid.uuid4().hex[:24]}", function=tool.name, arguments=arguments)
        asking = ChatMessageAssistant(content="", tool_calls=[call])
        done = await execute_tools(
            [*request.messages, asking], [tool], request.settings.max_tool_output
        )
        request.messages.extend([asking, *done.messages])
        return list(done.messages)


class _TaskTool(BaseTool):
    def __init__(self, env: TaskEnv, tool: ToolDef) -> None:
        schema = tool.parameters.model_dump(mode="json", exclude_none=True)
        super().__init__(ToolSpec(tool.name, tool.description, schema))
        self._env, self._tool = env, tool

    def invoke(self, args: Mapping[str, Any], context: Mapping[str, Any]) -> EnvStepResult:
        """Inspect checks the arguments."""
        return self._env.call(self._tool, to_data(dict(args)))


class _NoSandbox(Env):
    def has_ops(self, group: str) -> bool:
        raise EnvError(
            f'The config has a tool that needs "{group}" ops, and the task has no sandbox. '
            "Give it one with --sandbox, or leave that toolset out."
        )
