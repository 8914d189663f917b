"""Makes whatever a history returns into a request that is valid and fits the window."""

from __future__ import annotations

import dataclasses
import math
import zlib
from collections.abc import Mapping
from typing import Any

from qitos.core._tokens import TokenCounter
from qitos.core.data import dumps
from qitos.core.effects import emit
from qitos.core.errors import ContextOverflowError
from qitos.core.history import History, HistoryMessage, HistoryPolicy
from qitos.core.message import Message
from qitos.core.model import ModelProfile
from qitos.engine._prompt.rounds import Transcript, pair_calls
from qitos.engine._prompt.shrinking import (
    replaced_messages,
    report_compaction,
    report_cut,
    shorten_oversized,
    shrink_to_fit,
    total_tokens,
    without_old_images,
)

_MAX_OVERFLOWS = 8
_AFTER_OVERFLOW = 0.6  # the share of a refused history to try next
_SMALLEST_ROOM = 128
_DEFAULT_RESERVE = 1024
_MAX_SCALE = 6.0
_SCALE_MARGIN = 1.05
_TEMPLATE_TOKENS = 250


class ContextWindow:
    """One run's view of the model's window.

    ``learned`` is kept in the run's snapshots, and is all that one request leaves to the next:
    the ``task``, the places of the last ``cut`` for room and the last ``slide`` by count, the
    messages already ``shortened``, the server's ``scale`` (its tokens for each of ours), and a
    ``window`` or ``room`` found by overflowing.
    """

    def __init__(self, policy: HistoryPolicy, profile: ModelProfile, counter: TokenCounter) -> None:
        self.learned: dict[str, Any] = {}
        self._policy, self._profile, self._counter = policy, profile, counter
        self._fixed_tokens = self._history_tokens = 0  # of the request just built
        # Caches, so that a history that only grows costs no more than its new messages.
        self._transcript = Transcript(counter)
        self._wires: list[Message] = []
        self._options: tuple[Mapping[str, Any] | None, int] = (None, 0)

    def build(
        self,
        preamble: list[Message],
        options: Mapping[str, Any],
        history: History,
        state: Any,
        observation: Any,
    ) -> list[Message]:
        """The request's messages: ``preamble`` (system prompt and examples), then the history."""
        self._fixed_tokens = self._counter.count_messages(preamble) + self._option_tokens(options)
        room, step_id = self._room(), observation["step_id"]
        query = {"max_tokens": room, "token_scale": self._scale}
        transcript = self._read(list(history.retrieve(query, state, observation)), step_id)
        cut = self._cut_by_count(transcript, step_id)
        if room is not None and transcript.tokens(cut) > room:
            kept = self._fit(transcript, max(cut, self._place("cut", transcript)), room)
        else:
            self.learned.pop("cut", None)
            if not cut and not self._has_too_many_images(transcript):
                self._history_tokens = transcript.tokens()
                return preamble + self._wires
            kept = self._limit_images(transcript.kept(cut))
        self._history_tokens = total_tokens(kept, self._counter)
        return preamble + [message.wire for message in kept]

    def note_usage(self, usage: Mapping[str, Any]) -> None:
        """Learn from what the server counted in the request just built."""
        if not usage.get("estimated"):
            self._rescale(usage.get("prompt_tokens"))

    def shrink(self, error: ContextOverflowError, attempt: int) -> bool:
        """Learn from an overflow. False if a smaller request cannot be made."""
        if attempt >= _MAX_OVERFLOWS or self._history_tokens <= _SMALLEST_ROOM:
            return False
        if error.context_window:
            self.learned["window"] = error.context_window
        self._rescale(error.prompt_tokens)
        room = self._room()
        if room is None or room >= self._history_tokens:  # the error explained nothing
            self.learned["room"] = int(self._history_tokens * _AFTER_OVERFLOW)
        sizes = {"tokens": self._history_tokens, "budget": self._room()}
        emit("compaction_warning", reason="overflow", error=str(error), **sizes)
        return True

    @property
    def _scale(self) -> float:
        return float(self.learned.get("scale", 1.0))

    def _rescale(self, reported: int | None) -> None:
        """Never below 1, since some servers leave cached or truncated tokens out of their count."""
        if not reported:
            return
        counted = max(self._fixed_tokens + self._history_tokens, 1)
        is_small = 4 * counted < (self._room() or math.inf)
        if is_small and 0 < reported - counted <= _TEMPLATE_TOKENS:
            return  # what a chat template adds to any request would pass for a large ratio
        ratio = reported / counted
        wanted = min(math.ceil(ratio * _SCALE_MARGIN * 20) / 20, _MAX_SCALE) if ratio > 1 else 1.0
        if ratio > self._scale or wanted < 0.85 * self._scale:  # small changes would move the cut
            self.learned["scale"] = wanted

    def _option_tokens(self, options: Mapping[str, Any]) -> int:
        if options is not self._options[0]:
            self._options = (options, self._counter.count(dumps(options)) if options else 0)
        return self._options[1]

    def _room(self) -> int | None:
        """What the history may take, in our own tokens."""
        budget = self._policy.max_tokens
        window = self.learned.get("window") or self._profile.context_window
        limits = (
            budget and int(budget / self._scale),
            window and self._room_in(window),
            self.learned.get("room"),
        )
        return min((limit for limit in limits if limit is not None), default=None)

    def _room_in(self, window: int) -> int:
        free = window - math.ceil(self._fixed_tokens * self._scale)
        if free <= 0:
            return _SMALLEST_ROOM  # the stated window may be wrong, so the server has the last word
        reserve = self._profile.max_output_tokens or min(_DEFAULT_RESERVE, window // 8)
        if free - reserve < free // 4:  # an output limit as large as the window cannot be kept free
            reserve = free // 3
        return max(int((free - reserve) / self._scale), 1)

    def _read(self, messages: list[HistoryMessage], step_id: int) -> Transcript:
        """The messages with the task among them, the wanted roles only, and every call answered."""
        self._note_task(messages, step_id)
        if (roles := self._policy.roles) is not None:
            messages = [m for m in messages if m.role in roles or m.metadata.get("pinned")]
        transcript = self._update_cache(messages)
        # The steps of earlier turns are numbered below zero.
        has_task = transcript.tasks and transcript.messages[transcript.tasks[-1]].step_id >= 0
        if has_task or "task" not in self.learned:
            return transcript
        return self._update_cache(_with_task(transcript.messages, self.learned["task"]))

    def _note_task(self, messages: list[HistoryMessage], step_id: int) -> None:
        """A task is the last message once. After that, a history may forget it or its mark."""
        if messages and (last := messages[-1]).role == "user":
            is_first = step_id == 0 or "task" not in self.learned
            if is_first or last.metadata.get("pinned"):
                self.learned["task"] = dataclasses.replace(last, metadata={"pinned": True})

    def _update_cache(self, messages: list[HistoryMessage]) -> Transcript:
        known = self._transcript.messages
        if messages[: len(known)] != known:
            self._transcript, self._wires = Transcript(self._counter), []
        new = pair_calls(messages[len(self._wires) :])
        self._transcript.extend(new)
        self._wires += [message.wire for message in new]
        return self._transcript

    def _cut_by_count(self, transcript: Transcript, step_id: int) -> int:
        most, steps, cut = self._policy.max_messages, self._policy.step_window, 0
        if most is not None:
            cut = transcript.first_cut(lambda at: transcript.length(at) <= most)
        if steps is not None and transcript.messages:
            messages, oldest = transcript.messages, step_id - steps
            cut = max(cut, transcript.first_cut(lambda at: messages[at].step_id >= oldest))
        if cut:
            since = max(self._place("slide", transcript), self._place("cut", transcript))
            report_cut("window", transcript, cut, min(since, cut))
            self._mark("slide", transcript, cut)
        return cut

    def _mark(self, name: str, transcript: Transcript, cut: int) -> None:
        self.learned[name] = [cut, _digest(transcript.messages[cut])]

    def _place(self, name: str, transcript: Transcript) -> int:
        """Where a mark is now. A history that has since forgotten has moved that place up."""
        if name not in self.learned:
            return 0
        index, digest = self.learned[name]
        earlier = (cut for cut in reversed(transcript.cuts) if cut <= index)
        return next((cut for cut in earlier if _digest(transcript.messages[cut]) == digest), 0)

    def _has_too_many_images(self, transcript: Transcript) -> bool:
        return self._policy.max_images is not None and transcript.images > self._policy.max_images

    def _limit_images(self, messages: list[HistoryMessage]) -> list[HistoryMessage]:
        if not self._has_too_many_images(self._transcript):
            return messages
        return without_old_images(messages, self._policy.max_images or 0)

    def _fit(self, transcript: Transcript, cut: int, room: int) -> list[HistoryMessage]:
        counter = self._counter
        whole = self._limit_images(transcript.kept(cut))
        if total_tokens(whole, counter) <= room:
            return whole
        sized = Transcript(counter, shorten_oversized(whole, room, counter))
        if sized.tokens() > room and (further := self._trim(sized, room)):
            cut = max(cut, len(transcript.messages) - (len(sized.messages) - further))
            self._mark("cut", transcript, cut)
            whole = self._limit_images(transcript.kept(cut))
        kept = shrink_to_fit(shorten_oversized(whole, room, counter), room, counter)
        self._report_shortened(whole, kept)
        return kept

    def _trim(self, transcript: Transcript, room: int) -> int:
        """Free half the room at once, so that many requests in a row begin alike."""

        def is_enough(cut: int) -> bool:
            return transcript.tokens(cut) + transcript.tail_tokens(cut) <= room

        cut = transcript.first_cut(is_enough)
        return cut if report_cut("trim", transcript, cut, budget=room) else 0

    def _report_shortened(self, whole: list[HistoryMessage], kept: list[HistoryMessage]) -> None:
        shortened, known = replaced_messages(whole, kept), self.learned.get("shortened", ())
        self.learned["shortened"] = [_digest(message) for message in shortened]
        if new := [message for message in shortened if _digest(message) not in known]:
            before, after = total_tokens(whole, self._counter), total_tokens(kept, self._counter)
            emit("compaction_start", stage="shorten", tokens_before=before)
            report_compaction("shorten", new, before, after)


def _with_task(messages: list[HistoryMessage], task: HistoryMessage) -> list[HistoryMessage]:
    for index, message in enumerate(messages):
        if message.step_id >= 0 and message.wire == task.wire:  # only its mark was lost
            return [*messages[:index], task, *messages[index + 1 :]]
    places = (i for i, m in enumerate(messages) if m.step_id >= 0 and m.role != "system")
    index = next(places, len(messages))
    return [*messages[:index], task, *messages[index:]]


def _digest(message: HistoryMessage) -> int:
    return zlib.crc32(message.wire.encoded)
