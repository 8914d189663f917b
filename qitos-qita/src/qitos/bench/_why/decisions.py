"""A step's decision in words, and how it differs from those that saved the run."""

from __future__ import annotations

from collections import Counter
from typing import Any

from qitos.sdk import Trace, as_text, dumps, one_line

Decision = dict[str, Any]

_CHARS = 300


def decision_at(trace: Trace, step: int) -> Decision | None:
    decisions = trace.steps[step].of_type("decision") if step in trace.steps else []
    return decisions[-1] if decisions else None


def in_words(decision: Decision | None) -> str:
    if decision is None:
        return "(no decision)"
    if decision["mode"] == "final":
        return one_line(f"Answer: {as_text(decision['final_answer'])}", _CHARS)
    if not decision["actions"]:
        return (
            "(an unreadable reply)"
            if "parser_error" in decision["meta"]
            else f"({decision['mode']})"
        )
    calls = (
        f"{action['name']}({', '.join(f'{k}={dumps(v)}' for k, v in action['args'].items())})"
        for action in decision["actions"]
    )
    return one_line("; ".join(calls), _CHARS)


def essence(decision: Decision) -> Any:
    """The decision with the words around it, but not the ids of calls, which servers make up."""
    calls = [(action["name"], action["args"]) for action in decision["actions"]]
    return decision["rationale"], decision["final_answer"], calls


def tools_of(decision: Decision) -> list[str]:
    return [action["name"] for action in decision["actions"]]


def kind_of_error(lost: Decision, won: list[Decision]) -> str:
    """What most often sets ``lost`` apart from the decisions of the forks that succeeded."""
    if "parser_error" in lost["meta"]:
        return "unreadable reply"
    return Counter(_difference(lost, other) for other in won).most_common(1)[0][0]


def _difference(lost: Decision, won: Decision) -> str:
    if lost["mode"] == "final":
        return "wrong answer" if won["mode"] == "final" else "answered too early"
    if won["mode"] == "final":
        return "did not answer"
    if not lost["actions"]:
        return "did not act" if won["actions"] else "other reasoning"
    if tools_of(lost) != tools_of(won):
        return "wrong tool"
    is_same = [a["args"] for a in lost["actions"]] == [a["args"] for a in won["actions"]]
    return "same call, other result or reasoning" if is_same else "wrong arguments"
