"""One request of an Inspect task, and the way back to Inspect from the run's threads."""

from __future__ import annotations

from collections.abc import Callable, Coroutine
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any, TypeVar

from inspect_ai.model import ChatMessage, GenerateConfig
from inspect_ai.tool import ToolDef

from qitos.bridges._guest import Door
from qitos.sdk import QitosRuntimeError, check_cancelled, describe_error, shorten

T = TypeVar("T")


@dataclass
class Request:
    """``submit`` names the tool whose call is left to the loop that asks."""

    messages: list[ChatMessage]
    tools: Any
    tool_choice: Any
    settings: GenerateConfig
    submit: str | None = None


class Host:
    """``error`` is the first that Inspect raised, such as a limit. It is Inspect's to handle."""

    def __init__(self, request: Request, tools: list[ToolDef]) -> None:
        self.request, self.tools = request, {tool.name: tool for tool in tools}
        self.door = Door()
        self.error: Exception | None = None

    def call(self, start: Callable[[], Coroutine[Any, Any, T]], kind: type[QitosRuntimeError]) -> T:
        if self.error is None:
            try:
                return self.door.call(start)
            except Exception as error:
                self.error = self.error or error
        check_cancelled()
        raise kind(f"Inspect ended the sample: {shorten(describe_error(self.error), 2000)}")


current_host: ContextVar[Host] = ContextVar("qitos.inspect_host")
