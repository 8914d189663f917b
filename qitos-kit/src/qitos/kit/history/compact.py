"""Histories that summarise what no longer fits."""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from qitos.kit.history.grouper import MessageGrouper
from qitos.kit.history.summary import HEADING, write_summary
from qitos.sdk import (
    ConfigError,
    History,
    HistoryMessage,
    Transcript,
    check_counts,
    create,
    emit,
    message_text,
    preview_message,
    replaced_messages,
    report_compaction,
    report_cut,
    shorten_oversized,
    shrink_message,
    shrink_to_fit,
    token_counter,
    total_tokens,
)

_BUDGET_IF_UNKNOWN = 16_000
# Shares of what the task leaves of the budget. The rest lets many requests in a row begin alike.
_RECENT_SHARE = 0.4
_SUMMARY_SHARE = 0.2
_FREED_BY_MICRO = 0.3
_CHARS_PER_TOKEN = 3

Messages = list[HistoryMessage]


@dataclass(frozen=True)
class CompactConfig:
    """How a ``CompactHistory`` compacts.

    Args:
        max_tokens: The history's budget. The room in the model's window applies too.
        keep_last_rounds: Recent rounds to leave as they are, as far as 40% of the budget allows.
        keep_last_messages: The same in messages. Whichever keeps more holds.
        warning_ratio: The share of the budget at which to emit a warning.
        auto_compact: If false, only warn; compaction is left to calls of ``compact``.
        compact_long_messages_over_chars: Old messages longer than this are cut to a preview.
        microcompact_preview_chars: The length of such a preview.
        summary_max_chars: The longest summary. It never takes over a fifth of the budget.
        hard_window: The most messages to keep, whatever their tokens. Older rounds are dropped
            without a summary. The task, the summary and the latest round always stay.
    """

    max_tokens: int | None = None
    keep_last_rounds: int = 2
    keep_last_messages: int = 8
    warning_ratio: float = 0.8
    auto_compact: bool = True
    compact_long_messages_over_chars: int | None = 900
    microcompact_preview_chars: int = 220
    summary_max_chars: int = 2000
    hard_window: int | None = None

    def __post_init__(self) -> None:
        sizes = {k: v for k, v in vars(self).items() if k.endswith(("_tokens", "_chars"))}
        check_counts(1, **sizes, hard_window=self.hard_window)
        check_counts(0, **{k: v for k, v in vars(self).items() if k.startswith("keep_")})
        if not 0 < self.warning_ratio <= 1:
            raise ConfigError(f"warning_ratio is above 0 and at most 1, not {self.warning_ratio}.")


class CompactHistory(History):
    """Warns, then cuts large old messages to previews, then keeps a rolling summary.

    Between compactions it only grows, so a server's prompt cache stays valid. Each keyword that
    is given replaces that field of ``config``.

    Args:
        llm: Writes the summaries. Without it, or when it fails, they are extractive.
        config: All the settings.
    """

    def __init__(
        self,
        llm: Any = None,
        config: CompactConfig | None = None,
        *,
        max_tokens: int | None = None,
        keep_last_rounds: int | None = None,
        keep_last_messages: int | None = None,
        warning_ratio: float | None = None,
        auto_compact: bool | None = None,
        hard_window: int | None = None,
    ) -> None:
        settings: dict[str, Any] = {
            "max_tokens": max_tokens,
            "keep_last_rounds": keep_last_rounds,
            "keep_last_messages": keep_last_messages,
            "warning_ratio": warning_ratio,
            "auto_compact": auto_compact,
            "hard_window": hard_window,
        }
        given = {name: value for name, value in settings.items() if value is not None}
        self.llm = create("model", llm)
        self.config = dataclasses.replace(config or CompactConfig(), **given)
        self.grouper = MessageGrouper()
        self._has_warned = False

    def retrieve(
        self, query: Mapping[str, Any] | None = None, state: Any = None, observation: Any = None
    ) -> list[HistoryMessage]:
        self._keep_to_window()
        budget, tokens = self._budget(query or {}), self._tokens()
        if tokens >= self.config.warning_ratio * budget and not self._has_warned:
            self._has_warned = True
            emit("compaction_warning", reason="threshold", tokens=tokens, budget=budget)
        if tokens <= budget or not self.config.auto_compact:
            return list(self.messages)
        self.compact(budget)
        # For this request alone, so that one large round does not cost the task its text for good.
        return list(
            self._report("shorten", shrink_to_fit(self.messages, budget, token_counter()), budget)
        )

    def compact(self, max_tokens: int | None = None) -> None:
        """Go through the stages now, until the history is well within ``max_tokens``."""
        budget, counter = max_tokens or self._budget({}), token_counter()
        originals = self.messages
        self.messages = self._report(
            "shorten", shorten_oversized(originals, budget, counter), budget
        )
        if self.messages is originals or self._tokens() > budget:
            spare = self._spare(budget)
            cut = self._start_of_recent(spare)
            self.messages = self._report("micro", self._with_previews(cut), budget)
            if budget - self._tokens() < _FREED_BY_MICRO * spare:
                self._summarise(Transcript(counter, originals), cut, budget)
        self._has_warned = self._tokens() >= self.config.warning_ratio * budget

    def summarize(self, max_items: int = 5) -> str:
        recent = super().summarize(max_items)
        older = self.messages[: max(len(self.messages) - max_items, 0)]
        summaries = [message_text(m) for m in older if m.metadata.get("summary")]
        return "\n".join(filter(None, [*summaries, recent]))

    def reset(self, run_id: str | None = None) -> None:
        super().reset(run_id)
        self._has_warned = False

    def _keep_to_window(self) -> None:
        if (window := self.config.hard_window) and len(self.messages) > window:
            transcript = Transcript(token_counter(), self.messages)
            cut = transcript.first_cut(lambda at: transcript.length(at) <= window)
            report_cut("window", transcript, cut)
            self.messages = transcript.kept(cut)

    def _tokens(self) -> int:
        return total_tokens(self.messages, token_counter())

    def _budget(self, query: Mapping[str, Any]) -> int:
        own = self.config.max_tokens
        limits = (own and max(int(own / query.get("token_scale", 1)), 1), query.get("max_tokens"))
        return min(filter(None, limits), default=_BUDGET_IF_UNKNOWN)

    def _spare(self, budget: int) -> int:
        """What the task leaves of the budget."""
        transcript = Transcript(token_counter(), self.messages)
        head = (self.messages[index] for index in transcript.head(len(self.messages)))
        fixed = [message for message in head if not message.metadata.get("summary")]
        return max(budget - total_tokens(fixed, token_counter()), budget // 4)

    def _start_of_recent(self, spare: int) -> int:
        transcript, config = Transcript(token_counter(), self.messages), self.config
        rounds = self.grouper.group(self.messages)[::-1][: config.keep_last_rounds]
        count = max(sum(map(len, rounds)), config.keep_last_messages)
        affordable = transcript.first_cut(
            lambda cut: transcript.tail_tokens(cut) <= _RECENT_SHARE * spare
        )
        return max(transcript.round_at(len(self.messages) - count), affordable)

    def _with_previews(self, cut: int) -> list[HistoryMessage]:
        longest = self.config.compact_long_messages_over_chars
        head = Transcript(token_counter(), self.messages).head(cut)
        messages = list(self.messages)
        for index, message in enumerate(messages[:cut] if longest else ()):
            if index not in head and len(message_text(message)) > (longest or 0):
                preview = preview_message(message, self.config.microcompact_preview_chars)
                messages[index] = message if preview == message else preview
        return messages

    def _report(self, stage: str, smaller: Messages, budget: int) -> Messages:
        """Emit how ``smaller`` differs from the messages, and return whichever is smaller."""
        if not (lost := replaced_messages(self.messages, smaller)):
            return self.messages
        before, after = self._tokens(), total_tokens(smaller, token_counter())
        emit("compaction_start", stage=stage, tokens_before=before, budget=budget)
        report_compaction(stage, lost, before, after, budget=budget)
        return smaller

    def _summarise(self, originals: Transcript, cut: int, budget: int) -> None:
        """The summary is written from the messages as they were before this compaction."""
        if not (lost := originals.dropped(cut)):
            return
        counter, before = token_counter(), self._tokens()
        limit = int(_SUMMARY_SHARE * self._spare(budget))
        emit("compaction_start", stage="summary", tokens_before=before, budget=budget)
        head = [self.messages[index] for index in originals.head(cut)]
        earlier = [message for message in head if message.metadata.get("summary")]
        chars = max(min(self.config.summary_max_chars, _CHARS_PER_TOKEN * limit), 30)
        text, how = write_summary(self.llm, earlier + lost, chars, budget, counter)
        summary = HistoryMessage(
            "user", lost[-1].step_id, HEADING + text, metadata={"summary": True}
        )
        head = [message for message in head if not message.metadata.get("summary")]
        self.messages = [*head, shrink_message(summary, limit, counter), *self.messages[cut:]]
        after = self._tokens()
        report_compaction("summary", lost, before, after, budget=budget, summary=text, **how)


class TokenBudgetSummaryHistory(CompactHistory):
    """Turns older messages into one summary whenever the budget is passed.

    Args:
        llm: Writes the summaries. Without it, or when it fails, they are extractive.
        max_tokens: The history's budget. The room in the model's window applies too.
        keep_last: Recent messages to leave as they are, as far as 40% of the budget allows.
        hard_window: The most messages to keep, whatever their tokens.
    """

    def __init__(
        self,
        llm: Any = None,
        max_tokens: int | None = None,
        keep_last: int = 8,
        hard_window: int | None = None,
    ) -> None:
        check_counts(0, keep_last=keep_last)
        config = CompactConfig(max_tokens, 0, keep_last, compact_long_messages_over_chars=None)
        super().__init__(llm, config, hard_window=hard_window)
