"""One run of the agent, as the answer to one request of an Inspect task."""

from __future__ import annotations

import asyncio
import json
import os
import re
import uuid
from collections.abc import Coroutine
from pathlib import Path
from typing import Any

import anyio
from inspect_ai.model import ChatMessageUser, ModelOutput, get_model
from inspect_ai.solver import TaskState
from inspect_ai.tool import ToolDef, ToolInfo, ToolSource
from inspect_ai.util import LimitExceededError, sandbox

from qitos.bench._analysis.logs.inspect import TRACES_KEY
from qitos.bench._analysis.outages import child_outage, own_outage
from qitos.bridges._guest import Execute, Guest
from qitos.bridges._inspect.host import Host, Request, current_host
from qitos.bridges._inspect.messages import from_inspect, text_and_images
from qitos.bridges._inspect.tools import TaskEnv
from qitos.sdk import (
    Config,
    ConfigError,
    EngineResult,
    QitosRuntimeError,
    Task,
    accepts_option,
    as_text,
    content_text,
    to_data,
)

_MODEL = "qitos.bridges._inspect.model:InspectModel"


async def answer(config: Config, request: Request, state: TaskState) -> ModelOutput:
    """The calls of the task's tools are added to the request's messages, for its scorers."""
    if isinstance(request.messages, str):
        request.messages = [ChatMessageUser(content=request.messages)]
    host = Host(request, [] if request.tool_choice == "none" else await _tool_defs(request.tools))
    config, task = _briefed(config, request, str(state.sample_id))
    env, run_dir = TaskEnv(host), _new_run_dir(config, state)
    token = current_host.set(host)
    try:
        guest = Guest(config)
        state.metadata[TRACES_KEY] = [*state.metadata.get(TRACES_KEY, ()), str(run_dir)]
        result = await _finish(guest.run(task, _sandbox_shell(), run_dir, env.around), host)
    finally:
        current_host.reset(token)
    if host.error:
        raise host.error
    if outage := own_outage(run_dir) or child_outage(run_dir):
        raise QitosRuntimeError(f"{outage} The trace is {run_dir}.")
    return _output(result, env, host)


async def _tool_defs(given: Any) -> list[ToolDef]:
    tools: list[Any] = []
    for item in [given] if isinstance(given, ToolSource) else given:
        if isinstance(item, ToolInfo):
            raise ConfigError(
                f'The task only describes its tool "{item.name}", so it cannot be run.'
            )
        tools += await item.tools() if isinstance(item, ToolSource) else [item]
    return [tool if isinstance(tool, ToolDef) else ToolDef(tool) for tool in tools]


def _briefed(config: Config, request: Request, task_id: str) -> tuple[Config, Task]:
    """The last user turn is the task. What came before is put in the config, which is recorded."""
    turns = [message for message in request.messages if message.role != "system"]
    start = max((n + 1 for n, message in enumerate(turns) if message.role != "user"), default=0)
    if start == len(turns):
        raise ConfigError(
            "The task's messages must end with the user's, which is the agent's task."
        )
    objective, images = text_and_images(turns[start:])
    system = "\n\n".join(message.text for message in request.messages if message.role == "system")
    earlier = [from_inspect(message) for message in turns[:start]]
    name, written = config.spec_or_default("agent")["use"], config.data.get("agent")
    agent = {"use": name, **(written if isinstance(written, dict) else {})}

    def takes(option: str) -> bool:
        with config.at("agent"):
            return accepts_option("agent", name, option, by_name_only=True)

    if earlier and takes("examples"):
        agent["examples"] = [*(agent.get("examples") or ()), *_literal(earlier)]
    elif earlier:
        objective = "\n\n".join([*map(_quoted, earlier), f"user: {objective}"])
    if system and takes("system_prompt"):
        prompts = [agent.get("system_prompt"), _literal(system)]
        agent["system_prompt"] = "\n\n".join(filter(None, prompts))
    elif system:
        objective = f"{system}\n\n{objective}"
    changed = config.with_overrides({"agent": agent, "model": _MODEL})
    return changed, Task(task_id, objective, images=images)


def _literal(value: Any) -> Any:
    """So that a config reads no ``${VAR}`` in a sample's text."""
    return json.loads(json.dumps(value).replace("${", "$${"))


def _quoted(message: dict[str, Any]) -> str:
    calls = [as_text(call["function"]) for call in message.get("tool_calls", ())]
    return f"{message['role']}: {' '.join([content_text(message['content']), *calls])}"


def _new_run_dir(config: Config, state: TaskState) -> Path:
    logdir = config.value("logdir")
    folder = Path(config.base_dir or "", os.path.expanduser(logdir)) if logdir else Path("runs")
    sample = re.sub(r"[^A-Za-z0-9_-]+", "_", str(state.sample_id))[:60]
    return folder.absolute() / f"inspect-{sample}-epoch{state.epoch}-{uuid.uuid4().hex[:8]}"


def _sandbox_shell() -> Execute | None:
    try:
        box = sandbox()
    except ProcessLookupError:  # how Inspect says that the task has none
        return None

    async def execute(command: str) -> str:
        # Waiting for a command is a command too, so these must not queue for Inspect's few slots.
        done = await box.exec(["sh", "-c", command], concurrency=False)
        return f"{done.stdout}{done.stderr}"

    return execute


async def _finish(run: Coroutine[Any, Any, EngineResult[Any]], host: Host) -> EngineResult[Any]:
    """Inspect cancels again at every await, so the run ends in an asyncio task of its own."""
    running = asyncio.ensure_future(run)
    try:
        return await asyncio.shield(running)
    except asyncio.CancelledError:
        running.cancel()
        with anyio.CancelScope(shield=True):
            await asyncio.sleep(0)  # the engine hears of it before its calls fail
            host.door.close()
            await asyncio.wait([running])
        raise
    finally:
        host.door.close()


def _output(result: EngineResult[Any], env: TaskEnv, host: Host) -> ModelOutput:
    name, submit = get_model().name, host.tools.get(host.request.submit or "")
    arguments, said = env.submitted, result.state.final_result
    if arguments is None and said is None:  # a limit is how Inspect ends a sample and scores it
        steps, reason = result.state.current_step, to_data(result.state.stop_reason)
        message = f"The QitOS agent stopped without an answer: {reason}."
        raise LimitExceededError("custom", value=steps, limit=steps, message=message)
    text = as_text(to_data(said))
    if submit and arguments is None and len(submit.parameters.properties) == 1:
        arguments = dict.fromkeys(submit.parameters.properties, text)
    if submit and arguments is not None:
        return ModelOutput.for_tool_call(name, submit.name, arguments, content="")
    return ModelOutput.from_content(name, text)
