"""The one pass over a reply that every parser makes.

A scan searches for the next *mark*: a label, a tag or a brace. The format reads what begins there
and says where to go on. Reasoning, code fences and invented observations are the same in every
format, and are handled here.
"""

from __future__ import annotations

import re
from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, ClassVar

from qitos.kit.parser.reply import (
    FENCE,
    MAX_BYTES,
    MAX_DEPTH,
    CutOff,
    Malformed,
    Reply,
    TooDeep,
    Unreadable,
)
from qitos.sdk import Action, BaseParser, Decision, as_numbers, as_text, settle_numbers, to_data

_MAX_FAULTS = 8  # after each one some text may be read again, so this keeps the time linear

_TAG = r"(?:\w{1,12}:)?(?:think|thinking|thoughts?|reasoning|scratchpad|inner_monologue)"
_HARMONY_ANALYSIS = r"(?:<\|start\|>assistant)?<\|channel\|>analysis<\|message\|>"
_OPENER = (
    rf"<{_TAG}(?:\s[^<>/]{{0,100}})?>|◁think▷|\[think\]|<\|begin_of_thought\|>|<\|channel>thought"
    rf"|{_HARMONY_ANALYSIS}|(?-i:(?:\A|assistant)analysis(?! ?to=))"
)
_CLOSER = rf"</{_TAG}\s*+>|◁/think▷|\[/think\]|<\|end_of_thought\|>|<channel\|>"
_CLOSERS = re.compile(_CLOSER, re.I)
_CLOSING_LINE = re.compile(r"^</think>[ \t\r]*+$", re.M)
_HARMONY_FINAL = r"(?:<\|start\|>assistant)?<\|channel\|>final<\|message\|>"
_HARMONY_END = re.compile(
    rf"(?:<\|end\|>\s*+)?{_HARMONY_FINAL}|<\|end\|>|(?=<\|start\|>|<\|channel\|>)"
)
_STRIPPED_HARMONY_END = re.compile(r"assistantfinal|(?=assistant(?:commentary|analysis| to=))")
_NEARBY_CLOSER = re.compile(rf"[^\n<]{{0,200}}+(?:{_CLOSER})", re.I)

LINE_START = (
    r"(?:^|(?<=[\r>▷\]l])(?:(?<=\r)|(?<=think[>▷\]])|(?<=thinking>)|(?<=thought>)|(?<=reasoning>)"
    r"|(?<=\|>)|(?<=assistantfinal)))"
)
"""A line also starts where reasoning ends."""

_SOURCE = r"(?:tool|function|action|(?:new )?terminal)"
_RESULT = rf"(?:observations?|{_SOURCE}[ _]?(?:results?|outputs?|responses?))"
_OBSERVATION = (
    rf"^[ \t>#*_\[-]{{0,12}}+(?:{_RESULT}|obs|result|response|output|stdout|user|human|观察|结果)"
    r"(?: ?\d{1,3}| \([^()\n]{0,50}\))?[*_]{0,3}+(?:[ \t]?[:：\]]|[ \t\r]*+$)"
    rf"|<(?:{_RESULT}|results?|output)(?:\s[^<>]{{0,200}})?>|\b(?-i:Observation)[:：]"
    r"|<\|(?:im_end|im_start|im_system|eot_id)\|>|<\|tool_response>|\bto=assistant|\[e~\[|\]~b\]"
)
_COMMON = rf"(?P<fence>{FENCE})|(?P<opener>{_OPENER})|(?P<closer>{_CLOSER})"
_COMMON_MARKS = re.compile(_COMMON, re.I | re.M)

_END_TOKENS = ("<|im_end|>", "<|eot_id|>", "<|return|>", "<|end|>", "<|endoftext|>", "<turn|>")
_LAYOUT = re.compile(r"(?>[\s,;]|[`~]{3}\w*+|</?tool_call>)*+")
_TOLD_RESULT = re.compile(
    r"\b(?:returned|responded|came back|(?:result|output) (?:is|was))\b|```output\b"
)
DEEP = re.compile(
    rf"""\s*+(?:\[\s*+|\{{\s*+(?:"[^"]{{0,99}}"\s*+:\s*+)?|<\w++>){{{MAX_DEPTH + 1}}}"""
)


def compile_marks(**patterns: str) -> re.Pattern[str]:
    """A format's own marks by name, together with those that all formats share."""
    own = "|".join(f"(?P<{name}>{pattern})" for name, pattern in patterns.items())
    return re.compile(f"{_COMMON}|{own}|(?P<observation>{_OBSERVATION})", re.I | re.M)


@dataclass
class Draft:
    """One decision as the model wrote it. A reply may hold several, of which one counts."""

    start: int
    end: int
    actions: list[Action] = field(default_factory=list)
    answer: Any = None
    mode: str | None = None
    thought: str | None = None
    meta: dict[str, Any] = field(default_factory=dict)
    aside: bool = False
    """It may be only an example, so it gives way to any draft that is not."""
    joins: bool = False
    """Its actions add to the earlier ones, even with prose between them."""

    @property
    def decides(self) -> bool:
        return bool(self.actions) or self.answer is not None or self.mode == "wait"


class Scan(ABC):
    """The state of one pass. If an unopened reasoning block ends, a new scan starts there."""

    expected: ClassVar[str]
    """Tells the model what to write."""

    def __init__(self, reply: Reply, marks: re.Pattern[str], start: int) -> None:
        self.reply, self.text, self.marks, self.start = reply, reply.text, marks, start
        self.drafts: list[Draft] = []
        self.markup: list[tuple[int, int]] = []
        self.reasoning: str | None = None
        self.fault: Unreadable | None = None
        self.fence: int | None = None
        self.closed = False
        """The decision is complete. What follows matters only if it ends a reasoning block."""

    @abstractmethod
    def read(self, mark: re.Match[str]) -> int:
        """Read what begins at one of the format's own marks, and return where it ends."""

    def run(self) -> int | None:
        """Scan to the end, or return the position up to which all was reasoning."""
        position = self.start
        while mark := (_COMMON_MARKS if self.closed else self.marks).search(self.text, position):
            position = mark.end()
            if mark.lastgroup == "fence":
                self.fence = mark.start() if self.fence is None else None
            elif mark.lastgroup == "opener":
                position = self._skip_reasoning(mark)
            elif mark.lastgroup == "closer":
                if self.acts or not (self.reply.is_mention(*mark.span()) or self._is_in_example()):
                    return position
            elif mark.lastgroup == "observation":
                self.observe(mark.start())
            else:
                position = self._read_or_defer(mark)
        return None

    def _read_or_defer(self, mark: re.Match[str]) -> int:
        """Reasoning often holds half-written calls, so a fault waits to see if reasoning ends."""
        try:
            return self.read(mark)
        except Malformed as fault:
            self.fault, self.closed = fault, True
            return max(fault.position, mark.end())
        except CutOff as fault:
            if self.start or self.reasoning or not self.reply.lead_in(mark.start()):
                raise  # a real call, and whatever follows is inside one of its values
            if not (closer := _CLOSING_LINE.search(self.text, mark.end())):
                raise
            self.fault, self.closed = fault, True
            return closer.start()

    @property
    def acts(self) -> bool:
        return bool(self.drafts and self.drafts[-1].actions)

    def add(self, draft: Draft) -> None:
        if draft.decides:
            self.drafts.append(draft)

    def observe(self, position: int) -> None:
        """No tool has run yet, so the model made this result up, and all that follows from it."""
        if self.acts:
            self.reply.repair("invented_observation")
            self.markup.append((position, len(self.text)))
            self.closed = True

    def decision(self) -> Decision[Action]:
        if not self.drafts:
            problem = f"The reply has neither an action nor a final answer. {self.expected}"
            return Decision.wait(meta={"parser_error": problem, "no_decision": True})
        draft = self._chosen()
        thought = draft.thought or self.reasoning
        if draft.mode == "wait" and not draft.actions and draft.answer is None:
            return Decision.wait(thought, draft.meta)
        if draft.actions and draft.mode not in ("final", "wait"):
            if draft.answer is not None:
                self.reply.repair("premature_answer")
            return Decision.act(draft.actions, thought, draft.meta)
        if draft.answer is not None and draft.mode != "wait":
            return Decision.final(draft.answer, thought, draft.meta)
        raise Malformed(f'the mode "{draft.mode}" contradicts the rest of the reply', draft.end)

    def _chosen(self) -> Draft:
        first, *others = [draft for draft in self.drafts if not draft.aside] or self.drafts
        if first.aside and first.actions and self.reply.is_hedged(first.start, first.end):
            raise Malformed("the only call is part of a sentence", first.start)
        for draft in others:
            if first.actions and not draft.actions:
                self.reply.repair("premature_answer")
                break
            if first.actions and _TOLD_RESULT.search(self.text, first.end, draft.start):
                self.reply.repair("invented_observation")
                break
            adjacent = _LAYOUT.fullmatch(self.text, first.end, draft.start)
            if not draft.joins and (first.actions, first.answer) == (draft.actions, draft.answer):
                self.reply.repair("repeated_decision")
            elif first.actions and (adjacent or draft.joins):
                first.actions += draft.actions
            else:
                raise Malformed("the reply holds more than one decision", draft.start)
            first.end = draft.end
        return first

    def _is_in_example(self) -> bool:
        return self.fence is not None and not self.acts and self.reply.fences_are_balanced

    def _skip_reasoning(self, opener: re.Match[str]) -> int:
        start = opener.end()
        if self.reply.is_mention(*opener.span()):
            closer = _NEARBY_CLOSER.match(self.text, start)
            return closer.end() if closer else start
        closer = self._closer_of(opener)
        if not closer:
            if opener[0] == "analysis" and not self.text[start : start + 1].isupper():
                return start  # the ordinary word, not gpt-oss's channel
            if self.closed or self._is_in_example():
                self.closed = True
                return len(self.text)
            raise CutOff("its reasoning")
        if not self.closed and not self._is_in_example():
            self.reasoning = self.text[start : closer.start()].strip() or None
            self.markup.append((opener.start(), closer.end()))
        return closer.end()

    def _closer_of(self, opener: re.Match[str]) -> re.Match[str] | None:
        if opener[0].endswith("analysis"):
            return _STRIPPED_HARMONY_END.search(self.text, opener.end())
        if opener[0].endswith("<|message|>"):
            return _HARMONY_END.search(self.text, opener.end())
        kind = "think" in opener[0].lower()  # <thought> inside <think> does not end it
        for closer in _CLOSERS.finditer(self.text, opener.end()):
            is_quoted = (
                self.text[closer.start() - 1] == "`" == self.text[closer.end() : closer.end() + 1]
            )
            if kind == ("think" in closer[0].lower()) and not is_quoted:
                return closer
        return None


class ScanningParser(BaseParser[Action]):
    """Checks the limits, scans, and turns every fault into a sentence for the model."""

    @abstractmethod
    def _scan(self, reply: Reply, start: int) -> Scan: ...

    def parse(self, raw_output: str, context: Mapping[str, Any] | None = None) -> Decision[Action]:
        try:
            reply = Reply(_checked(raw_output), (context or {}).get("tools") or {})
            decision = self._decide(reply)
            if context and "tools" in context:  # or else the tool settles them, when it is called
                settle_numbers(decision.actions, reply.tools)
        except RecursionError:  # values inside strings inside values, each within the limit
            return Decision.wait(meta={"parser_error": str(TooDeep())})
        except Unreadable as fault:
            return Decision.wait(meta={"parser_error": str(fault)})
        decision.final_answer = as_numbers(decision.final_answer)
        if reply.repairs and "parser_error" not in decision.meta:
            decision.meta["repairs"] = list(reply.repairs)
        return decision

    def _decide(self, reply: Reply) -> Decision[Action]:
        scan, faults = self._scan(reply, 0), 0
        while (restart := scan.run()) is not None:
            faults += scan.fault is not None
            if faults > _MAX_FAULTS:
                break
            reply.repairs.clear()
            scan = self._scan(reply, restart)
        try:
            if scan.fault:
                raise scan.fault
            return scan.decision()
        except Malformed as fault:
            raise Unreadable(f"{fault} {scan.expected}") from fault


def _checked(output: object) -> str:
    text = output if isinstance(output, str) else as_text(to_data(output or ""))
    if len(text) > MAX_BYTES or len(text.encode("utf-8", "replace")) > MAX_BYTES:
        raise Unreadable(f"The reply is larger than {MAX_BYTES // 10**6} MB. Send less at a time.")
    if DEEP.match(text):
        raise TooDeep
    text = text.lstrip("\ufeff\u200b")
    trimmed = text.rstrip()
    token = next((token for token in _END_TOKENS if trimmed.endswith(token)), None)
    return trimmed.removesuffix(token) if token else text
