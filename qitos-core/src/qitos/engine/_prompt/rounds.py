"""Where a conversation may be cut, so that what is left is still a request that servers take."""

from __future__ import annotations

import dataclasses
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Sequence

from qitos.core._tokens import TokenCounter, count_images
from qitos.core.history import HistoryMessage


class Transcript:
    """Messages in rounds. A round is a reply with the results that follow it, or a task.

    A *cut* is the index at which a round starts. It keeps all from there on, behind a *head* of
    earlier messages: system messages, the task then in hand and the latest summary.
    """

    def __init__(self, counter: TokenCounter, messages: Sequence[HistoryMessage] = ()) -> None:
        self.messages: list[HistoryMessage] = []
        self.cuts = [0]
        self.tasks: list[int] = []
        self.images = 0
        self._counter = counter
        self._systems: list[int] = []
        self._summaries: list[int] = []
        self._first_user: list[int] = []
        self._has_reply = False
        self._totals = [0]
        self.extend(messages)

    def extend(self, messages: Sequence[HistoryMessage]) -> None:
        for index, message in enumerate(messages, len(self.messages)):
            if index and _starts_round(message, self.messages[-1]):
                self.cuts.append(index)
            if message.role == "system":
                self._systems.append(index)
            elif message.metadata.get("pinned"):
                self.tasks.append(index)
            elif message.metadata.get("summary"):
                self._summaries.append(index)
            elif message.role == "user" and not self._first_user:
                self._first_user.append(index)
            self._has_reply |= message.role == "assistant"
            self.images += count_images(message.content)
            self._totals.append(self._totals[-1] + self._counter.count_message(message.wire))
            self.messages.append(message)

    def head(self, cut: int) -> list[int]:
        tasks = self.tasks or (self._first_user if self._has_reply else [])
        task = _last_before(tasks, cut + 1)
        head = self._systems[: bisect_left(self._systems, cut)] + _last_before(self._summaries, cut)
        return sorted(head if task == [cut] else head + task)

    def kept(self, cut: int) -> list[HistoryMessage]:
        return [self.messages[index] for index in self.head(cut)] + self.messages[cut:]

    def dropped(self, cut: int, since: int = 0) -> list[HistoryMessage]:
        """What the cut ``since`` keeps, and the later ``cut`` does not."""
        head = set(self.head(cut))
        return [self.messages[i] for i in (*self.head(since), *range(since, cut)) if i not in head]

    def length(self, cut: int) -> int:
        return len(self.head(cut)) + len(self.messages) - cut

    def tokens(self, cut: int = 0) -> int:
        head = sum(self._totals[index + 1] - self._totals[index] for index in self.head(cut))
        return head + self.tail_tokens(cut)

    def tail_tokens(self, cut: int) -> int:
        return self._totals[-1] - self._totals[cut]

    def round_at(self, index: int) -> int:
        """The cut that keeps the message at ``index``, and as little before it as can be."""
        return self.cuts[bisect_right(self.cuts, max(index, 0)) - 1]

    def first_cut(self, is_enough: Callable[[int], bool]) -> int:
        """The first cut that is enough, given that later ones are too; else the latest round's."""
        return self.cuts[min(bisect_left(self.cuts, True, key=is_enough), len(self.cuts) - 1)]


def _starts_round(message: HistoryMessage, previous: HistoryMessage) -> bool:
    if message.role == "tool":
        return False
    # A user turn after a reply carries the results of calls that were written as text.
    follows_reply = previous.role in ("assistant", "tool")
    return message.role == "assistant" or not follows_reply or bool(message.metadata.get("pinned"))


def _last_before(indexes: list[int], end: int) -> list[int]:
    count = bisect_left(indexes, end)
    return indexes[max(count - 1, 0) : count]


def pair_calls(messages: Sequence[HistoryMessage]) -> list[HistoryMessage]:
    """Put each call's result right behind it. A call or a result with no partner is left out."""
    results: dict[int, list[HistoryMessage]] = {}
    unanswered: dict[int, list[str | None]] = {}
    caller = -1
    for index, message in enumerate(messages):
        if message.tool_calls:
            caller = index
            results[index], unanswered[index] = [], [call.get("id") for call in message.tool_calls]
        elif message.role == "tool" and message.tool_call_id in unanswered.get(caller, ()):
            unanswered[caller].remove(message.tool_call_id)
            results[caller].append(message)
    paired: list[HistoryMessage] = []
    for index, message in enumerate(messages):
        if unanswered.get(index):
            message = _without_calls(message, unanswered[index])
            if not (message.content or message.tool_calls):
                continue
        if message.role != "tool":
            paired += [message, *results.get(index, ())]
    return paired


def _without_calls(message: HistoryMessage, ids: list[str | None]) -> HistoryMessage:
    calls = list(message.tool_calls)
    for call_id in ids:
        calls.remove(next(call for call in reversed(calls) if call.get("id") == call_id))
    return dataclasses.replace(message, tool_calls=calls)
