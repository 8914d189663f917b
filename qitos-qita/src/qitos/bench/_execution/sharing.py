"""Gives the arms of one task and epoch the same reply to the same request.

Think of a table of replies, drawn in advance, with a *slot* for the n-th time that a trial makes a
request. The first trial to reach a slot fills it. A trial's choice of slot depends only on its own
past, and never on what other trials found there, which is why sharing biases no arm.
"""

from __future__ import annotations

import functools
import hashlib
import itertools
import json
import logging
import os
import re
import threading
import time
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from qitos.bench._contracts import Job
from qitos.bench._execution.reply_log import Entry, append_entry, read_entries
from qitos.sdk import (
    ContextOverflowError,
    ModelCall,
    ModelError,
    ModelFormatError,
    ModelResponse,
    cancellation_check,
    current_run,
    emit,
    sleep,
    to_data,
)

Slot = tuple[str, int]
"""The digest of a request, and how often the trial has made it before."""

_REFUSALS = (ModelFormatError, ContextOverflowError)  # the agent's doing, and no outage

log = logging.getLogger("qitos")


class Sharing:
    """The relay of one attempt at a trial. It takes from ``job.replies``, and logs every call."""

    def __init__(self, job: Job) -> None:
        self._job, self._lock = job, threading.Lock()
        own = read_entries(job.run_dir, repair=True)
        known = [*(job.replies or ()), *own]
        self._filled = {_slot_of(entry): entry for entry in sorted(known, key=_is_answered)}
        self._earlier = {_slot_of(entry): entry["place"] for entry in own if _is_answered(entry)}
        self._taken = set(self._earlier)
        self._paths = _Paths(job.workspace, (entry["workspace"] for entry in known))

    def __call__(self, call: ModelCall) -> ModelResponse:
        if (settings := call.model.reply_settings()) is None:
            _warn_of_unknown_settings(call.model.profile.name)
            return call.send()  # type: ignore[no-any-return]
        place = _place_of(call)
        slot = self._take_slot(self._digest(call, settings), place)
        try:
            entry = self._filled.get(slot, {})
            if call.is_timed:  # or a shared reply would give this arm more time than it has alone
                sleep(entry.get("seconds", 0))
            if _is_answered(entry):
                return self._reuse(entry, place)
            return self._ask(call, slot, place, entry.get("seconds", 0))
        except _REFUSALS:
            raise
        except BaseException:
            with self._lock:
                self._taken.discard(slot)
            raise

    def _digest(self, call: ModelCall, settings: Any) -> str:
        """Parallel samples end in any order, so each branch has slots of its own.

        The first branch goes on with those of the call that started it.
        """
        branch = list(call.branch)
        while branch and not branch[-1]:
            branch.pop()
        request = json.dumps([branch, settings, call.messages, to_data(call.options)])
        return hashlib.sha256(self._paths.masked(request).encode()).hexdigest()

    def _take_slot(self, request: str, place: str) -> Slot:
        """The first that is free, or the one that this very call had when it was killed."""
        with self._lock:
            slot = next(
                slot
                for slot in zip(itertools.repeat(request), itertools.count())
                if slot not in self._taken or self._earlier.get(slot) == place
            )
            self._earlier.pop(slot, None)
            self._taken.add(slot)
            return slot

    def _reuse(self, entry: Entry, place: str) -> ModelResponse:
        self._log(entry | {"place": place})
        if is_shared := entry["arm"] != self._job.arm:
            emit("shared_reply", arm=entry["arm"])
        if "overflow" in entry:
            raise ContextOverflowError(*entry["overflow"])
        if "format_error" in entry:
            raise ModelFormatError(self._paths.moved(entry["format_error"]))
        reply = ModelResponse(**self._paths.moved(entry["reply"]))
        if is_shared:
            reply.usage = {**(reply.usage or {}), "shared": True}
        return reply

    def _ask(self, call: ModelCall, slot: Slot, place: str, waited: float) -> ModelResponse:
        """A garbled call or a late reply is an outcome too: no other arm gets a second chance."""
        job, started, is_late = self._job, time.monotonic() - waited, cancellation_check()

        def keep(**outcome: Any) -> None:
            origin = {"arm": job.arm, "workspace": str(job.workspace), "place": place}
            seconds = round(time.monotonic() - started, 4)
            self._log(
                {"request": slot[0], "repeat": slot[1], **origin, "seconds": seconds} | outcome
            )

        try:
            reply: ModelResponse = call.send()
        except ModelFormatError as error:
            keep(format_error=to_data(str(error)))
            raise
        except ContextOverflowError as error:
            keep(overflow=to_data([str(error), error.context_window, error.prompt_tokens]))
            raise
        except ModelError:
            if call.is_timed and is_late():
                keep()
            raise
        keep(reply=to_data({k: v for k, v in vars(reply).items() if v and k != "raw"}))
        return reply

    def _log(self, entry: Entry) -> None:
        with self._lock:
            append_entry(self._job.run_dir, entry)


class _Paths:
    """Each trial's workspace, by its path and by its bare name, stands for that of any other."""

    def __init__(self, own: Path, others: Iterable[str]) -> None:
        self._to_own: dict[str, str] = {}
        for folder in {own, *map(Path, others)}:
            self._to_own |= {str(folder): str(own), folder.name: own.name}
            self._to_own[os.path.realpath(folder)] = os.path.realpath(own)
        self._in_text = _any_of(self._to_own)
        self._in_json = _any_of(json.dumps(text)[1:-1] for text in self._to_own)

    def masked(self, text: str) -> str:
        """JSON ``text`` with marks, which JSON cannot hold, in place of the workspaces."""
        return self._in_json.sub(lambda found: "\0" if "/" in found[0] else "\1", text)

    def moved(self, data: Any) -> Any:
        """A reply as it would read in this trial. Signed thinking must go back as it came."""
        if isinstance(data, str):
            return self._in_text.sub(lambda found: self._to_own[found[0]], data)
        if isinstance(data, dict) and "signature" not in data:
            return {key: self.moved(value) for key, value in data.items()}
        return [self.moved(item) for item in data] if isinstance(data, list) else data


def _any_of(texts: Iterable[str]) -> re.Pattern[str]:
    return re.compile("|".join(map(re.escape, sorted(texts, key=len, reverse=True))))


def _place_of(call: ModelCall) -> str:
    """Where the trial makes the call, which is the same after a resume."""
    place, run = call.path, current_run()
    while run is not None:
        place, run = f"{run.run_id}:{place}", run.parent
    return place


def _slot_of(entry: Entry) -> Slot:
    return entry["request"], entry["repeat"]


def _is_answered(entry: Entry) -> bool:
    return not entry.keys().isdisjoint(("reply", "format_error", "overflow"))


@functools.lru_cache(maxsize=256)
def _warn_of_unknown_settings(name: str) -> None:
    log.warning(
        'The replies of "%s" are not shared, because its settings are unknown. '
        "Build it from a spec, or give its class a reply_settings method.",
        name,
    )
