"""Replies of models that were offered tools through the API."""

from __future__ import annotations

import json
import re
from collections.abc import Mapping
from typing import Any

from qitos.core.action import Action
from qitos.core.decision import Decision
from qitos.core.protocol import BaseParser

_CALL = re.compile(r"<tool_call>(.*?)</tool_call>", re.S)


class NativeToolCallParser(BaseParser[Action]):
    protocol = "native_tools_v1"

    def parse(self, raw_output: str, context: Mapping[str, Any] | None = None) -> Decision[Action]:
        text = raw_output.rpartition("</think>")[2].strip()
        try:
            calls = [json.loads(body) for body in _CALL.findall(text)]
            actions = [Action(call["name"], call["arguments"]) for call in calls]
        except (ValueError, KeyError, TypeError) as error:
            return Decision.wait(meta={"parser_error": f"Unreadable tool call: {error}."})
        if actions:
            return Decision.act(actions, meta={"content": _CALL.sub("", text).strip()})
        if not text:
            return Decision.wait(meta={"parser_error": "The reply was empty."})
        return Decision.final(text, meta={"prose": True})
