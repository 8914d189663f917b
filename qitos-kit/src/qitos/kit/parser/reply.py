"""The text being parsed, and the ways in which it can be unreadable."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from qitos.sdk import Shape, ToolSpec

MAX_BYTES = 5_000_000
MAX_DEPTH = 100
FENCE = r"^[ \t]*+(?:`{3,}+|~{3,}+)[\w+-]*+"

_MID_SENTENCE = re.compile(r" [a-z]|[.,;:?)]")
_HEDGE = re.compile(r"\b(?:could|might|maybe|perhaps|not|never|example|e\.g)\b|n't\b", re.I)
_MORE_PROSE = re.compile(r"[ \t`]*+[^\s<{`]")


class Unreadable(Exception):
    """Nothing in the reply may run. The message goes back to the model."""


class CutOff(Unreadable):
    def __init__(self, inside: str) -> None:
        super().__init__(
            f"The reply was cut off, or left open, inside {inside}, so nothing ran. "
            "Send it again complete, and shorter if it was long."
        )


class TooDeep(Unreadable):
    def __init__(self) -> None:
        super().__init__(f"The reply is nested more than {MAX_DEPTH} levels deep. Flatten it.")


class Malformed(Unreadable):
    """A fault that is forgiven if the text after ``position`` shows that it was in reasoning."""

    def __init__(self, problem: str, position: int) -> None:
        super().__init__(f"Nothing ran, because {problem}.")
        self.position = position


@dataclass
class Reply:
    text: str
    tools: Mapping[str, ToolSpec]
    repairs: dict[str, None] = field(default_factory=dict)

    def repair(self, name: str) -> None:
        self.repairs[name] = None

    def excerpt(self, position: int) -> str:
        return repr(self.text[position : position + 30])

    def end_of(self, pattern: re.Pattern[str], position: int) -> int:
        """The position after ``pattern``, if it is there."""
        match = pattern.match(self.text, position)
        return match.end() if match else position

    def is_mention(self, start: int, end: int) -> bool:
        """Whether a sentence speaks of the tag that stands here, rather than using it."""
        before = self.text[max(start - 2, 0) : start]
        if before[-1:] in ("`", '"', "'") and self.text.startswith(before[-1], end):
            return True
        follows_word = before[1:] == " " and before[0].isalpha()
        return follows_word and bool(_MID_SENTENCE.match(self.text, end))

    def lead_in(self, position: int) -> str:
        """The prose just before ``position`` on its line."""
        before = self.text[max(position - 80, 0) : position].rpartition("\n")[2].strip(" \t`")
        return "" if before.endswith((">", "}", "]", "▷", "assistantfinal")) else before

    def is_in_sentence(self, start: int, end: int) -> bool:
        return bool(self.lead_in(start) and _MORE_PROSE.match(self.text, end))

    def is_hedged(self, start: int, end: int) -> bool:
        """As in "I could send ... but"."""
        sentence = re.split(r"[.!?] (?=[A-Z])", self.lead_in(start))[-1]
        return self.is_in_sentence(start, end) and bool(_HEDGE.search(sentence))

    def parameters(self, tool: str) -> dict[str, Any]:
        """The schema of each parameter of ``tool``. Empty if the tool is unknown."""
        return self.tools[tool].parameters.get("properties", {}) if tool in self.tools else {}

    def shape(self, tool: str) -> Shape:
        """What the arguments of ``tool`` may be: anything, if the tool is unknown."""
        return Shape(self.tools[tool].parameters if tool in self.tools else {})

    def required(self, tool: str) -> list[str]:
        return list(self.tools[tool].parameters.get("required", ())) if tool in self.tools else []

    @cached_property
    def last_line(self) -> int:
        """Where the last line with any text begins."""
        return self.text.rstrip().rfind("\n") + 1

    @cached_property
    def fences_are_balanced(self) -> bool:
        return len(re.findall(FENCE, self.text, re.M)) % 2 == 0


def normalize(key: str) -> str:
    """``Final Answer``, ``final_answer`` and ``finalAnswer`` are one key."""
    return key.lower().replace(" ", "").replace("_", "").replace("-", "")
