"""Putting multiple-choice questions to the user."""

from __future__ import annotations

import sys
import threading
from collections.abc import Callable
from dataclasses import dataclass

from qitos.kit.workspace.base import KitToolSet, Result, method_tool, success
from qitos.sdk import ToolError, printable

Ask = Callable[[str, list[str]], str]
"""Given a question and its options, gives the chosen option or the user's own words."""

_terminal = threading.Lock()


@dataclass
class Question:
    question: str
    options: list[str | dict[str, str]]  # some models write a label and a description


class AskToolSet(KitToolSet):
    name = "ask"
    _only_takes_notes = True

    def __init__(self, ask: Ask | None = None) -> None:
        self.ask = ask

    @method_tool(read_only=True)
    def ask_user_choice(self, questions: list[Question]) -> Result:
        """Ask the user to choose between options. Use it only for what you cannot decide."""
        if not questions or not all(q.question.strip() and q.options for q in questions):
            raise ToolError("Give at least one question, each with its text and its options.")
        ask = self.ask or _ask_in_terminal
        answers = [
            {"question": q.question, "answer": ask(q.question, [_label(o) for o in q.options])}
            for q in questions
        ]
        return success(answers=answers)


def _label(option: str | dict[str, str]) -> str:
    return option if isinstance(option, str) else ": ".join(filter(None, option.values()))


def _ask_in_terminal(question: str, options: list[str]) -> str:
    numbered = {str(number): option for number, option in enumerate(options, 1)}
    answer = ""
    if sys.stdin is not None and sys.stdin.isatty():
        lines = [question, *(f"  {number}. {option}" for number, option in numbered.items())]
        with _terminal:
            print(printable("\n".join(lines)), file=sys.stderr)
            print("A number, or your own answer: ", end="", file=sys.stderr, flush=True)
            answer = sys.stdin.readline().strip()
    if not answer:
        raise ToolError("Nobody is there to answer. Choose yourself, and say what you assumed.")
    return numbered.get(answer, answer)
