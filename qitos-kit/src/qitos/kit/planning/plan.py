"""Numbered plans: asking for one, reading it and keeping one's place in it."""

from __future__ import annotations

import dataclasses
import logging
import re
from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import Any

from qitos.sdk import StateSchema, create, did_you_mean

log = logging.getLogger("qitos")

# "1. x", "1) x", "(1) x", "Step 1: x", "**1.** x" and "## 1. x", but not "1.5 litres" or "10:30".
_ITEM = re.compile(
    r"(?P<indent>[ \t]*+)(?:[-*] |#{1,6} )?(?P<bold>\*\*)?(?:step ?)?\(?\d{1,4}"
    r"(?:[.:](?!\d)|[)、）．：]| [-–—] )(?P<text>.*)",
    re.IGNORECASE,
)


def parse_numbered_plan(text: str) -> list[str]:
    """The steps of a numbered list. Lines indented under a step join it; other text is ignored."""
    steps: list[str] = []
    margin, is_open = None, False
    for line in text.rpartition("</think>")[2].splitlines():
        indent = len(line) - len(line.lstrip())
        is_nested = margin is not None and indent > margin + 1
        item = _ITEM.fullmatch(line)
        if item and not (is_nested and is_open):
            step = item["text"].replace("**", "", 1) if item["bold"] else item["text"]
            steps.append(step.strip())
            margin, is_open = indent, True
        elif is_open and line.strip():
            is_open = is_nested or not steps[-1]
            if is_open:
                steps[-1] = f"{steps[-1]} {line.strip()}".strip()
    return [step for step in steps if step]


class NumberedPlanBuilder:
    """Asks a model for a numbered plan, and reads its steps."""

    def __init__(self, system_prompt: str = "Return a numbered plan only.") -> None:
        self.system_prompt = system_prompt

    def build(
        self, llm: Any, prompt: str, extra_messages: Sequence[Mapping[str, Any]] | None = None
    ) -> list[str]:
        """Ask for a plan. ``extra_messages`` go between the system prompt and ``prompt``."""
        system = {"role": "system", "content": self.system_prompt}
        messages = [system, *(extra_messages or ()), {"role": "user", "content": prompt}]
        return parse_numbered_plan(create("model", llm)(messages))


class PlanCursor:
    """Keeps a plan and the place in it in two fields of a state, and nothing itself."""

    def __init__(self, plan_field: str = "plan", cursor_field: str = "plan_cursor") -> None:
        self.plan_field, self.cursor_field = plan_field, cursor_field

    def init(self, state: Any, plan: Sequence[str]) -> None:
        self._check(state)
        setattr(state, self.plan_field, list(plan))
        setattr(state, self.cursor_field, 0)

    def current(self, state: Any) -> str | None:
        plan, cursor = self._read(state)
        return plan[cursor] if 0 <= cursor < len(plan) else None

    def advance(self, state: Any) -> None:
        plan, cursor = self._read(state)
        setattr(state, self.cursor_field, min(cursor + 1, len(plan)))

    def done(self, state: Any) -> bool:
        return self.current(state) is None

    def _read(self, state: Any) -> tuple[list[str], int]:
        self._check(state)
        return getattr(state, self.plan_field, None) or [], getattr(state, self.cursor_field, 0)

    def _check(self, state: Any) -> None:
        """A state with no fields of its own has none that could have been meant."""
        for option in ("plan_field", "cursor_field"):
            name = getattr(self, option)
            if not hasattr(state, name) and (fields := _own_fields(state)):
                _warn_once_of(option, name, type(state).__name__, fields)


def _own_fields(state: Any) -> tuple[str, ...]:
    declared = dataclasses.fields(state) if dataclasses.is_dataclass(state) else ()
    return tuple(f.name for f in declared if f.name not in StateSchema.__dataclass_fields__)


@lru_cache(maxsize=256)
def _warn_once_of(option: str, name: str, owner: str, fields: tuple[str, ...]) -> None:
    advice = did_you_mean(name, fields) or " Declare it, or name another."
    log.warning('The %s of PlanCursor is "%s", which %s lacks.%s', option, name, owner, advice)
