"""A run as it happens: thoughts, calls, diffs, results and tokens."""

from __future__ import annotations

import difflib
import json
import threading
from collections.abc import Iterator
from typing import Any

from rich.console import Console
from rich.text import Text

from qitos.sdk import (
    ConfigError,
    EngineHook,
    as_text,
    did_you_mean,
    is_error,
    printable,
    split_images,
    to_data,
)

_ROLES = ("accent", "call", "quiet", "good", "bad", "note")
THEMES = {
    "research": ("bold cyan", "bold", "dim", "green", "red", "yellow"),
    "warm": ("bold dark_orange", "bold", "dim", "green", "red", "yellow"),
    "minimal": ("bold", "bold", "dim", "", "bold", ""),
}
_EDITS = (("old_str", "new_str"), ("old_string", "new_string"))
_LINE_WIDTH = 200

Line = tuple[str, str]  # text, and its role in the theme


class _View(threading.local):
    """Runs on other threads share the hook, but not this."""

    is_streaming: bool = False
    has_streamed: bool = False


class ClaudeStyleHook(EngineHook):
    """Shows a run in the terminal. Piped, it prints the same text with no colour and no stream.

    Args:
        theme: research, warm or minimal.
        max_lines: How much of each result is shown.
        stderr: Print to standard error.
        show_answer: Print the answer at the end.
    """

    def __init__(
        self,
        theme: str = "research",
        max_lines: int = 8,
        stderr: bool = False,
        show_answer: bool = True,
    ) -> None:
        if theme not in THEMES:
            hint = did_you_mean(theme, THEMES) or f" The themes are: {', '.join(THEMES)}."
            raise ConfigError(f'there is no theme named "{theme}".{hint}')
        self._styles = dict(zip(_ROLES, THEMES[theme], strict=True))
        self._max_lines, self._show_answer = max_lines, show_answer
        self._console = Console(stderr=stderr, highlight=False, soft_wrap=True)
        self._view = _View()
        if self._console.is_terminal:  # merely having this method turns streaming on
            self.on_model_delta = self._stream  # type: ignore[method-assign]

    def on_run_start(self, task: str, state: Any, engine: Any) -> None:
        self._print((f"> {task}", "accent"))

    def on_before_step(self, ctx: Any, engine: Any) -> None:
        self._view.has_streamed = False
        self._print((f"\nStep {ctx.step_id}", "accent"))

    def on_event(self, event: dict[str, Any], engine: Any) -> None:
        self._print(*self._lines(event))

    def on_run_end(self, result: Any, engine: Any) -> None:
        estimated = "about " if result.usage.get("estimated") else ""
        facts = [
            f"{result.step_count} step{'' if result.step_count == 1 else 's'}",
            f"{estimated}{result.total_tokens:,} tokens",
        ]
        facts += [] if result.cost is None else [f"cost {result.cost:.4f}"]
        facts.append(f"{result.runtime_seconds:.1f} s")
        role = "good" if result.task_result.success else "bad"
        self._print((f"\nStopped: {result.stop_reason} ({', '.join(facts)})", role))
        if result.run_dir:
            self._print((f"Trace: {result.run_dir}", "quiet"))
        if self._show_answer and result.final_result is not None:
            self._print((f"\n{as_text(to_data(result.final_result))}", "call"))

    def _stream(self, text: str, channel: str, engine: Any) -> None:
        self._view.is_streaming = self._view.has_streamed = True
        self._console.print(Text(printable(text), self._styles["quiet"]), end="")

    def _lines(self, event: dict[str, Any]) -> Iterator[Line]:
        kind, data = event["type"], event.get("data", {})
        if kind == "intent" and event["kind"] in ("tool", "agent"):
            yield from self._call_lines(event)
        elif kind == "result" and event["path"].rpartition("/")[2].startswith("tool."):
            yield from self._result_lines(event.get("value"))
        elif kind == "decision":
            if data["rationale"] and not self._view.has_streamed:
                yield from self._excerpt(data["rationale"], "quiet", "  ")
            if data["mode"] == "final":
                yield "  Answers.", "call"
            if problem := data["meta"].get("parser_error"):
                yield f"  Unreadable reply: {problem}", "note"
        elif kind == "critic" and data["action"] != "continue":
            yield f"  {data['critic_name']}: {data['action']}. {data['reason']}", "note"
        elif kind == "compaction" and data.get("stage") != "window":  # which slides at every step
            tokens = f"{data.get('tokens_before')} -> {data.get('tokens_after')} tokens"
            yield f"  History compacted ({data.get('stage')}): {tokens}", "note"
        elif kind == "user_turn":
            yield from self._excerpt(f"Agent: {data['agent']}", "call", "  ")
            yield from self._excerpt(f"User: {data['user']}", "accent", "  ")
        elif kind == "recover":
            yield f"  Trying again after {data['error']}", "note"
        elif kind == "handoff":
            yield f"  Handing off to {data.get('to_agent')}", "note"
        elif kind == "step_end" and (tokens := event["meter"]["usage"].get("total_tokens")):
            yield f"  {tokens:,} tokens so far", "quiet"

    def _call_lines(self, intent: dict[str, Any]) -> Iterator[Line]:
        args = dict(intent["request"] or {})
        edit = next(
            ([args.pop(key) for key in pair] for pair in _EDITS if set(pair) <= args.keys()), None
        )
        shown = ", ".join(
            f"{k}={_cut(json.dumps(v, ensure_ascii=False), 80)}" for k, v in args.items()
        )
        yield f"  * {intent['name']}({shown})", "call"
        if edit:
            old, new = (as_text(text).splitlines() for text in edit)
            changes = list(difflib.unified_diff(old, new, lineterm="", n=2))[3:]
            for line in changes[: 4 * self._max_lines]:
                yield f"    {_cut(line)}", {"+": "good", "-": "bad"}.get(line[:1], "quiet")

    def _result_lines(self, value: Any) -> Iterator[Line]:
        value = split_images(value, [])
        if is_error(value):
            yield from self._excerpt(f"Error: {value['error']}", "bad")
        elif isinstance(value, dict) and "returncode" in value:
            yield f"    exit {value['returncode']}", "bad" if value["returncode"] else "good"
            output = f"{value.get('stdout', '')}{value.get('stderr', '')}"
            yield from self._excerpt(output, "quiet", from_end=True)
        elif isinstance(value, dict) and "snippet" in value:  # the call has shown the diff
            yield "    done", "good"
        elif isinstance(value, dict) and isinstance(value.get("content"), str):
            yield from self._excerpt(value["content"], "quiet")
        else:
            yield from self._excerpt(as_text(value), "quiet")

    def _excerpt(
        self, text: Any, role: str, indent: str = "    ", from_end: bool = False
    ) -> Iterator[Line]:
        lines = as_text(text).strip("\n").splitlines()
        more = (
            [f"... {len(lines) - self._max_lines} more lines"]
            if len(lines) > self._max_lines
            else []
        )
        kept = more + lines[-self._max_lines :] if from_end else lines[: self._max_lines] + more
        return ((f"{indent}{_cut(line)}", role) for line in kept)

    def _print(self, *lines: Line) -> None:
        if lines and self._view.is_streaming:
            self._view.is_streaming = False
            self._console.print()
        for text, role in lines:
            self._console.print(Text(printable(text), self._styles[role]))


def _cut(text: str, width: int = _LINE_WIDTH) -> str:
    return text if len(text) <= width else f"{text[: width - 3]}..."
