"""Terminus: an analysis, a plan and keystrokes for a terminal, as JSON or as XML."""

from __future__ import annotations

import re
from typing import Any

from qitos.kit.parser import markup
from qitos.kit.parser.json_decision import JsonScan, first_text
from qitos.kit.parser.keys import KeyedParser, Keys
from qitos.kit.parser.literal import read_embedded
from qitos.kit.parser.markup import Element, Tag
from qitos.kit.parser.reply import Malformed, Reply, normalize
from qitos.kit.parser.scan import Draft, Scan
from qitos.kit.parser.xml_decision import XmlParser, XmlScan
from qitos.sdk import Action

TOOL = "send_terminal_keys"
DEFAULT_SECONDS = 1.0
MAX_SECONDS = 60.0

_KEYS = Keys(thought=("analysis",), action=("commands",), final=("taskcomplete",))
_DURATIONS = ("duration", "durationsec")
_SECONDS = re.compile(
    r"\s*+([0-9]++\.?[0-9]*+(?:e-?[0-9]++)?|\.[0-9]++) ?(?:s|secs?|seconds?)?\s*+"
)
_ONE_CDATA = re.compile(r"\s*+<!\[CDATA\[(.*)\]\]>\s*+", re.S)


class TerminusJsonParser(KeyedParser):
    """Reads ``analysis``, ``plan``, ``commands`` and ``task_complete`` from a JSON object."""

    protocol = "terminus_json_v1"
    keys = _KEYS

    def _scan(self, reply: Reply, start: int) -> Scan:
        return _TerminusJsonScan(reply, self.keys, start)


class TerminusXmlParser(XmlParser):
    """Reads ``<analysis>``, ``<plan>``, ``<commands>`` and ``<task_complete>``."""

    protocol = "terminus_xml_v1"
    keys = _KEYS

    def _scan(self, reply: Reply, start: int) -> Scan:
        return _TerminusXmlScan(reply, self.keys, start, "plan", "keystrokes")


class _TerminusJsonScan(JsonScan):
    expected = (
        'Reply with one JSON object: {"analysis": "...", "plan": "...", '
        '"commands": [{"keystrokes": "ls\\n", "duration": 1}], "task_complete": false}.'
    )

    def fill(self, draft: Draft, data: dict[str, Any]) -> None:
        fields = {normalize(key): value for key, value in data.items()}
        self.note(draft, fields)
        if plan := first_text(fields, ("plan",)):
            draft.meta["plan"] = plan
        commands = next((fields[key] for key in self.keys.action if key in fields), None)
        if isinstance(commands, str) and commands.lstrip().startswith(("[", "{")):
            self.reply.repair("arguments_as_string")
            commands = read_embedded(self.reply, commands, draft.end)
        if commands == []:
            draft.mode = "wait"
        elif commands:
            listed = commands if isinstance(commands, list) else [commands]
            draft.actions = [self._command(command, draft.end) for command in listed]
        if any(_is_true(fields.get(key)) for key in self.keys.final):
            draft.meta["task_complete"] = True
        _settle(draft)

    def _command(self, command: Any, end: int) -> Action:
        fields = {normalize(k): v for k, v in command.items()} if isinstance(command, dict) else {}
        if not isinstance(fields.get("keystrokes"), str):
            raise Malformed('each command must be an object with "keystrokes" as a string', end)
        return _keys(self.reply, fields["keystrokes"], fields)


class _TerminusXmlScan(XmlScan):
    expected = (
        "Write <response><analysis>...</analysis><plan>...</plan><commands>"
        '<keystrokes duration="1">ls\n</keystrokes></commands></response>.'
    )

    def fill(self, tag: Tag) -> int:
        name, draft = normalize(tag.name), self.draft
        if name in self.keys.action:
            return self._commands(tag)
        if name == "keystrokes":
            raise Malformed("<keystrokes> must be inside <commands>", tag.end)
        text, end = self.text_of(tag)
        if name == "plan":
            draft.meta |= {"plan": text} if text else {}
        elif _is_true(text):
            draft.meta["task_complete"] = True
        _settle(draft)
        return end

    def finish(self, end: int) -> None:
        _settle(self.draft)
        super().finish(end)

    def _commands(self, tag: Tag) -> int:
        self.draft.mode = "wait"
        if tag.empty:
            return tag.end
        elements, closer = markup.children(self.reply, tag.end, cdata=False)
        if closer.name.lower() not in (tag.name.lower(), "response"):
            raise Malformed(f"<{tag.name}> is closed by </{closer.name[:50]}>", closer.start)
        self.draft.actions += map(self._command, elements)
        _settle(self.draft)
        return closer.start if closer.kind == "response" else closer.end

    def _command(self, element: Element) -> Action:
        if element.tag.kind != "keystrokes":
            raise Malformed(f"<{element.tag.name[:50]}> is not <keystrokes>", element.end)
        keystrokes: Any = element.body
        if markup.is_json(element):
            keystrokes = read_embedded(self.reply, element.body, element.end)
        elif wrapped := _ONE_CDATA.fullmatch(element.body):
            self.reply.repair("cdata")
            keystrokes = wrapped[1]
        fields = {normalize(key): value for key, value in element.tag.attributes.items()}
        return _keys(self.reply, str(keystrokes), fields)


def _settle(draft: Draft) -> None:
    """Commands run even if the task is called complete. Without any, the analysis is the answer."""
    if draft.actions:
        draft.mode, draft.answer = "act", None
    elif draft.meta.get("task_complete"):
        draft.mode, draft.answer = "final", draft.thought or draft.meta.get("plan", "")


def _is_true(value: Any) -> bool:
    return isinstance(value, int | str) and str(value).strip().lower() in ("true", "yes", "1")


def _keys(reply: Reply, keystrokes: str, fields: dict[str, Any]) -> Action:
    given = next((fields[key] for key in _DURATIONS if fields.get(key) is not None), None)
    number = _SECONDS.fullmatch(str(given))
    seconds = float(number[1]) if number else DEFAULT_SECONDS
    if given is not None and (not number or seconds > MAX_SECONDS):
        reply.repair("duration")
    return Action(TOOL, {"keystrokes": keystrokes, "duration_sec": min(seconds, MAX_SECONDS)})
