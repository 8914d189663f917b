"""The names under which a format holds each part of a decision."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from qitos.kit.parser.reply import normalize
from qitos.kit.parser.scan import ScanningParser
from qitos.sdk import ConfigError

Names = Sequence[str] | None


@dataclass(frozen=True)
class Keys:
    """Every name is normalized."""

    thought: tuple[str, ...] = ("thought", "thinking", "think", "rationale")
    reflection: tuple[str, ...] = ("reflection", "reflect", "selfreflection")
    action: tuple[str, ...] = ("action", "tool", "call")
    final: tuple[str, ...] = ("finalanswer", "final", "answer")

    def replace(self, thought: Names, reflection: Names, action: Names, final: Names) -> Keys:
        return Keys(
            _normalized(thought) or self.thought,
            _normalized(reflection) or self.reflection,
            _normalized(action) or self.action,
            _normalized(final) or self.final,
        )


def _normalized(names: Names) -> tuple[str, ...]:
    keys = tuple(map(normalize, [names] if isinstance(names, str) else names or ()))
    if "" in keys:
        raise ConfigError(f"A parser's keys and tags must not be blank, got {names!r}.")
    return keys


def spellings(keys: Iterable[str]) -> str:
    """A pattern for whatever normalizes to one of ``keys``."""
    return "(?:" + "|".join("[ _-]?".join(map(re.escape, key)) for key in keys) + ")"


class KeyedParser(ScanningParser):
    """Keys ignore case, spaces, ``_`` and ``-``. Those that are given replace the defaults."""

    keys = Keys()

    def __init__(
        self,
        *,
        thought_keys: Sequence[str] | None = None,
        reflection_keys: Sequence[str] | None = None,
        action_keys: Sequence[str] | None = None,
        final_keys: Sequence[str] | None = None,
    ) -> None:
        self.keys = self.keys.replace(thought_keys, reflection_keys, action_keys, final_keys)
