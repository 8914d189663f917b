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
"""A system prompt for an agent that replies in ReAct text."""
JSON_DECISION_SYSTEM_PROMPT = _AGENT + JsonDecisionProtocol.contract
"""A system prompt for an agent that replies in JSON."""
XML_DECISION_SYSTEM_PROMPT = _AGENT + XmlDecisionProtocol.contract
"""A system prompt for an agent that replies in XML."""
MINIMAX_TOOL_CALL_SYSTEM_PROMPT = _AGENT + MiniMaxToolCallProtocol.contract
TERMINUS_JSON_SYSTEM_PROMPT = _TERMINAL + TerminusJsonProtocol.contract
"""A system prompt for a terminal agent that replies in JSON."""
TERMINUS_XML_SYSTEM_PROMPT = _TERMINAL + TerminusXmlProtocol.contract
"""A system prompt for a terminal agent that replies in XML."""

PLAN_DRAFT_PROMPT = """\
Write a short plan for the task below, as a numbered list with one concrete step on each line.
Write nothing else.

Task: {task}"""
"""A prompt that asks for a numbered plan."""

PLAN_EXEC_SYSTEM_PROMPT = (
    "You carry out a plan one step at a time. Work on the current step only, and give the final "
    "answer once the whole task is done.\n\nCurrent step: {current_step}\n\n"
    + _TOOLS
    + ReActTextProtocol.contract
)
"""A system prompt for carrying out one step of a plan."""


def render_prompt(template: str, values: Mapping[str, Any]) -> str:
    """Fill each ``{name}`` that ``values`` has. Other braces, and those in a value, are left."""
    return _FIELD.sub(lambda field: str(values.get(field[1], field[0])), template)
