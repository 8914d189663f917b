"""A protocol is a prompt contract, paired with the parser that reads replies written to it."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import Any, Generic, TypeVar

from qitos.core.decision import Decision
from qitos.core.tool import ToolSpec

ActionT = TypeVar("ActionT")


class BaseParser(ABC, Generic[ActionT]):
    """Turns a model's text into a ``Decision``. It keeps no state and never raises.

    ``context`` may hold ``tools`` (the ``ToolSpec`` of each tool by name) and ``family``.
    The decision's ``meta`` may hold:

    - ``parser_error``: with mode ``wait``, a sentence that goes back to the model.
    - ``no_decision``: true with an error if the text held nothing in this parser's format, so
      that a fallback parser may try. Never for text that was cut off.
    - ``prose``: true for a final answer that is only unmarked text. A fallback never yields one.
    - ``repairs``: short names of whatever was mended on the way.
    - ``content``: for calls written in a family's own markup, the text without that markup.
    """

    protocol: str | None = None
    """The id of the protocol whose prompt asks for this parser's format."""

    @abstractmethod
    def parse(
        self, raw_output: str, context: Mapping[str, Any] | None = None
    ) -> Decision[ActionT]: ...


class PromptProtocol(ABC):
    """How tools are offered to a model, and how it is asked to reply."""

    id: str
    native: bool = False
    """Whether tools go in the request's ``tools`` field rather than in the system prompt."""
    contract: str = ""
    """The part of the system prompt that says how to reply."""

    @abstractmethod
    def parser(self) -> BaseParser[Any]: ...

    @abstractmethod
    def write(self, decision: Decision[Any]) -> str:
        """The reply that a model would write for ``decision``."""

    def describe_tools(self, tools: Sequence[ToolSpec]) -> str:
        """The tools as the system prompt lists them."""
        return "\n".join(tool.describe() for tool in tools)

    def write_results(self, results: Sequence[str]) -> str:
        """The user turn that carries the results of one reply's calls, in order."""
        return "\n\n".join(f"Observation: {result}" for result in results)

    def response_schema(self, tools: Sequence[ToolSpec]) -> dict[str, Any] | None:
        """A JSON schema that admits exactly the valid replies, if replies are JSON."""
        return None
