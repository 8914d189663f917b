"""Each protocol is a prompt contract paired with its parser."""

from __future__ import annotations

import json
from typing import Any

from qitos.core.action import Action
from qitos.core.decision import Decision
from qitos.core.protocol import PromptProtocol
from qitos.kit.parser import NativeToolCallParser, ReActTextParser


class NativeToolsProtocol(PromptProtocol):
    id = "native_tools_v1"
    native = True

    def parser(self) -> NativeToolCallParser:
        return NativeToolCallParser()

    def write(self, decision: Decision[Any]) -> str:
        calls = ({"name": a.name, "arguments": a.args} for a in map(Action.of, decision.actions))
        text = "\n".join(f"<tool_call>{json.dumps(call)}</tool_call>" for call in calls)
        return text or str(decision.final_answer)


class ReActTextProtocol(PromptProtocol):
    id = "react_text_v1"
    contract = (
        "To use a tool, reply:\nThought: <short reasoning>\nAction: <tool_name>(arg=value, ...)\n"
        "When you know the answer, reply:\nFinal Answer: <the answer>"
    )

    def parser(self) -> ReActTextParser:
        return ReActTextParser()

    def write(self, decision: Decision[Any]) -> str:
        lines = [f"Thought: {decision.rationale}"] if decision.rationale else []
        for action in map(Action.of, decision.actions):
            args = ", ".join(f"{key}={json.dumps(value)}" for key, value in action.args.items())
            lines.append(f"Action: {action.name}({args})")
        if decision.mode == "final":
            lines.append(f"Final Answer: {decision.final_answer}")
        return "\n".join(lines)
