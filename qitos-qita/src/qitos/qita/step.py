"""A step as people read it, whichever format it was recorded in."""

from __future__ import annotations

import difflib
from dataclasses import dataclass, field
from typing import Any

from qitos.qita.reading import Json
from qitos.sdk import as_text, is_image_part

_MAX_MATCHED_LINES = 2_000  # matching lines can take quadratic time
_WRITTEN_ARGUMENT = {
    "create": "content",
    "write_file": "content",
    "Write": "content",
    "append_file": "content",
    "insert": "new_str",
    "replace_lines": "replacement",
}


@dataclass
class ToolCall:
    """``edit`` is the change that the arguments ask for, as lines marked ``+``, ``-`` or space."""

    name: str
    args: Any
    started: bool = False
    finished: bool = False
    result: Any = None
    error: str | None = None
    seconds: float | None = None
    edit: Json | None = None

    def __post_init__(self) -> None:
        if isinstance(self.args, dict):
            self.edit = _edit_of(self.name.rpartition(".")[2], self.args)


@dataclass
class ModelCall:
    """``messages`` are ``[first, end)`` ranges of the run's messages, and ``options`` is an id."""

    phase: str
    model: str
    messages: list[list[int]]
    options: int
    reply: Json | None = None
    error: str | None = None
    usage: Json = field(default_factory=dict)
    seconds: float | None = None


@dataclass
class Note:
    """``early`` notes come before the decision. ``tone``: ``calm``, ``info``, ``warn``, ``bad``."""

    label: str
    text: str = ""
    tone: str = "info"
    detail: Any = None
    early: bool = False


@dataclass
class Step:
    step: int
    finished: bool = False
    mode: str | None = None
    thought: str | None = None
    answer: Any = None
    parser_error: str | None = None
    repairs: list[str] = field(default_factory=list)
    calls: list[ToolCall] = field(default_factory=list)
    model_calls: list[ModelCall] = field(default_factory=list)
    turns: list[Json] = field(default_factory=list)
    """Exchanges with a simulated user: what the ``agent`` said, and the ``user`` replied."""
    user_calls: list[ModelCall] = field(default_factory=list)
    critics: list[Json] = field(default_factory=list)
    notes: list[Note] = field(default_factory=list)
    children: list[Json] = field(default_factory=list)
    images_before: list[str] = field(default_factory=list)
    images: list[str] = field(default_factory=list)
    seconds: float | None = None
    context_tokens: int | None = None
    changes_state: bool = False

    @property
    def asked(self) -> ModelCall | None:
        """The call that the decision came from. One before it may have summarised the history."""
        return next((call for call in reversed(self.model_calls) if call.phase == "decide"), None)

    def decide(self, decision: Json) -> None:
        meta = decision.get("meta") or {}
        self.mode, self.answer = decision["mode"], decision.get("final_answer")
        self.thought = decision.get("rationale") and as_text(decision["rationale"])
        self.calls = [ToolCall(str(a["name"]), a.get("args")) for a in decision["actions"] or ()]
        self.parser_error = meta.get("parser_error") and as_text(meta["parser_error"])
        self.repairs = [as_text(repair) for repair in meta.get("repairs") or ()]
        if "fallback" in meta:
            self.repairs.append(f"read by the fallback {as_text(meta['fallback'])}")

    def note(self, label: str, text: str = "", tone: str = "info", detail: Any = None) -> None:
        self.notes.append(Note(label, text, tone, detail, early=self.mode is None))


def images_in(value: Any) -> list[str]:
    """The asset name or URL of each image in a result or a message."""
    if is_image_part(value):
        return [str(value["image_url"].get("url"))]
    items = value.values() if isinstance(value, dict) else value if isinstance(value, list) else ()
    return [image for item in items for image in images_in(item)]


def line_diff(old: str, new: str) -> list[str]:
    """Every line of both, marked ``-``, ``+`` or with a space."""
    before, after = old.splitlines(), new.splitlines()
    if len(before) + len(after) > _MAX_MATCHED_LINES:
        return [*(f"-{line}" for line in before), *(f"+{line}" for line in after)]
    lines: list[str] = []
    for verb, a, a_end, b, b_end in difflib.SequenceMatcher(None, before, after).get_opcodes():
        if verb == "equal":
            lines += (f" {line}" for line in before[a:a_end])
        else:
            lines += (f"-{line}" for line in before[a:a_end])
            lines += (f"+{line}" for line in after[b:b_end])
    return lines


def _edit_of(tool: str, args: Json) -> Json | None:
    old, new = args.get("old_str"), args.get("new_str")
    if isinstance(old, str) and isinstance(new, str):
        return {"arguments": ["old_str", "new_str"], "lines": line_diff(old, new)}
    written = _WRITTEN_ARGUMENT.get(tool, "")
    if args.get(written) and isinstance(args[written], str):
        return {"arguments": [written], "lines": line_diff("", args[written])}
    return None
