"""A sliding window of messages."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from qitos.sdk import History, HistoryMessage, Transcript, check_counts, report_cut, token_counter


class WindowHistory(History):
    """Keeps the task and the latest whole rounds.

    Args:
        window_size: The most messages to keep, counting the task. The latest round always stays.
    """

    def __init__(self, window_size: int = 24) -> None:
        check_counts(1, window_size=window_size)
        self.window_size = window_size

    def retrieve(
        self, query: Mapping[str, Any] | None = None, state: Any = None, observation: Any = None
    ) -> list[HistoryMessage]:
        if len(self.messages) <= self.window_size:
            return list(self.messages)
        transcript, cut = self._window()
        return transcript.kept(cut)

    def evict(self) -> int:
        if (before := len(self.messages)) > self.window_size:
            transcript, cut = self._window()
            report_cut("window", transcript, cut)
            self.messages = transcript.kept(cut)
        return before - len(self.messages)

    def _window(self) -> tuple[Transcript, int]:
        transcript = Transcript(token_counter(), self.messages)
        cut = transcript.first_cut(lambda at: transcript.length(at) <= self.window_size)
        return transcript, cut
