"""What follows an ``Action:`` label."""

from __future__ import annotations

import re
from typing import Any

from qitos.kit.parser import calls
from qitos.kit.parser.calls import NAME
from qitos.kit.parser.literal import LiteralReader
from qitos.kit.parser.reply import CutOff, Malformed, Reply
from qitos.sdk import Action

_FENCE = r"(?:`{3,}+|~{3,}+)(?:[\w+-]*+(?=[ \t]*+\r?\n))?"
_BULLET = r"(?:[-*+•]|\d{1,3}[.)])[ \t]++"
_WRAPPING = re.compile(rf"\s*+(?P<fence>{_FENCE}\s*+)?(?:{_BULLET})?(?P<marks>[`*]*+)")
_CLOSING_FENCE = re.compile(r"\s*+(?:`{3,}+|~{3,}+)(?!\w)")
_JSON = re.compile(r"\{|\[\s*+\{")
_NAME = re.compile(rf"""["'\[]?({NAME})["'\]`*]*+[ \t]*+""")
_ANOTHER = rf"(?:{_BULLET})?[`*]*+(?={NAME}\(|\{{\s*+[\"'](?:name|tool)[\"'])"
_NEXT_ON_LINE = re.compile(rf"[`*]*+[ \t]*+(?:[,;]\s*+|and )?{_ANOTHER}")
_NEXT_IN_BLOCK = re.compile(rf"[`*]*+[\s,;]*+{_ANOTHER}")
_RUNS_ON = re.compile(
    r"""["']|\.\w++\(|[ \t]*+[+,][ \t]*+(?:["']|\w++=)|[^\n(]*["']\)[ \t\r]*+$""", re.M
)
_INPUT = re.compile(
    r"[\s,;.>#*_`-]*+(?:\d{1,3}[.)] [*_]*+)?(?:(?:action|tool|call)[ _-]?)?"
    r"(?:inputs?|arguments|args|parameters|params)(?: ?\d{1,3})?[*_]*+(?: ?[:：][*_]*+|(?=\r?\n))",
    re.I,
)
_NO_INPUT = re.compile(r"(?:none|null|n/a|\(none\)|\(\))[`*. \t\r]*+$", re.I | re.M)
_LINE = re.compile(r"[^\r\n]*+")
_BRACKETED = re.compile(r"\[([^\r\n]*)\][`*. \t\r]*+$", re.M)
_COMMA = re.compile(r"[ \t]*+,|[ \t]*+\r?\n(?=[ \t]*+\w++ ?=)")
_LINE_END = re.compile(r"[`*. \t\r]*+$", re.M)
_SPACE = re.compile(r"\s*+")


class ActionReader(LiteralReader):
    """``labels`` matches any label of the format, and so shows where an action must have ended."""

    def __init__(self, reply: Reply, position: int, labels: re.Pattern[str]) -> None:
        super().__init__(reply, position, python=True)
        self.labels = labels

    def actions(self) -> list[Action]:
        wrapping = self._unwrap()
        if self.text.startswith("[", self.position) and _NEXT_IN_BLOCK.match(
            self.text, self.position + 1
        ):
            self.position += 1
            actions = [self._call() for _ in self.items("]")]
        else:
            is_block = "\n" in wrapping[0]
            actions = self._next_actions()
            while self._skip(_NEXT_IN_BLOCK if is_block else _NEXT_ON_LINE):
                actions += self._next_actions()
        if wrapping["fence"]:
            self._skip(_CLOSING_FENCE)
        return actions

    def _next_actions(self) -> list[Action]:
        if not _JSON.match(self.text, self.position):
            return [self._call()]
        self.reply.repair("foreign_shape")
        return calls.actions_from(self.reply, self.value(), self.position)

    def _call(self) -> Action:
        self.peek()
        if not (written := self._skip(_NAME)):
            raise self.fault("the name of a tool")
        name = calls.tool_name(self.reply, written[1], self.position)
        if not self.text.startswith(("(", "（"), self.position):
            return Action(name, self._detached_arguments(name))
        self.take("(")
        args = calls.read_arguments(self, name)
        if _RUNS_ON.match(self.text, self.position):
            raise Malformed(f"the call of {name} goes on after its bracket", self.position)
        if self._skip(_INPUT):
            for key, value in self._input(name).items():
                self.store(args, key, value)
        return Action(name, args)

    def _detached_arguments(self, name: str) -> dict[str, Any]:
        start = self.position
        if self._skip(_INPUT) or self._json_follows():
            return self._input(name)
        if bracketed := self._skip(_BRACKETED):
            return calls.sole_argument(self.reply, name, bracketed[1], self.position)
        takes_nothing = name in self.reply.tools and not self.reply.parameters(name)
        is_whole = not any(tool != name and tool.startswith(name) for tool in self.reply.tools)
        if takes_nothing and is_whole and _LINE_END.match(self.text, start):
            self.reply.repair("missing_brackets")
            return {}
        raise self.fault(f'"(" after the tool name "{name}"')

    def _input(self, name: str) -> dict[str, Any]:
        self.reply.repair("action_input")
        if self._label_follows():
            return {}
        fenced = self._unwrap()["fence"]
        args = self._input_value(name)
        if fenced:
            self._skip(_CLOSING_FENCE)
        return args

    def _input_value(self, name: str) -> dict[str, Any]:
        if self._skip(_NO_INPUT):
            return {}
        if self.take("("):
            return calls.read_arguments(self, name)
        if self.text[self.position : self.position + 1] in ("{", "[", ""):
            return calls.arguments_from(self.reply, name, self.value(), self.position)
        if calls.is_keyword(self) and self._names_parameter(name):
            return self._keywords()
        if self.text[self.position] in "\"'":
            args = calls.arguments_from(self.reply, name, self.value(), self.position)
        else:
            line = self._skip(_LINE)
            args = calls.sole_argument(self.reply, name, line and line[0].strip(), self.position)
        return self._at_field_end(args)

    def _names_parameter(self, tool: str) -> bool:
        """``https://...`` is a value, though it begins like ``name: value``."""
        key = LiteralReader(self.reply, self.position, python=True).key()
        return tool not in self.reply.tools or key in self.reply.parameters(tool)

    def _keywords(self) -> dict[str, Any]:
        args: dict[str, Any] = {}
        calls.read_keyword(self, args)
        while self._skip(_COMMA):
            calls.read_keyword(self, args)
        return self._at_field_end(args)

    def _at_field_end(self, args: dict[str, Any]) -> dict[str, Any]:
        """Arguments without brackets are whole only if nothing else is left in their field."""
        self._skip(_LINE_END)
        ends = self._label_follows() or _CLOSING_FENCE.match(self.text, self.position)
        if not ends and self.peek():
            raise Malformed("the action's input is not one JSON object", self.position)
        return args

    def _label_follows(self) -> bool:
        return label_follows(self.text, self.position, self.labels)

    def _json_follows(self) -> bool:
        wrapping = _WRAPPING.match(self.text, self.position)
        return bool(wrapping and self.text.startswith("{", wrapping.end()))

    def _unwrap(self) -> re.Match[str]:
        wrapping = self._skip(_WRAPPING)
        assert wrapping  # the pattern matches the empty string
        if wrapping["fence"] or wrapping["marks"]:
            self.reply.repair("markdown")
        if self.position == len(self.text):
            raise CutOff("an action")
        return wrapping

    def _skip(self, pattern: re.Pattern[str]) -> re.Match[str] | None:
        if match := pattern.match(self.text, self.position):
            self.position = match.end()
        return match


def label_follows(text: str, position: int, labels: re.Pattern[str]) -> bool:
    """Whether the field is empty from ``position`` on: a later line starts the next one."""
    space = _SPACE.match(text, position)
    line = text.rfind("\n", position, space.end() if space else position) + 1
    mark = labels.match(text, line) if line else None
    return bool(mark and mark.lastgroup != "fence")
