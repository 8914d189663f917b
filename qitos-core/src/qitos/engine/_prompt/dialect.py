"""Choosing a protocol, and writing the fixed start of each request in it."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from qitos.core.action import Action
from qitos.core.data import as_text, to_data
from qitos.core.decision import Decision
from qitos.core.errors import ConfigError
from qitos.core.message import Message
from qitos.core.model import ModelProfile
from qitos.core.protocol import BaseParser, PromptProtocol
from qitos.core.tool import ToolSpec
from qitos.plugins import create

NATIVE, REACT = "native_tools_v1", "react_text_v1"
_PLACEHOLDER = "{tool_schema}"


@dataclass(frozen=True)
class Dialect:
    """A protocol, the parser that reads it, and whether tools go in the request's own field."""

    protocol: PromptProtocol
    parser: BaseParser[Any]
    tools_in_request: bool

    def compose(self, base: str | None, tools: Sequence[ToolSpec]) -> str:
        """``base`` with the tools and the output contract, unless it already has them."""
        listing = self.protocol.describe_tools(tools) if tools else ""
        parts = [(base or "").replace(_PLACEHOLDER, listing)]
        if not self.tools_in_request and listing not in parts[0]:
            parts.append(f"Tools:\n{listing}")
        if self.protocol.contract not in parts[0]:
            parts.append(self.protocol.contract)
        return "\n\n".join(filter(None, parts))

    def write_examples(self, examples: Iterable[Any]) -> list[Message]:
        messages: list[Any] = []
        for index, example in enumerate(examples):
            try:
                messages += self._write_example(example, len(messages))
            except (KeyError, TypeError, ValueError) as error:
                raise ConfigError(
                    f"examples[{index}] must be a chat message, a [user, assistant] pair, or "
                    "{task, steps: [{thought, tool, args, result}], answer}."
                ) from error
        return [Message.of(message) for message in messages]

    def _write_example(self, example: Any, position: int) -> list[Any]:
        if not isinstance(example, Mapping):
            if all(isinstance(item, Mapping) for item in example):
                return [{"role": item["role"], **item} for item in example]
            example = dict(zip(("user", "assistant"), example, strict=True))
        if "role" in example:
            return [example]
        if "assistant" in example:
            return [{"role": role, "content": example[role]} for role in ("user", "assistant")]
        messages = [{"role": "user", "content": example["task"]}]
        for step in example.get("steps", ()):
            messages += self._write_step(step, f"example_{position + len(messages)}")
        answer = as_text(to_data(example["answer"]))
        if not self.protocol.native:
            answer = self.protocol.write(Decision.final(answer, example.get("thought")))
        return [*messages, {"role": "assistant", "content": answer}]

    def _write_step(self, step: Mapping[str, Any], call_id: str) -> list[dict[str, Any]]:
        action = Action(step["tool"], dict(step.get("args", {})), call_id)
        result = as_text(to_data(step["result"]))
        if self.protocol.native:
            return [
                {"role": "assistant", "content": None, "tool_calls": [as_tool_call(action)]},
                {"role": "tool", "content": result, "tool_call_id": call_id},
            ]
        reply = self.protocol.write(Decision.act([action], step.get("thought")))
        return [
            {"role": "assistant", "content": reply},
            {"role": "user", "content": self.protocol.write_results([result])},
        ]


def as_tool_call(action: Action) -> dict[str, Any]:
    function = {"name": action.name, "arguments": as_text(to_data(action.args))}
    return {"id": action.action_id, "type": "function", "function": function}


def choose_dialect(protocol: Any, parser: Any, agent: Any, profile: ModelProfile | None) -> Dialect:
    """``protocol`` and ``parser`` are the run's own, and win over the agent's and the model's."""
    profile = profile or ModelProfile("none")
    own_parser = create("parser", agent.model_parser)
    reader = create("parser", parser) or own_parser
    asked = protocol or agent.model_protocol or getattr(reader, "protocol", None)
    chosen = create(
        "protocol", asked or profile.protocol or (NATIVE if profile.takes_tools else REACT)
    )
    if (
        protocol
        and reader is own_parser
        and getattr(reader, "protocol", None) not in (None, chosen.id)
    ):
        reader = None  # the agent's parser reads another format than the one now asked for
    by_family = chosen.id == profile.protocol and profile.tool_delivery == "api_parameter"
    return Dialect(chosen, reader or chosen.parser(), chosen.native or by_family)
