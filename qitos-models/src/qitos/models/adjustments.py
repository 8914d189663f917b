"""What to change in a request when a server refuses one of its fields."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from qitos.core.errors import ContextOverflowError, ModelError
from qitos.models.dialect import Json
from qitos.models.failures import ServerError

OUTPUT_LIMITS = ("max_tokens", "max_completion_tokens", "max_output_tokens")

_OTHER_NAME = {"max_tokens": "max_completion_tokens", "max_completion_tokens": "max_tokens"}
_ESSENTIAL = ("model", "store")  # without `store`, OpenAI would keep the conversation
_MESSAGE_FIELDS = ("reasoning_content", "reasoning_details", "reasoning", "annotations", "refusal")
_DEMAND = re.compile(r"missing|must be (?:passed|returned|provided|sent)|required", re.IGNORECASE)
_BAD_VALUE = re.compile(r"too large|at most|range|less than|exceed|above|<=", re.IGNORECASE)
_PLACE = re.compile(r"""['"]loc['"]: ?[(\[]['"]body['"], ?['"](\w+)""")


@dataclass(frozen=True)
class Adjustment:
    """``action`` is ``drop``, ``rename`` or ``set``; or for a message field, ``strip`` or ``fill``.

    It applies only while the field holds ``refused``: another value may well be accepted.
    """

    parameter: str
    action: str
    reason: str
    refused: Any = None
    to: Any = None
    only_with_tools: bool = False

    def describe(self) -> Json:
        outcome = {} if self.to is None else {"to": self.to}
        return {
            "parameter": self.parameter,
            "action": self.action,
            **outcome,
            "reason": self.reason,
        }

    def apply(self, fields: Json, has_tools: bool) -> bool:
        """Change ``fields``, and say whether this adjustment bears on the request."""
        if self.action in ("strip", "fill"):
            return True
        if self.action == "rename":
            if is_present := self.parameter in fields:
                fields[self.to] = fields.pop(self.parameter)
            return is_present
        if fields.get(self.parameter) != self.refused or (self.only_with_tools and not has_tools):
            return False
        if self.action == "set":
            fields[self.parameter] = self.to
            return True
        del fields[self.parameter]
        if self.parameter == "stream":
            fields.pop("stream_options", None)
        return True


def adjustment_for(
    error: ModelError, fields: Json, has_tools: bool, made: Sequence[Adjustment]
) -> Adjustment | None:
    """The change that ``error`` asks for, unless it has been ``made`` already."""
    if isinstance(error, ContextOverflowError):
        found = _for_overflow(error, fields)
    elif isinstance(error, ServerError) and error.status in (400, 422):
        found = _for_message_field(error) or _for_field(error, fields, has_tools, made)
    else:
        return None
    tried = {(adjustment.parameter, adjustment.action) for adjustment in made}
    return found if found and (found.parameter, found.action) not in tried else None


def _for_overflow(error: ContextOverflowError, fields: Json) -> Adjustment | None:
    """vLLM counts the output limit as used. If that alone fills the window, no trimming helps."""
    for name in OUTPUT_LIMITS:
        if error.context_window and fields.get(name, 0) >= error.context_window > (
            error.prompt_tokens or 0
        ):
            return Adjustment(name, "drop", str(error), fields[name])
    return None


def _for_message_field(error: ServerError) -> Adjustment | None:
    words = f"{error.param or ''} {error.reason}"
    if "reasoning_content" in words and _DEMAND.search(words):
        return Adjustment("reasoning_content", "fill", error.reason)
    for name in _MESSAGE_FIELDS if "messages" in words else ():
        if re.search(rf"""[.'"`]{name}\b""", words):
            return Adjustment(name, "strip", error.reason)
    return None


def _for_field(
    error: ServerError, fields: Json, has_tools: bool, made: Sequence[Adjustment]
) -> Adjustment | None:
    reason = error.reason
    is_about_effort = "reasoning_effort" in f"{error.param} {reason}"
    if has_tools and is_about_effort and "tools" in reason.lower():
        effort = fields.get("reasoning_effort")
        action, to = ("drop", None) if effort else ("set", "none")
        return Adjustment("reasoning_effort", action, reason, effort, to, only_with_tools=True)
    name = _named_field(error, [name for name in fields if name not in _ESSENTIAL])
    if name is None:
        return None
    was_renamed = any(adjustment.action == "rename" for adjustment in made)
    if name in _OTHER_NAME and not was_renamed and not _BAD_VALUE.search(reason):
        return Adjustment(name, "rename", reason, to=_OTHER_NAME[name])
    return Adjustment(name, "drop", reason, fields[name])


def _named_field(error: ServerError, names: list[str]) -> str | None:
    place = _PLACE.search(error.reason)
    if param := error.param or (place and place[1]):
        root = re.split(r"[.\[]", param)[0]
        return root if root in names else None
    mentions = [(found.start(), name) for name in names if (found := _mention(name, error.reason))]
    return min(mentions)[1] if mentions else None


def _mention(name: str, text: str) -> re.Match[str] | None:
    """A name that is an everyday word, such as ``stop``, counts only where it is marked as one."""
    word = re.escape(name)
    if "_" in name or name in ("temperature", "seed", "logprobs"):
        return re.search(rf"\b{word}\b", text, re.IGNORECASE)
    marked = rf"""['"`]{word}['"`]|(?:param(?:eter)?|argument|field|supplied)s?:? {word}\b"""
    refused = rf"\b{word} (?:param|is not supported)|: {word}\.?$"
    return re.search(f"{marked}|{refused}", text, re.IGNORECASE)
