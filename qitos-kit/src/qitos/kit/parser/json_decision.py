"""Decisions written as a JSON object."""

from __future__ import annotations

import re
from abc import abstractmethod
from typing import Any

from qitos.kit.parser import calls
from qitos.kit.parser.keys import KeyedParser, Keys
from qitos.kit.parser.literal import LiteralReader
from qitos.kit.parser.reply import Malformed, Reply, normalize
from qitos.kit.parser.scan import LINE_START, Draft, Scan, compile_marks
from qitos.sdk import Action, as_text

_KEY = r"""(?:"[^"\n]{0,99}+"|'[^'\n]{0,99}+'|“[^”\n]{0,99}+”|\w{1,99}+)\s*+[:：]"""
_MARKS = compile_marks(
    json=rf"""(?:\[\s*+)?\{{(?=\s*+(?:{_KEY}|//|/\*|\#\s|["'][\w ]{{0,99}}+["']?\s*+\Z))""",
    unfinished=rf"{LINE_START}(?:\[\s*+)?[{{\[](?=\s*+\Z)",
    foreign=rf"<function=|<invoke\s|^action input:|^action: ?{calls.NAME}\(",
)
_KEYS_SEEN = re.compile(r"""(?<![\w-])([\w-]++)["'”]?\s*+[:：]""")
_RUNS_ON = re.compile(r'"|\s*+,\s*+"\w++"\s*+:')
_CALL_LISTS = ("toolcall", "toolcalls", "functioncall", "functioncalls", "tooluse")
_ANNOUNCEMENTS = ("tool", "call", "calltool", "usetool", *_CALL_LISTS)
_ENVELOPES = ("response", "decision", "output", "reply")
_MODES = {"act": "act", "action": "act", "final": "final", "finalanswer": "final", "wait": "wait"}


class JsonScan(Scan):
    """Finds the objects in a reply. A subclass says what each one decides."""

    def __init__(self, reply: Reply, keys: Keys, start: int) -> None:
        super().__init__(reply, _MARKS, start)
        self.keys = keys

    @abstractmethod
    def fill(self, draft: Draft, data: dict[str, Any]) -> None: ...

    def is_answer(self, data: Any) -> bool:
        """Whether ``data`` is itself what the task asked for, and so must stay whole."""
        return False

    def read(self, mark: re.Match[str]) -> int:
        if mark.lastgroup == "foreign":  # the objects in another format's call are its arguments
            self.closed = True
            return mark.end()
        start = mark.start()
        reader = LiteralReader(self.reply, start)
        mended = dict(self.reply.repairs)
        try:
            data = reader.value()
        except Malformed:
            if self._was_meant(start, reader.position):
                raise
            data = None
        is_code = self.fence is not None and self.reply.lead_in(start).endswith(("=", "("))
        if is_code or not self._collect(data, start, reader.position):
            self.reply.repairs = mended
            if data and not self.reply.is_in_sentence(start, reader.position):
                self.observe(start)
        elif _RUNS_ON.match(self.text, reader.position):
            raise Malformed("the object goes on after its last brace", reader.position)
        return max(reader.position, mark.end())

    def note(self, draft: Draft, fields: dict[str, Any]) -> None:
        """Copy the thought and the reflection from ``fields``, whose keys are normalized."""
        draft.thought = first_text(fields, self.keys.thought)
        if reflection := first_text(fields, self.keys.reflection):
            draft.meta["reflection"] = reflection

    def _collect(self, data: Any, start: int, end: int) -> bool:
        count, aside = len(self.drafts), self.reply.is_in_sentence(start, end)
        items = data if isinstance(data, list) else [data]
        if self.is_answer(data):
            self.reply.repair("bare_answer")
            self.add(Draft(start, end, answer=data, aside=aside))
            items = []
        for item in (item for item in items if isinstance(item, dict)):
            draft = Draft(start, end, aside=aside, joins=len(self.drafts) > count)
            self.fill(draft, _unwrapped(item))
            if isinstance(data, list) and len(self.drafts) > count and not draft.decides:
                raise Malformed("an item of the list is not a complete call", end)
            self.add(draft)
        if len(self.drafts) > count and (self.fence is not None or aside):
            self.reply.repair("markdown" if self.fence is not None else "surrounding_text")
        return len(self.drafts) > count

    def _was_meant(self, start: int, fault: int) -> bool:
        """Tells a broken decision from braces in prose, and from a template with blanks."""
        seen = set(map(normalize, _KEYS_SEEN.findall(self.text, start, fault)))
        ours = {*self.keys.thought, *self.keys.action, *self.keys.final, *_CALL_LISTS}
        ours |= {"actions", "args", "arguments", "plan", "keystrokes"}
        if self.reply.lead_in(start):
            return bool(seen & ours) and not self.text.startswith(("...", "…", "<"), fault)
        return bool(seen & (ours | {"name", "mode"})) or self.text.startswith(('{"', "{\n"), start)


def _unwrapped(item: dict[str, Any]) -> dict[str, Any]:
    inner = next((item[key] for key in _ENVELOPES if key in item), None)
    return inner if isinstance(inner, dict) and len(item) == 1 else item


def first_text(fields: dict[str, Any], keys: tuple[str, ...]) -> str | None:
    return next((as_text(fields[key]) for key in keys if fields.get(key)), None)


class JsonDecisionParser(KeyedParser):
    """Reads ``{"thought", "action": {"name", "args"}}``, ``"actions"`` and ``"final_answer"``."""

    protocol = "json_decision_v1"

    def _scan(self, reply: Reply, start: int) -> Scan:
        return _DecisionScan(reply, self.keys, start)


class _DecisionScan(JsonScan):
    expected = (
        'Reply with one JSON object: {"action": {"name": "tool_name", "args": {...}}} '
        'or {"final_answer": "..."}.'
    )

    def fill(self, draft: Draft, data: dict[str, Any]) -> None:
        data = self._without_announcement(data)
        fields = {normalize(key): value for key, value in data.items()}
        self.note(draft, fields)
        draft.mode = _MODES.get(normalize(str(fields.get("mode"))))
        answers = (fields.get(key) for key in self.keys.final)
        draft.answer = next((a for a in answers if a is not None and str(a).strip()), None)
        if self._is_answer_as_action(fields, draft):
            self.reply.repair("foreign_shape")
            given = (fields[key] for key in calls.ARGUMENT_KEYS if fields.get(key) is not None)
            draft.answer = next(given, draft.answer)
        else:
            draft.actions = self._actions(data, fields, draft.end)

    def is_answer(self, data: Any) -> bool:
        """A key such as ``answer`` is common in data, where taking it alone would lose the rest."""
        keys, is_list = self.keys, isinstance(data, list)
        items = [_unwrapped(one) for one in (data if is_list else [data]) if isinstance(one, dict)]
        names = {normalize(key) for item in items for key in item}
        if keys.final[0] in names or names.isdisjoint(keys.final) or any(map(self._calls, items)):
            return False
        ours = {*keys.thought, *keys.reflection, *keys.final, *self._holders, *calls.ARGUMENT_KEYS}
        return is_list or bool(names - ours - {"mode"}) or len(names & {*keys.final}) > 1

    @property
    def _holders(self) -> tuple[str, ...]:
        return (*self.keys.action, *(f"{key}s" for key in self.keys.action), *_CALL_LISTS)

    def _calls(self, item: dict[str, Any]) -> bool:
        """Whether it may hold a call. A word that is none of the known tools does not."""
        tools = self.reply.tools
        held = (value for key, value in item.items() if normalize(key) in self._holders)
        return calls.is_call(item) or any(
            not (isinstance(value, str) and value.isalpha() and tools and value not in tools)
            for value in held
            if not calls.is_unused(value)
        )

    def _without_announcement(self, data: dict[str, Any]) -> dict[str, Any]:
        """``"action": "tool_call"`` says only that the other keys hold a call."""
        word = data.get("action")
        if not isinstance(word, str) or normalize(word) not in _ANNOUNCEMENTS:
            return data
        rest = {key: value for key, value in data.items() if key != "action"}
        return rest if word not in self.reply.tools and calls.is_call(rest) else data

    def _is_answer_as_action(self, fields: dict[str, Any], draft: Draft) -> bool:
        """``"action": "Final Answer"``, or a word such as ``"respond"`` beside an answer."""
        name = fields.get("action")
        if not isinstance(name, str) or name in self.reply.tools:
            return False
        is_bare = name.replace("_", "").isalpha() and fields.keys().isdisjoint(calls.ARGUMENT_KEYS)
        return normalize(name) in self.keys.final or (is_bare and draft.answer is not None)

    def _actions(self, data: dict[str, Any], fields: dict[str, Any], end: int) -> list[Action]:
        keys, holders = self.keys, self._holders
        notes = (*keys.thought, *keys.reflection, *keys.final, *holders, "mode")
        rest = {key: value for key, value in data.items() if normalize(key) not in notes}
        arguments = {k: v for k, v in rest.items() if normalize(k) in calls.ARGUMENT_KEYS}
        found = []
        for value in (fields[key] for key in holders if not calls.is_unused(fields.get(key))):
            if isinstance(value, str) and "(" not in value and "{" not in value:
                self.reply.repair("foreign_shape")
                value = self._flat_call(value, arguments, rest, end)
            elif isinstance(value, dict) and not calls.is_call(value):
                value = arguments | value
            found.append(calls.actions_from(self.reply, value, end))
        if any(actions != found[0] for actions in found):
            raise Malformed("the object has calls under more than one key", end)
        if not found and calls.is_call(rest):
            self.reply.repair("foreign_shape")
            actions = calls.actions_from(self.reply, rest, end)
            for action in actions if rest == data else ():
                self._require_tool(action.name, end)
            return actions
        return found[0] if found else []

    def _require_tool(self, name: str, end: int) -> None:
        """For an object that is shaped as much like an answer as like a call."""
        if self.reply.tools and name not in self.reply.tools:
            problem = f"there is no tool {name[:50]!r}; if this object is your answer, send all of"
            raise Malformed(f'{problem} it as the value of "final_answer"', end)

    def _flat_call(
        self, name: str, arguments: dict[str, Any], rest: dict[str, Any], end: int
    ) -> dict[str, Any]:
        """The call of an object whose action is only a name, with the arguments beside it."""
        if arguments or not rest:
            return {"name": name, **arguments}
        if not rest.keys() <= self.reply.parameters(name).keys():
            self._require_tool(name, end)
            raise Malformed(f'the arguments of {name[:50]} must be in "args"', end)
        return {"name": name, "args": rest}
