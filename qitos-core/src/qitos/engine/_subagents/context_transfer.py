"""What one agent is told of another's conversation."""

from __future__ import annotations

import dataclasses
import enum
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any

from qitos.core.data import as_text, shorten, to_data
from qitos.core.history import HistoryMessage
from qitos.core.message import split_images
from qitos.engine._parts import RunContext
from qitos.engine._prompt.conversation import MAX_RESULT_CHARS_IN_PROMPT
from qitos.engine._prompt.dialect import choose_dialect
from qitos.engine._prompt.rounds import pair_calls
from qitos.engine._prompt.shrinking import message_text, one_line
from qitos.engine._run.run import Run
from qitos.engine.states import StepRecord

_SUMMARY_LINES = 8
_SUMMARY_LINE_CHARS = 300


class ContextStrategy(enum.StrEnum):
    """How much of a conversation another agent is given.

    ``FULL`` passes the conversation, ``SUMMARY`` a digest of it, and ``ISOLATED`` nothing.
    """

    FULL = "full"
    SUMMARY = "summary"
    ISOLATED = "isolated"


@dataclass(frozen=True)
class TransferredContext:
    """``messages`` begin the other agent's history, and ``notes`` follow its task."""

    messages: list[HistoryMessage] = field(default_factory=list)
    notes: str = ""

    @property
    def message_count(self) -> int:
        return len(self.messages) + bool(self.notes)

    def added_to(self, task: str) -> str:
        return f"{task}\n\n{self.notes}" if self.notes else task


def transfer_context(
    run: Run, strategy: ContextStrategy, receiver: Any, task: str
) -> TransferredContext:
    """What ``receiver``, about to be given ``task``, learns of ``run``. No model is called."""
    if strategy is ContextStrategy.ISOLATED:
        return TransferredContext()
    history = conversation_of(run)
    records = [*run.records, *filter(None, [run.position.record])]
    if strategy is ContextStrategy.FULL:
        lines = list(describe_steps(_not_in(history, records), MAX_RESULT_CHARS_IN_PROMPT))
        messages = _portable(history, _takes_native_calls(receiver))
    else:
        earlier = [f"{m.role}: {message_text(m)}" for m in history if m.step_id < 0]
        lines = [*earlier, *describe_steps(records, _SUMMARY_LINE_CHARS)][-_SUMMARY_LINES:]
        lines, messages = [one_line(line, 2 * _SUMMARY_LINE_CHARS) for line in lines], []
    if not messages and run.task.objective not in task:
        lines.insert(0, f"Its task: {shorten(run.task.objective, 10 * _SUMMARY_LINE_CHARS)}")
    heading = "For context, from the agent that called on you:"
    return TransferredContext(messages, "\n".join([heading, *lines]) if lines else "")


def conversation_of(run: RunContext) -> list[HistoryMessage]:
    """The run's history. Reading the plain list keeps a summarising one from calling a model."""
    assert isinstance(run, Run)
    kept = getattr(run.history, "messages", None)
    return list(kept or run.history.retrieve(None, run.position.state, run.observation))


def describe_steps(records: Iterable[StepRecord], chars: int) -> Iterator[str]:
    """A line for each thought, and one for each finished call."""
    for record in records:
        if record.decision and record.decision.rationale:
            yield f"Thought: {as_short_text(record.decision.rationale, chars)}"
        for action, result in zip(record.actions, record.action_results, strict=False):
            if not is_handoff_request(result):
                yield describe_result(action.name, action.args, result, chars)


def is_handoff_request(result: Any) -> bool:
    return isinstance(result, dict) and "handoff_target" in result


def describe_result(name: str, args: Any, result: Any, chars: int) -> str:
    """One call and its result, as a line of text."""
    return f"{name}({as_short_text(args, chars)}) -> {as_short_text(result, chars)}"


def as_short_text(value: Any, chars: int) -> str:
    """Any value as text of about ``chars`` characters at most, without its images."""
    return shorten(as_text(split_images(to_data(value), [])), chars)


def _not_in(history: list[HistoryMessage], records: list[StepRecord]) -> list[StepRecord]:
    """The steps whose results the history lacks: calls written as text, or made in code."""
    latest = max((m.step_id for m in history), default=0)
    answered = {m.step_id for m in history if m.role == "tool"}
    return [
        r for r in records if r.action_results and r.step_id >= latest and r.step_id not in answered
    ]


def _takes_native_calls(agent: Any) -> bool:
    model = agent._model
    return bool(model) and choose_dialect(None, None, agent, model.profile).tools_in_request


def _portable(history: list[HistoryMessage], keep_calls: bool) -> list[HistoryMessage]:
    """Another model cannot check this one's reasoning, and may have no ``tool`` role."""
    messages = []
    for message in pair_calls(history):
        if not keep_calls and message.role == "tool":
            message = HistoryMessage("user", content=f"Result: {message_text(message)}")
        elif not keep_calls and message.tool_calls:
            message = HistoryMessage("assistant", content=message_text(message))
        # As those of an earlier turn are, they are numbered below zero.
        messages.append(dataclasses.replace(message, step_id=-1, extra={}))
    return messages
