"""``Thought:``, ``Action:`` and ``Final Answer:`` text."""

from __future__ import annotations

import functools
import re

from qitos.kit.parser.calls import NOTHING
from qitos.kit.parser.keys import KeyedParser, Keys, spellings
from qitos.kit.parser.native import CALL_OPENERS
from qitos.kit.parser.react_action import ActionReader, label_follows
from qitos.kit.parser.reply import FENCE, CutOff, Reply
from qitos.kit.parser.scan import LINE_START, Draft, Scan, compile_marks
from qitos.sdk import Action, Decision

_DECORATION = r"[ \t]*+[ \t>#*_`+•\[【-]{0,12}+(?:(?:step )?\d{1,3}[.):][ \t*_]{1,4}+)?"
_NUMBER = r"(?: ?#?\d{1,3})?"
_COLON = r"[*_`\]】]{0,3}+[ \t]?[:：](?:[*_]{1,3}+(?![^\s`])|\*\*|`(?=\s))?"
_HEADING = r"[ \t]*+(?:#{1,6} \**+|\*\*|[\[【])"
_HEADING_END = r"(?:\**+[ \t]*+(?=\r?\n)|[\]】])"

_ANSWERING = r"(?:finish|done|na|no_action|respond|(?:final[ _])?answer)[\s.`*#]++(?=final.answer)"
_NO_ACTION = re.compile(rf"""[\s`*_"']*+(?:{NOTHING}|{_ANSWERING})""", re.I | re.M)
_NO_ANSWER = re.compile(r" ?(?:none|null|n/a)\b", re.I)
_ANSWER_AS_ACTION = re.compile(
    r"[ \t`*]*+(?:final[ _]answer[`*]*+(?:[:：]|\s++action input[:：])|finish\[(?=(.*)\]\s*+\Z))",
    re.I | re.S,
)
_QUOTED_LABEL = re.compile(r"[ \t]{2}|\t|[ ]?(?:[-*+•] |[>`]|\d)")
_SENTENCE_END = re.compile(r"[`.\s]*+\Z")
_FENCES = re.compile(FENCE, re.M)


class ReActTextParser(KeyedParser):
    """Reads ``Action: tool(arg=value)`` and ``Final Answer: text``, after an optional thought."""

    protocol = "react_text_v1"

    def _scan(self, reply: Reply, start: int) -> Scan:
        return _ReActScan(reply, _marks(self.keys), start)


@functools.cache
def _marks(keys: Keys) -> re.Pattern[str]:
    def label(names: tuple[str, ...]) -> str:
        key = spellings(names) + _NUMBER
        return f"{LINE_START}(?:{_DECORATION}{key}{_COLON}|{_HEADING}{key}{_HEADING_END})"

    def inline(names: tuple[str, ...]) -> str:
        key = rf"(?=(?-i:[^a-z])){spellings(names)}"
        return rf"(?:(?<=[.!?] )|(?<=[。！？])){key}[:：]|\*\*{key}(?::\*\*|\*\*:)"

    stubs = [keys.action[0][:length] for length in range(3, len(keys.action[0]))] + [keys.action[0]]
    return compile_marks(
        action=label(keys.action),
        final=label(keys.final),
        thought=label(keys.thought),
        reflection=label(keys.reflection),
        inline_action=inline(keys.action[:1]),
        inline_final=inline(keys.final[:1]),
        unfinished=rf"^(?:{'|'.join(map(re.escape, stubs))})\Z",
        foreign=f"{LINE_START}(?:{CALL_OPENERS})",
    )


class _ReActScan(Scan):
    expected = 'Write "Action: tool_name(arg=value)" or "Final Answer: ..." on a line of its own.'

    def __init__(self, reply: Reply, marks: re.Pattern[str], start: int) -> None:
        super().__init__(reply, marks, start)
        self.notes: dict[str, str] = {}
        self.open_note: tuple[str, int] | None = None
        self.has_plain_thought = False
        self.has_firm_action = False
        self.answer: tuple[re.Match[str], int, bool] | None = None

    def read(self, mark: re.Match[str]) -> int:
        kind = str(mark.lastgroup)
        if kind == "unfinished":
            raise CutOff("an action")
        if kind == "foreign":  # its values may hold labels, and another parser reads it
            self.closed = True
        elif kind.startswith("inline"):
            return self._inline(mark)
        elif kind in ("thought", "reflection"):
            self._begin_field(mark)
            self.open_note = (kind, mark.end())
            self.has_plain_thought |= not self._is_set_off(mark)
        else:
            self._begin_field(mark)
            aside = self.has_plain_thought and self._is_set_off(mark)
            return self._action(mark, aside) if kind == "action" else self._final(mark, aside)
        return mark.end()

    def decision(self) -> Decision[Action]:
        if self.answer:
            label, start, fenced = self.answer
            if answer := _answer_text(label[0], self.text[start:], fenced):
                self.add(Draft(start, len(self.text), answer=answer))
            elif not self.drafts:
                raise CutOff("its final answer")
        decision = super().decision()
        if decision.mode != "wait":
            decision.rationale = self.notes.get("thought") or decision.rationale
            if self.notes.get("reflection"):
                decision.meta["reflection"] = self.notes["reflection"]
        return decision

    def _is_set_off(self, label: re.Match[str]) -> bool:
        """In a fence, a list or a quotation, as an example inside a thought would be."""
        return self.fence is not None or bool(_QUOTED_LABEL.match(label[0]))

    def _begin_field(self, label: re.Match[str]) -> None:
        if self.open_note:
            kind, start = self.open_note
            self.notes.setdefault(kind, _FENCES.sub("", self.text[start : label.start()]).strip())
            self.open_note = None
        if "：" in label[0]:
            self.reply.repair("fullwidth_punctuation")
        if self.fence is not None or not label[0].strip()[0].isalpha():
            self.reply.repair("markdown")

    def _inline(self, mark: re.Match[str]) -> int:
        """A label in the middle of a line counts only on the reply's last line."""
        if self.drafts or mark.start() < self.reply.last_line:
            return mark.end()
        self._begin_field(mark)
        self.reply.repair("inline_label")
        if mark.lastgroup == "inline_final":
            return self._final(mark, aside=False)
        end = self._action(mark, aside=False)
        if not self.answer and not _SENTENCE_END.match(self.text, end):
            self.drafts.clear()  # "Action: drop() would be unwise"
            self.closed = True
        return end

    def _action(self, label: re.Match[str], aside: bool) -> int:
        start = label.end()
        if _NO_ACTION.match(self.text, start) or label_follows(self.text, start, self.marks):
            return start
        may_answer = not self.drafts and not {"finish", "final_answer"} & self.reply.tools.keys()
        if may_answer and (disguised := _ANSWER_AS_ACTION.match(self.text, start)):
            self.reply.repair("foreign_shape")
            self.closed = True
            if disguised[1]:
                self.add(Draft(start, len(self.text), answer=disguised[1]))
            else:
                self.answer = (label, disguised.end(), self.fence is not None)
            return disguised.end()
        reader = ActionReader(self.reply, start, self.marks)
        actions = reader.actions()
        self.add(Draft(start, reader.position, actions, aside=aside, joins=True))
        self.has_firm_action |= self.acts and not aside
        return reader.position

    def _final(self, label: re.Match[str], aside: bool) -> int:
        if aside and self.fence is not None and (fence := _FENCES.search(self.text, label.end())):
            answer = self.text[label.end() : fence.start()].strip()
            self.add(Draft(label.start(), fence.start(), answer=answer or None, aside=True))
            return fence.start()
        unused = _NO_ANSWER.match(self.text, label.end())
        if unused and label_follows(self.text, unused.end(), self.marks):
            return unused.end()
        self.closed = True
        if self.has_firm_action or (self.acts and aside):
            self.reply.repair("premature_answer")
        else:
            self.answer = (label, label.end(), self.fence is not None)
        return label.end()


def _answer_text(label: str, text: str, fenced: bool) -> str:
    """``text`` without the end of any fence or emphasis that began before it."""
    if fenced and len(fences := list(_FENCES.finditer(text))) % 2:
        text = text[: fences[-1].start()]
    text = text.strip()
    for mark in ("**", "`"):
        if label.count(mark) % 2:
            text = text.removesuffix(mark)
    return text
