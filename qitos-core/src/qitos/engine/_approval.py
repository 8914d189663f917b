"""Which tool calls may go ahead, and who is asked about the others."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from typing import Any, Literal

from qitos.core.data import as_text, shorten
from qitos.core.errors import ConfigError, RunHalt, did_you_mean

_KINDS = ("allow", "deny", "ask")
_RULE = re.compile(r"([^()]+)(?:\((.*)\))?", re.DOTALL)
_SHELL_OPERATOR = re.compile(r"[;&|`$<>()\n]+")


@dataclass(frozen=True)
class ApprovalRequest:
    """A tool call that an approver is asked about."""

    tool_name: str
    args: dict[str, Any]
    step_id: int

    def describe(self) -> str:
        return f"This call needs approval: {self.tool_name} {shorten(as_text(self.args), 2000)}"


Approver = Callable[[ApprovalRequest], bool | None]
"""True allows the call, False declines it, and None stops the run until somebody answers."""


class ApprovalRequired(RunHalt):
    """A call needs approval, and there is nobody to ask."""


@dataclass(frozen=True)
class Permissions:
    """Rules of the form ``tool`` or ``tool(argument)``, with ``*`` and ``?`` as wildcards.

    ``deny`` wins. Between ``allow`` and ``ask`` the more specific rule wins, and with no rule the
    tool's own ``needs_approval`` decides. An ``allow`` rule is matched against the tool's first
    argument, and its wildcards match no shell operator and no ``..``. The others are matched
    against every text argument, and every command in one.
    """

    allow: Sequence[str] = ()
    deny: Sequence[str] = ()
    ask: Sequence[str] = ()

    def __post_init__(self) -> None:
        for name, rules in vars(self).items():
            if not isinstance(rules, list | tuple) or not all(
                isinstance(r, str) and _RULE.fullmatch(r) for r in rules
            ):
                raise ConfigError(f'"{name}" must be a list of rules like "tool" or "tool(git *)".')

    @classmethod
    def of(cls, rules: Permissions | Mapping[str, Any] | None) -> Permissions:
        if isinstance(rules, Permissions):
            return rules
        for key in set(rules or ()) - set(_KINDS):
            raise ConfigError(f'there is no kind of rule named "{key}".{did_you_mean(key, _KINDS)}')
        return cls(**{kind: given for kind, given in (rules or {}).items() if given is not None})

    @classmethod
    def joined(cls, all_rules: Sequence[Permissions]) -> Permissions:
        return cls(
            *([rule for rules in all_rules for rule in getattr(rules, kind)] for kind in _KINDS)
        )

    def unmatched(self, tool_names: Sequence[str]) -> list[str]:
        """The tool patterns that match none of ``tool_names``."""
        patterns = [
            rule.partition("(")[0].strip() for kind in _KINDS for rule in getattr(self, kind)
        ]
        return [p for p in patterns if not any(fnmatchcase(name, p) for name in tool_names)]

    def judge(
        self, names: Iterable[str], args: Mapping[str, Any], needs_approval: bool
    ) -> Literal["allow", "deny", "ask"]:
        """``names`` are all that the tool goes by, and ``args`` are in the order of its schema."""
        if self.allow or self.deny or self.ask:
            names, texts = list(names), [v for v in args.values() if isinstance(v, str)]
            parts = [*texts, *(p.strip() for text in texts for p in _SHELL_OPERATOR.split(text))]
            if _best_match(self.deny, names, parts) >= 0:
                return "deny"
            ask = _best_match(self.ask, names, parts)
            if _best_match(self.allow, names, texts[:1], strict=True) > ask:
                return "allow"
            if ask >= 0:
                return "ask"
        return "ask" if needs_approval else "allow"


def _best_match(
    rules: Sequence[str], names: list[str], texts: list[str], strict: bool = False
) -> int:
    """How specific the most specific matching rule is, or -1 if none matches."""
    best = -1
    for rule in rules:
        match = _RULE.fullmatch(rule)
        assert match is not None
        tool, pattern = match.groups()
        if any(fnmatchcase(name, tool.strip()) for name in names) and (
            pattern is None or any(_matches(text, pattern, strict) for text in texts)
        ):
            best = max(best, len(rule.replace("*", "")))
    return best


def _matches(text: str, pattern: str, strict: bool) -> bool:
    if strict and (_SHELL_OPERATOR.search(text) or ".." in re.split(r"[/\s]", text)):
        return text == pattern
    return fnmatchcase(text, pattern)
