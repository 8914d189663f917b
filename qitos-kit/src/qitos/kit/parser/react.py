"""``Thought:`` / ``Action:`` / ``Final Answer:`` text."""

from __future__ import annotations

import ast
import re
from collections.abc import Mapping
from typing import Any

from qitos.core.action import Action
from qitos.core.decision import Decision
from qitos.core.protocol import BaseParser

_LABEL = re.compile(r"^(Thought|Action|Final Answer|Observation):", re.M)
_JSON_WORDS = {"true": True, "false": False, "null": None}


class ReActTextParser(BaseParser[Action]):
    protocol = "react_text_v1"

    def parse(self, raw_output: str, context: Mapping[str, Any] | None = None) -> Decision[Action]:
        parts, actions, thought = _LABEL.split(raw_output), [], None
        for label, body in zip(parts[1::2], parts[2::2], strict=True):
            if label == "Thought":
                thought = thought or body.strip()
            elif label == "Action":
                try:
                    actions.append(_call(body.strip()))
                except (SyntaxError, ValueError) as error:
                    return Decision.wait(meta={"parser_error": f"Unreadable action: {error}."})
            elif actions:
                break
            elif label == "Final Answer":
                return Decision.final(body.strip(), thought)
        if actions:
            return Decision.act(actions, thought)
        problem = 'The reply has no "Action:" and no "Final Answer:".'
        return Decision.wait(meta={"parser_error": problem, "no_decision": True})


def _call(text: str) -> Action:
    call = ast.parse(text, mode="eval").body
    if not isinstance(call, ast.Call):
        raise ValueError("write tool_name(arg=value)")
    return Action(ast.unparse(call.func), {str(k.arg): _value(k.value) for k in call.keywords})


def _value(node: ast.expr) -> Any:
    if isinstance(node, ast.Name) and node.id in _JSON_WORDS:
        return _JSON_WORDS[node.id]
    return ast.literal_eval(node)
