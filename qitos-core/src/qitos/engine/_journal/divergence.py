"""Where today's code parts from a record, shown as a diff."""

from __future__ import annotations

import difflib
import json
from dataclasses import dataclass
from typing import Any

from qitos.core.data import shorten
from qitos.core.errors import QitosRuntimeError, RunHalt
from qitos.core.message import content_text, split_images
from qitos.core.secrets import REDACTED, redact

_MAX_LINES = 60
_WIDTH = 160
_ABOUT_SECRETS = (
    f"{REDACTED} hides a secret. If the lines differ only there, or look the same, a value counts "
    "as a secret in one run and not in the other. Set the same secret variables as for the record."
)


@dataclass(frozen=True)
class Divergence:
    """The first place at which a replay differs from its record. ``kind`` is what differs.

    One of ``prompt``, ``tools`` (their schemas), ``options``, ``arguments``, ``calls`` (one more,
    one fewer or another), ``state``, ``answer`` and ``stop``.
    """

    step_id: int
    kind: str
    diff: str

    def __str__(self) -> str:
        return f"Step {self.step_id} differs from the record ({self.kind}):\n{self.diff}"


class Diverged(RunHalt):
    def __init__(self, divergence: Divergence) -> None:
        self.divergence = divergence


class DivergenceError(QitosRuntimeError):
    """A run cannot be resumed, because today's code does not do what it recorded."""

    def __init__(self, divergence: Divergence) -> None:
        super().__init__(f"{divergence}\nNothing was changed. Restore the code, or fork the run.")
        self.divergence = divergence


def compare_requests(recorded: dict[str, Any], now: dict[str, Any]) -> tuple[str, str]:
    """The kind and the diff of two model requests that differ."""
    if recorded.get("tools") != now.get("tools"):
        return "tools", show_difference(recorded.get("tools"), now.get("tools"))
    if recorded["messages"] != now["messages"]:
        old, new = (_transcript(request["messages"]) for request in (recorded, now))
        if old != new:
            return "prompt", _unified(old, new)
        return "prompt", show_difference(recorded["messages"], now["messages"])
    return "options", show_difference({**recorded, "messages": 0}, {**now, "messages": 0})


def show_difference(recorded: Any, now: Any) -> str:
    return _unified(_lines(recorded), _lines(now))


def _lines(value: Any) -> list[str]:
    return json.dumps(value, indent=1, ensure_ascii=False, sort_keys=True).split("\n")


def _transcript(messages: list[dict[str, Any]]) -> list[str]:
    lines = []
    for message in messages:
        lines += [f"[{message.get('role')}]", *content_text(message.get("content")).split("\n")]
        rest = {key: value for key, value in message.items() if key not in ("role", "content")}
        lines += _lines(split_images(rest, [])) if rest else []
    return lines


def _unified(old: list[str], new: list[str]) -> str:
    lines = [*map(redact, difflib.unified_diff(old, new, "recorded", "now", n=2, lineterm=""))]
    removed = next((line for line in lines[2:] if line.startswith("-")), "")
    added = next((line for line in lines[2:] if line.startswith("+")), "")
    column = next(
        (i for i, p in enumerate(zip(removed[1:], added[1:], strict=False)) if p[0] != p[1]), 0
    )
    column = column or min(len(removed), len(added))
    shown = [_excerpt(line, column if line in (removed, added) else 0) for line in lines]
    more = [f"... {len(lines) - _MAX_LINES} more lines"] if len(lines) > _MAX_LINES else []
    has_marker = any(REDACTED in line for line in lines[2:] if line.startswith(("-", "+")))
    return "\n".join(shown[:_MAX_LINES] + more + [_ABOUT_SECRETS] * has_marker)


def _excerpt(line: str, column: int) -> str:
    """A long line, cut so that ``column`` stays in view."""
    if len(line) > _WIDTH and column > _WIDTH // 2:
        line = f"{line[0]}...{line[column - _WIDTH // 2 :]}"
    return line if len(line) <= _WIDTH + 3 else f"{line[:_WIDTH]}..."


def describe_call(kind: str, name: str, request: Any) -> str:
    arguments = (
        "" if kind == "model" or request is None else json.dumps(request, ensure_ascii=False)
    )
    return f"{kind} {name} {shorten(arguments, 300)}".strip()
