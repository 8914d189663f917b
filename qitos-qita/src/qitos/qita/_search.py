"""Finds a phrase in transcripts.

Only the lines of a journal whose bytes hold every word of the phrase are parsed, which is what
makes a search of thousands of runs quick.
"""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any

from qitos.qita.journal import DAMAGE, HEAD, EventReader
from qitos.qita.reading import IMAGE_ASSET, damage_named, is_inside, without_escapes
from qitos.qita.run import RunDir, subfolders
from qitos.qita.transcript import ACTION
from qitos.sdk import ConfigError, Event, RunFolder, TraceError

MAX_PHRASE_CHARS = 500

_CONTEXT_CHARS = 70
_REPLY = "reply"
_NOT_SHOWN = (b"message", b"options", b"snapshot", b"step_end", b"run_resume")
_ESCAPED_IN_JSON = re.compile(r'[\s"\\\x00-\x1f\x7f]')
_LONG_TEXT = b'.txt"'
_SPACES = re.compile(r"\s+")

Place = tuple[str, Any]
"""What a part of a transcript is called, and its value."""


@dataclass
class Hit:
    """The phrase as it stands in one part of a step. ``step`` is None for the task and the end."""

    step: int | None
    where: str
    before: str
    match: str
    after: str

    @property
    def is_damage(self) -> bool:
        """Whether it stands for something that could not be read, which ``before`` describes."""
        return self.where == DAMAGE


class Search:
    """A phrase, in either letter case and with any white space between its words."""

    def __init__(self, phrase: str) -> None:
        if not phrase.strip():
            raise ConfigError("There is nothing to search for.")
        if len(phrase) > MAX_PHRASE_CHARS:
            raise ConfigError(f"A search takes at most {MAX_PHRASE_CHARS} characters.")
        self._pattern = re.compile(r"\s+".join(map(re.escape, phrase.split())), re.IGNORECASE)
        pieces = sorted(filter(None, _ESCAPED_IN_JSON.split(phrase)), key=len, reverse=True)
        self._finders = [_finder(piece) for piece in pieces or [""]]

    def in_runs(
        self, folders: Iterable[str], root: str = "/"
    ) -> Iterator[tuple[str, Hit, Iterator[Hit]]]:
        """Each run and child agent's run that has a hit, with the first and the rest of them."""
        for folder in folders:
            try:
                journal = _read(f"{folder}/{RunFolder.EVENTS}", root)
            except OSError as error:
                yield folder, _damage(f"{RunFolder.EVENTS}: {error.strerror}."), iter(())
                continue
            hits = self._hits(folder, journal)
            if first := next(hits, None):
                yield folder, first, hits
            children = f"{folder}/{RunFolder.CHILDREN}"
            if os.access(children, os.F_OK) and not os.path.islink(children):
                yield from self.in_runs((f"{children}/{n}" for n in subfolders(children)), root)

    def in_run(self, run: RunDir) -> Iterator[Hit]:
        with damage_named(run.path):
            yield from self._hits(run.path, _read(f"{run.path}/{RunFolder.EVENTS}", "/"))

    def _hits(self, folder: str, journal: bytes) -> Iterator[Hit]:
        """A model's reply counts only in a step whose thought, calls and answer lack the phrase."""
        is_journal = not journal or HEAD.match(journal)
        steps = self._in_journal(folder, journal) if is_journal else _in_steps(folder)
        reply, found_in = None, None
        try:
            for step, (where, value) in steps:
                if where == DAMAGE:
                    yield _damage(value)
                    continue
                if reply and reply.step != step:
                    yield reply
                    reply = None
                if not (hit := self._find(step, where, value)):
                    continue
                if where != _REPLY:
                    reply, found_in = None, step
                    yield hit
                elif found_in != step:
                    reply = reply or hit
        except TraceError as error:
            yield _damage(str(error).removeprefix(folder).lstrip("/: "))
        yield from filter(None, [reply])

    def _in_journal(self, folder: str, journal: bytes) -> Iterator[tuple[int | None, Place]]:
        lowered = journal.lower()
        longest, *others = self._finders
        starts = {
            start
            for start, end in _lines(lowered, longest)
            if all(find(lowered, start, end) >= 0 for find in others)
        }
        if os.access(f"{folder}/{RunFolder.ASSETS}", os.F_OK):  # long texts are in files there
            starts.update(start for start, _ in _lines(lowered, _plain_finder(_LONG_TEXT)))
        for start in sorted(starts):
            line = journal[start : journal.index(b"\n", start)]
            if (head := HEAD.match(line)) is None:
                yield None, (DAMAGE, f"{RunFolder.EVENTS}: a line is not an event.")
            elif head[2] not in _NOT_SHOWN:
                event = EventReader(folder).parse(line, int(head[1]))
                with damage_named(folder):
                    places = _places(event)
                yield from ((event["step"], place) for place in places)

    def _find(self, step: int | None, where: str, value: Any) -> Hit | None:
        for text in map(without_escapes, _texts(value)):
            if match := self._pattern.search(text):
                start, end = match.span()
                before = text[max(start - _CONTEXT_CHARS, 0) : start]
                after = text[end : end + _CONTEXT_CHARS]
                before = "…" * (start > _CONTEXT_CHARS) + before.lstrip()
                after = after.rstrip() + "…" * (end + _CONTEXT_CHARS < len(text))
                parts = (_SPACES.sub(" ", part) for part in (before, match[0], after))
                return Hit(step, where, *parts)
        return None


Finder = Callable[[bytes, int, int], int]
"""Where a piece of the phrase is, between two offsets of a journal in lower case, or else -1."""


def _finder(piece: str) -> Finder:
    """``bytes.lower`` knows only ASCII, so other letters are looked for in each of their cases."""
    cases = [{c.lower()} if c.isascii() else _cases(c) for c in piece]
    encoded = [[case.encode(errors="replace") for case in sorted(own)] for own in cases]
    if all(len(own) == 1 for own in encoded):
        return _plain_finder(b"".join(own[0] for own in encoded))
    pattern = re.compile(b"".join(b"(?:%s)" % b"|".join(map(re.escape, own)) for own in encoded))
    return lambda data, start, end: m.start() if (m := pattern.search(data, start, end)) else -1


def _cases(letter: str) -> set[str]:
    sigmas = "σςΣ" if letter in "σςΣ" else ""
    return {letter, letter.lower(), letter.upper(), *sigmas}


def _plain_finder(needle: bytes) -> Finder:
    return lambda data, start, end: data.find(needle, start, end)


def _lines(data: bytes, find: Finder) -> Iterator[tuple[int, int]]:
    """The start and end of each whole line in which something is found."""
    at, last = 0, data.rfind(b"\n")
    while at < last and (found := find(data, at, last)) >= 0:
        end = data.index(b"\n", found)
        yield data.rfind(b"\n", 0, found) + 1, end
        at = end + 1


def _read(path: str, root: str) -> bytes:
    if root != "/" and os.path.islink(path) and not is_inside(path, root):
        return b""
    with open(path, "rb", buffering=0) as stream:
        return stream.readall()


def _damage(problem: str) -> Hit:
    return Hit(None, DAMAGE, problem, "", "")


def _places(event: Event) -> list[Place]:
    """The parts of an event that the transcript shows."""
    kind, data = event["type"], event.get("data")
    if kind == "run_start":
        task = event["task"]
        return [("task", task["objective"] if isinstance(task, dict) else task)]
    if kind == "run_end":
        return [("error", [event.get("error"), event.get("traceback")])]
    if kind == "decision":
        decided = event["data"]
        calls = [("call", [call["name"], call.get("args")]) for call in decided["actions"]]
        return [("thought", decided["rationale"]), *calls, ("answer", decided["final_answer"])]
    if kind == "intent":  # an action's arguments are in the decision
        is_own = event["kind"] in ("tool", "agent") and not ACTION.fullmatch(event["path"])
        return [("call", [event["name"], event["request"]])] if is_own else []
    if kind == "user_turn":  # what the agent said is its answer
        return [("user", event["data"]["user"])]
    if kind != "result":
        return [(kind, list(data.values()) if isinstance(data, dict) else data)]
    if "error" in event:
        return [("error", event["error"].get("message"))]
    effect, value = event["path"].rpartition("/")[2].partition(".")[0], event.get("value")
    if effect == "model":
        reply = value or {}
        called = [[*call["function"].values()] for call in reply.get("tool_calls") or ()]
        return [(_REPLY, [reply.get("text"), called, [*(reply.get("extra") or {}).values()]])]
    return [("result", value)] if effect in ("tool", "env", "approval", "agent") else []


def _in_steps(folder: str) -> Iterator[tuple[int | None, Place]]:
    """For a trace of QitOS 0.6, whose text may be escaped in any way."""
    run = RunDir(folder)
    yield None, ("task", run.row["task"])
    for step in run.sound_steps():
        places: list[Place] = [(_REPLY, [(c.reply or {}).get("text") for c in step.model_calls])]
        places.append(("thought", step.thought))
        for call in step.calls:
            places += [("call", [call.name, call.args]), ("result", [call.result, call.error])]
        places += [("answer", step.answer), ("critic", step.critics)]
        yield from ((step.step, place) for place in places)


def _texts(value: Any) -> Iterator[str]:
    if isinstance(value, dict):
        for key, item in value.items():
            yield from _texts(item)
            yield key
    elif isinstance(value, list):
        for item in value:
            yield from _texts(item)
    elif isinstance(value, str):
        yield from () if IMAGE_ASSET.fullmatch(value) else [value]
    elif value is not None:
        yield str(value)
