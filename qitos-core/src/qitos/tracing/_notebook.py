"""What a notebook shows: HTML tables, in which every cell stays text."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from html import escape
from typing import Any

from qitos.core.data import as_text, printable, shorten

_MAX_STEPS = 50
_MAX_CELL = 300
# The classes keep MathJax from reading "$5 or $6" as a formula.
_PLAIN = 'class="tex2jax_ignore mathjax_ignore"'


def html_table(
    header: Sequence[str], rows: Iterable[Sequence[str]], notes: Iterable[str] = ()
) -> str:
    """A table of plain text for ``_repr_html_``, with a paragraph below it for each note."""

    def line(tag: str, cells: Iterable[str]) -> str:
        style = 'style="text-align: left; white-space: pre-wrap"'
        return "".join(f"<{tag} {style}>{escape(printable(cell))}</{tag}>" for cell in cells)

    body = "".join(f"<tr>{line('td', row)}</tr>" for row in rows)
    table = f"<table><thead><tr>{line('th', header)}</tr></thead><tbody>{body}</tbody></table>"
    return f"<div {_PLAIN}>{table}{line('p', notes)}</div>"


def run_html(run_id: str, summary: Mapping[str, Any] | None, steps: Sequence[Any]) -> str:
    """``summary`` is as in a manifest, and ``steps`` are as the lines of ``steps.jsonl``."""
    facts = {"Run": run_id} | (_outcome(summary) if summary else {"Stop reason": "not ended"})
    rows = [_step_cells(step) for step in steps[-_MAX_STEPS:]]
    notes = [f"These are the last {len(rows)} of {len(steps)} steps."] if steps[_MAX_STEPS:] else []
    outcome = html_table([*facts], [[*facts.values()]])
    return outcome + html_table(["Step", "Thought", "Decision", "Results"], rows, notes)


def _outcome(summary: Mapping[str, Any]) -> dict[str, str]:
    return {
        "Stop reason": _cell(summary["stop_reason"]),
        "Result": _cell(summary["final_result"]),
        **({"Error": _cell(summary["error"])} if summary["error"] else {}),
        "Steps": str(summary["steps"]),
        "Tokens": f"{summary['total_tokens']:,}",
        "Cost": "n/a" if summary["cost"] is None else f"{summary['cost']:.4f}",
        "Seconds": f"{summary['runtime_seconds']:.1f}",
    }


def _step_cells(step: Mapping[str, Any]) -> list[str]:
    decision = step["decision"] or {}
    calls = [f"{call['name']} {_cell(call['args'])}" for call in decision.get("actions", ())]
    choice = ": ".join(filter(None, (_cell(decision.get(k)) for k in ("mode", "final_answer"))))
    results = "\n".join(map(_cell, step["action_results"]))
    return [
        str(step["step_id"]),
        _cell(decision.get("rationale")),
        "\n".join(calls) or choice,
        results,
    ]


def _cell(value: Any) -> str:
    return "" if value is None else shorten(as_text(value), _MAX_CELL)
