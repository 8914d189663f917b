"""The protocols in which a model calls tools as it was trained to, and prose is the answer."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from qitos.kit.parser import MiniMaxToolCallParser, NativeToolCallParser
from qitos.kit.protocol.writing import (
    actions_of,
    write_json,
    write_prose,
    write_raw_element,
    write_text,
)
from qitos.sdk import Action, Decision, PromptProtocol, ToolSpec, as_text


class NativeToolsProtocol(PromptProtocol):
    """The protocol of a server's own tool calls.

    Tools travel in the request's own field, so the system prompt gains nothing.
    """

    id = "native_tools_v1"
    native = True

    def parser(self) -> NativeToolCallParser:
        return NativeToolCallParser()

    def write(self, decision: Decision[Any]) -> str:
        calls = ({"name": a.name, "arguments": a.args} for a in actions_of(decision, self.id))
        return _reply(decision, [f"<tool_call>{write_json(call)}</tool_call>" for call in calls])


class MiniMaxToolCallProtocol(PromptProtocol):
    """The protocol of MiniMax's tool call blocks."""

    id = "minimax_tool_call_v1"
    contract = """\
To use tools, write one <invoke> for each call, then stop and wait for the results:
<minimax:tool_call>
<invoke name="tool_name">
<parameter name="arg_name">value</parameter>
</invoke>
</minimax:tool_call>
Write text as it is, and lists and objects as JSON.
When you know the answer, say it in plain text."""

    def parser(self) -> MiniMaxToolCallParser:
        return MiniMaxToolCallParser()

    def write(self, decision: Decision[Any]) -> str:
        invokes = map(_invoke, actions_of(decision, self.id))
        return _reply(decision, ["<minimax:tool_call>", *invokes, "</minimax:tool_call>"])

    def describe_tools(self, tools: Sequence[ToolSpec]) -> str:
        lines = [f"<tool>{as_text(tool.to_openai()['function'])}</tool>" for tool in tools]
        return "\n".join(["<tools>", *lines, "</tools>"]) if tools else ""


def _reply(decision: Decision[Any], calls: list[str]) -> str:
    if decision.mode == "final":
        return write_text(decision.final_answer)
    thought = [f"<think>{write_prose(decision.rationale)}</think>"] if decision.rationale else []
    return "\n".join(thought + calls)


def _invoke(action: Action) -> str:
    args = (write_raw_element("parameter", f'name="{k}"', v) for k, v in action.args.items())
    return "\n".join([f'<invoke name="{action.name}">', *args, "</invoke>"])
