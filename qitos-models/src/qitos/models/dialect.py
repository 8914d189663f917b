"""What differs between the APIs that servers speak."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping
from typing import Any, ClassVar

from qitos.models.style import Json as Json
from qitos.models.style import Style
from qitos.sdk import Messages, ModelResponse

OUTPUT_LIMITS = ("max_tokens", "max_completion_tokens", "max_output_tokens")
_BLOCK_BYTES = 32_768


class Dialect(ABC):
    """One API. Requests come in the Chat Completions format, and replies leave in it."""

    messages_key: ClassVar[str]
    listing_path: ClassVar[str] = "/models"
    spellings: ClassVar[Mapping[str, tuple[str, ...]]] = {}
    """What a refusal may call a field, beside our name for it."""
    essential: ClassVar[tuple[str, ...]] = ("model",)
    """Fields that are never dropped."""
    lacks: ClassVar[tuple[str, ...]] = ()
    """Fields for which this API has nothing."""
    names_start_with_letter: ClassVar[bool] = False

    @abstractmethod
    def path(self, fields: Json) -> str: ...

    def headers(self, fields: Json) -> Mapping[str, str]:
        """The headers that only some requests need."""
        return {}

    def defaults(self, fields: Json) -> Json:
        """Fields that are sent unless the user or the server objects."""
        return {}

    @abstractmethod
    def fields(self, fields: Json) -> Json:
        """The request's fields, other than the messages and the tools."""

    def tools(self, tools: list[Json]) -> list[Json]:
        return tools

    @abstractmethod
    def write(
        self, messages: Messages, system_prompt: str | None, style: Style, fields: Json
    ) -> list[bytes]:
        """The members of the request's JSON that hold the conversation, in pieces."""

    @abstractmethod
    def read(self, body: Json) -> ModelResponse:
        """The reply, with tool names as the server gave them."""

    @abstractmethod
    def collect(self, events: Iterable[Json | None]) -> Json | None:
        """The body that a stream adds up to, or None if it ended early. Text goes to the hooks."""

    def listed(self, body: Json) -> list[Json]:
        """The models at ``listing_path``, each with an ``id``."""
        rows = body.get("data")
        return [r for r in rows if isinstance(r, dict) and "id" in r] if type(rows) is list else []


def extended(blocks: list[bytes], more: Iterable[bytes]) -> list[bytes]:
    """A new list that ends with ``more``. Only its last block is copied, however long it is."""
    whole = len(blocks) - bool(blocks and len(blocks[-1]) < _BLOCK_BYTES)
    return [*blocks[:whole], b"".join((*blocks[whole:], *more))]


def limit_name(fields: Mapping[str, Any]) -> str | None:
    """The name under which ``fields`` limit the reply's length."""
    return next((name for name in OUTPUT_LIMITS if fields.get(name)), None)


def as_call(call_id: Any, name: Any, arguments: str) -> Json:
    function = {"name": str(name or ""), "arguments": arguments}
    return {"id": call_id or None, "type": "function", "function": function}
