"""Messages in the rounds by which compaction counts."""

from __future__ import annotations

from collections.abc import Iterable

from qitos.sdk import HistoryMessage


class MessageGrouper:
    """Groups messages by step, or, if all have the same step, from each reply to the next."""

    def group(self, messages: Iterable[HistoryMessage]) -> list[list[HistoryMessage]]:
        """The groups, in order. A tool's result always joins the group before it."""
        messages = list(messages)
        by_step = len({message.step_id for message in messages}) > 1
        groups: list[list[HistoryMessage]] = []
        for message in messages:
            if not groups:
                is_new = True
            elif by_step:
                is_new = message.role != "tool" and message.step_id != groups[-1][0].step_id
            else:
                is_new = message.role == "assistant"
            if is_new:
                groups.append([])
            groups[-1].append(message)
        return groups
