"""Finds a phrase in transcripts.

Only the lines of a journal whose bytes hold the phrase are parsed, which is what
makes a search of thousands of runs quick.
"""

from __future__ import annotations

import errno
import itertools
import os
import re
import string
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from qitos.qita.journal import DAMAGE, HEAD, EventReader
from qitos.qita.reading import IMAGE_ASSET, MISSHAPEN, damage_named, is_inside, without_escapes
from qitos.qita.run import RunDir, subfolders
from qitos.qita.transcript import ACTION
from qitos.sdk import ConfigError, Event, RunFolder, TraceError, dumps

MAX_PHRASE_CHARS = 500

_CONTEXT_CHARS = 70
_PIECE_BYTES = 120_000
_REPLY = "reply"
_NOT_SHOWN = (b"message", b"options", b"snapshot", b"step_end", b"run_resume")
_OF_A_MODEL = re.compile(rb'"t":[\d.]+,"path":"[^"]*/model\.\d+","value"')
_LONG_TEXT = re.compile(rb'\.txt"')
_STORED_COLOUR = rb"\\u001b\[[0-9;?]*[a-z]"
_STORED_GAP = rb'(?:[ \x80-\xff]|%s|\\[nrtf]|\\u[0-9a-f]{4}|":"?)+' % _STORED_COLOUR
_ASCII_LOWER = str.maketrans(string.ascii_uppercase, string.ascii_lowercase)
_SIGMAS = "σςΣ"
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
        self._stored = _as_stored(phrase)
        plain_words = re.findall("[a-z0-9]*", phrase.translate(_ASCII_LOWER))
        self._surely = max(plain_words, key=len).encode()  # far quicker to look for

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
        try:
            if HEAD.match(journal):
                yield from self._in_journal(folder, journal)
            elif journal:
                for step, places in _in_steps(folder):
                    hits = self._among(step, places)
                    yield from [hit for hit in hits if hit.where != _REPLY] or hits
        except TraceError as error:
            yield _damage(str(error).removeprefix(folder).lstrip("/: "))

    def _in_journal(self, folder: str, journal: bytes) -> Iterator[Hit]:
        """A model's reply counts only in a step whose thought, calls and answer lack the phrase."""
        lowered = journal.lower()
        starts = _lines(lowered, self._stored) if self._surely in lowered else []
        if os.access(f"{folder}/{RunFolder.ASSETS}", os.F_OK):  # long texts are in files there
            starts = sorted({*starts, *_lines(lowered, _LONG_TEXT)})
        heads = [HEAD.match(journal, start) for start in starts]
        if not all(heads):
            yield _damage(f"{RunFolder.EVENTS}: a line is not an event.")
        shown = (head for head in heads if head and head[2] not in _NOT_SHOWN)
        for _, of_step in itertools.groupby(shown, key=lambda head: head[3]):
            replies, hits = [], []
            for head in of_step:
                if _OF_A_MODEL.match(journal, head.end()):
                    replies.append(head)
                else:
                    hits += self._in_line(folder, head)
            yield from hits or [hit for head in replies for hit in self._in_line(folder, head)]

    def _in_line(self, folder: str, head: re.Match[bytes]) -> list[Hit]:
        line = head.string[head.start() : head.string.index(b"\n", head.end())]
        event = EventReader(folder).parse(line, int(head[1]))
        if event["type"] == DAMAGE:
            return [_damage(event["data"])]
        try:
            return self._among(event["step"], _places(event))
        except MISSHAPEN as error:
            return [_damage(f"{RunFolder.EVENTS}:{int(head[1]) + 1}: damaged: {error!r}")]

    def _among(self, step: int | None, places: list[Place]) -> list[Hit]:
        return [hit for where, value in places if (hit := self._find(step, where, value))]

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


def _as_stored(phrase: str) -> re.Pattern[bytes]:
    """Matches the phrase in JSON text after ``bytes.lower``, which knows only ASCII."""

    def letter(character: str) -> bytes:
        cases = {character, character.lower(), character.upper()}
        cases |= {*_SIGMAS} if character in _SIGMAS else set()
        stored = {dumps(case)[1:-1].encode(errors="replace").lower() for case in cases}
        either = b"|".join(map(re.escape, stored))
        return either if len(stored) == 1 else b"(?:%s)" % either

    def word(text: str) -> bytes:
        parts = (b"".join(map(letter, part)) for part in re.findall(r"\w+|\W", text))
        return (b"(?:%s)*" % _STORED_COLOUR).join(parts)

    return re.compile(_STORED_GAP.join(map(word, phrase.split())))


def _lines(data: bytes, pattern: re.Pattern[bytes]) -> list[int]:
    """Where each whole line that has the pattern starts."""
    starts, at, last = [], 0, data.rfind(b"\n")
    while found := pattern.search(data, at, last):
        starts.append(data.rfind(b"\n", 0, found.start()) + 1)
        at = data.index(b"\n", found.end()) + 1
    return starts


def _read(path: str, root: str) -> bytes:
    """Nothing if a link leads out of ``root``. A file object would cost as much as the search."""
    try:
        opened = os.open(path, os.O_RDONLY | os.O_NOFOLLOW)
    except OSError as error:
        if error.errno != errno.ELOOP:
            raise
        return Path(path).read_bytes() if is_inside(path, root) else b""
    try:
        data = os.read(opened, _PIECE_BYTES)
        if len(data) < _PIECE_BYTES:
            return data
        return b"".join([data, *iter(lambda: os.read(opened, _PIECE_BYTES), b"")])
    finally:
        os.close(opened)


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
    if kind == "user_turn":  # all else that the agent said is its answer
        turn = event["data"]
        return [
            ("greeting", turn["agent"] if turn.get("opening") else None),
            ("user", turn["user"]),
        ]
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


def _in_steps(folder: str) -> Iterator[tuple[int | None, list[Place]]]:
    """For a trace of QitOS 0.6, whose text may be escaped in any way."""
    run = RunDir(folder)
    yield None, [("task", run.row["task"])]
    for step in run.sound_steps():
        places: list[Place] = [(_REPLY, [(c.reply or {}).get("text") for c in step.model_calls])]
        places.append(("thought", step.thought))
        for call in step.calls:
            places += [("call", [call.name, call.args]), ("result", [call.result, call.error])]
        yield step.step, [*places, ("answer", step.answer), ("critic", step.critics)]


def _texts(value: Any) -> Iterator[str]:
    if isinstance(value, dict):
        for key, item in value.items():
            yield from _texts(item)
            # A page shows a name before its value, as in "returncode 1".
            yield key if isinstance(item, dict | list) else " ".join([key, *_texts(item)])
    elif isinstance(value, list):
        for item in value:
            yield from _texts(item)
    elif isinstance(value, str):
        yield from () if IMAGE_ASSET.fullmatch(value) else [value]
    elif value is not None:
        yield str(value)
