"""System prompts. Each holds its protocol's contract word for word, so the engine adds none."""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import Any

from qitos.kit.protocol import (
    JsonDecisionProtocol,
    MiniMaxToolCallProtocol,
    ReActTextProtocol,
    TerminusJsonProtocol,
    TerminusXmlProtocol,
    XmlDecisionProtocol,
)

_FIELD = re.compile(r"\{([^{}]+)\}")
_TOOLS = "Tools:\n{tool_schema}\n\n"
_AGENT = f"You solve the task step by step, using tools where they help.\n\n{_TOOLS}"
_TERMINAL = (
    f"You solve the task by typing into a Linux terminal and reading its screen.\n\n{_TOOLS}"
)

REACT_SYSTEM_PROMPT = _AGENT + ReActTextProtocol.contract
JSON_DECISION_SYSTEM_PROMPT = _AGENT + JsonDecisionProtocol.contract
XML_DECISION_SYSTEM_PROMPT = _AGENT + XmlDecisionProtocol.contract
MINIMAX_TOOL_CALL_SYSTEM_PROMPT = _AGENT + MiniMaxToolCallProtocol.contract
TERMINUS_JSON_SYSTEM_PROMPT = _TERMINAL + TerminusJsonProtocol.contract
TERMINUS_XML_SYSTEM_PROMPT = _TERMINAL + TerminusXmlProtocol.contract

PLAN_DRAFT_PROMPT = """\
Write a short plan for the task below, as a numbered list with one concrete step on each line.
Write nothing else.

Task: {task}"""

PLAN_EXEC_SYSTEM_PROMPT = (
    "You carry out a plan one step at a time. Work on the current step only, and give the final "
    "answer once the whole task is done.\n\nCurrent step: {current_step}\n\n"
    + _TOOLS
    + ReActTextProtocol.contract
)


def render_prompt(template: str, values: Mapping[str, Any]) -> str:
    """Fill each ``{name}`` that ``values`` has. Other braces, and those in a value, are left."""
    return _FIELD.sub(lambda field: str(values.get(field[1], field[0])), template)
