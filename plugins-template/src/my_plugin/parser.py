"""A parser turns a model's text into a decision. It keeps no state and never raises."""

import re
from collections.abc import Mapping
from typing import Any

from qitos import Action, Decision
from qitos.sdk import BaseParser, create

_CLOSING_BLOCK = re.compile(r"^```(?:sh|bash)\n(.+)\n```\s*\Z", re.MULTILINE | re.DOTALL)


class ShellBlockParser(BaseParser[Action]):
    """Small models often end a reply with a shell block where an action was asked for.

    Args:
        tool: The tool that takes the block as its ``command``.
    """

    protocol = "react_text_v1"  # the prompt that goes with this parser

    def __init__(self, tool: str = "run_command") -> None:
        self.tool = tool
        self._react: BaseParser[Action] = create("parser", "react")

    def parse(self, raw_output: str, context: Mapping[str, Any] | None = None) -> Decision[Action]:
        decision = self._react.parse(raw_output, context)
        if not decision.meta.get("no_decision"):
            return decision
        reply = raw_output.rpartition("</think>")[2]
        # A wrong action is worse than none, so anything but one whole block stays an error.
        is_plain = reply.count("```") == 2 and "<think>" not in reply
        block = _CLOSING_BLOCK.search(reply) if is_plain else None
        if block is None or self.tool not in (context or {}).get("tools", ()):
            return decision
        action = Action(self.tool, {"command": block[1]})
        return Decision.act([action], reply[: block.start()].strip(), {"repairs": ["shell_block"]})
