"""What differs between the Chat Completions API and the Responses API."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any, Protocol

from qitos.core.model import ModelResponse

Json = dict[str, Any]

REASONING_ITEMS = "reasoning_items"
"""The key under which a message keeps the Responses API's reasoning, to send it back."""
REASONING_KEYS = ("reasoning_content", "reasoning", "reasoning_details", REASONING_ITEMS)


class Dialect(Protocol):
    """Messages, tools and fields come in the Chat Completions format, and replies leave in it."""

    path: str
    messages_key: str

    def fields(self, fields: Json) -> Json:
        """The request's fields, other than the messages and the tools."""

    def tool(self, tool: Json) -> Json: ...

    def items(self, message: Mapping[str, Any]) -> list[Mapping[str, Any]]:
        """One message as it is sent."""

    def read(self, body: Json) -> ModelResponse:
        """The reply, with usage and tool names as the server gave them."""

    def collect(self, events: Iterable[Json | None]) -> Json | None:
        """The body that a stream adds up to, or None if it ended early. Text goes to the hooks."""
