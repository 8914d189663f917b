"""Replies in which a call, if there is one, is written in a model family's own markup."""

from __future__ import annotations

import re

from qitos.kit.parser import calls, families, markup
from qitos.kit.parser.calls import NAME
from qitos.kit.parser.literal import LiteralReader
from qitos.kit.parser.markup import M3, M3_PREFIX
from qitos.kit.parser.reply import CutOff, Malformed, Reply
from qitos.kit.parser.scan import LINE_START, Draft, Scan, ScanningParser, compile_marks
from qitos.sdk import Action, Decision

_BLOCK = r"(?:\w{1,12}:)?(?:tool_calls?|function_calls?)"
_BLOCK_END = rf"{M3}</{_BLOCK}\s*+>|<\|tool_calls?_section_end\|>|<tool_call\|>"
_SPEAKER = r"(?:<\|start\|>)?assistant ?"
_CHANNEL = r"(?:<\|channel\|>)?(?:commentary|analysis) ?"
_CALLS = {
    "block": rf"{M3}<{_BLOCK}\s*+>|<\|tool_calls?_section_begin\|>",
    "tagged": rf"{M3}<(?:invoke(?=[\s>])|function(?==|\s++name\b))",
    "kimi": r"<\|tool_call_begin\|>",
    "gemma": rf"<\|tool_call>|(?:{LINE_START}|(?<=\}}))(?=(?-i:call):{NAME}\{{)",
    "harmony": (
        rf"(?:{_SPEAKER}(?:{_CHANNEL})?|{_CHANNEL}|{LINE_START} ?(?=to=functions\.))"
        rf"to=(?!assistant)(?P<recipient>{NAME})"
    ),
}
CALL_OPENERS = "|".join(_CALLS[name] for name in ("block", "tagged", "kimi")) + r"|<\|tool_call>"

_MARKS = compile_marks(
    **_CALLS,
    block_end=_BLOCK_END,
    result="<response>",  # how MiniMax's template shows a tool's result
    json=r"""(?:\[\s*+)?\{(?=\s*+["'](?:name|type|id|function|arguments|parameters)["']\s*+:)""",
    final=(
        rf"(?:{_SPEAKER})?<\|channel\|>final(?: ?<\|constrain\|>\w++)?<\|message\|>"
        r"|(?-i:assistantfinal)"
    ),
    token=(
        rf"(?:{_SPEAKER})?<\|channel\|>commentary<\|message\|>|<\|(?:end|call|return)\|>"
        r"|(?-i:assistantcommentary|\A(?:final|commentary)(?=[A-Z]))"
    ),
    debris=(
        rf"{M3}(?:</?parameter\b[^<>]{{0,200}}>|</(?:invoke|function)>)|<\|tool_call_\w++\|>"
        r"|<[|｜]tool▁call|\[TOOL_CALLS\]|<\|(?:channel|start|message)\|>"
    ),
    unfinished=r"(?:<[|/]?[\w:|]*+|\]<[\w\]\[<>/:]{0,40}+)\Z",
)
_OPENERS = ("<tool_call>", "<minimax:tool_call>", "<invoke ", "<function=", "<think>", M3_PREFIX)
_CLOSING_MARKUP = re.compile(rf"\s*+(?:{_BLOCK_END})")
_JSON_FOLLOWS = re.compile(r"\s*+(?:```\w*+\s*+)?[{\[]")
_NAMED = re.compile(r"""["']name["']\s*+:\s*+["']([^"'\n]{1,200})["']""")
_EXAMPLE = re.compile(r"\b(?:example|like this|looks? like|such as|e\.g\.|format|syntax)\b", re.I)
_INTENT = re.compile(r"\b(?:I will|I'll|I need|let me|let's)\b", re.I)
_THOUGHT = r"(?>(?!\nAction:|\nFinal Answer:).)*+"
_REACT_ANSWER = re.compile(rf"Thought:({_THOUGHT})\nFinal Answer:\s*+(.++)", re.S)
_TEXT_PROTOCOL_CALL = re.compile(  # a reply that opens as ReAct or as a JSON decision does
    rf"(?:Thought:{_THOUGHT}\n)?Action: ?({NAME})(?:\(|\s++Action Input:)"
    r'|(?:```json\s*+)?\{\s*+(?:"thought":\s*+"(?>[^"\\]|\\.)*+",\s*+)?'
    rf'"actions?":[\s\[]*+\{{\s*+"name":\s*+"({NAME})"',
    re.S,
)
_EMPTY_FENCE = re.compile(r"^```\w*+\s*+```[ \t]*+$", re.M)


class NativeToolCallParser(ScanningParser):
    """Reads the calls that a server left in ``content``. Any other text is the final answer."""

    protocol = "native_tools_v1"

    def _scan(self, reply: Reply, start: int) -> Scan:
        return _NativeScan(reply, _MARKS, start)


class MiniMaxToolCallParser(NativeToolCallParser):
    """Reads ``<minimax:tool_call>`` blocks, of M2 and of M3. Any other text is the final answer."""

    protocol = "minimax_tool_call_v1"


class _NativeScan(Scan):
    expected = "Write the tool call again, complete and in your usual format."

    def __init__(self, reply: Reply, marks: re.Pattern[str], start: int) -> None:
        super().__init__(reply, marks, start)
        self.is_block_open = False
        self.prose_until = start
        self.reads_bare_json = bool(reply.tools)

    def read(self, mark: re.Match[str]) -> int:
        kind = mark.lastgroup
        if kind == "json":
            return self._bare_json(mark)
        if kind == "unfinished":
            is_opener = len(mark[0]) > 2 and any(o.startswith(mark[0]) for o in _OPENERS)
            is_token = mark[0].startswith(("<|", M3_PREFIX))
            if is_opener or is_token or (self.acts and not mark[0].startswith("</")):
                raise CutOff("a tool call")
        elif self._is_spoken_of(mark):
            return max(mark.end(), mark.start() + 1)
        elif kind == "debris":
            if self.acts or self.is_block_open or self.fence is None:
                raise Malformed(f"{mark[0][:50]} is not part of a complete call", mark.end())
        elif kind in _CALLS:
            return self._calls(mark)
        elif kind == "result":
            self.observe(mark.start())
        elif kind == "final":
            self._begin_answer(mark)
        elif self.acts or kind == "token":
            self.is_block_open = False
            self.markup.append(mark.span())
        return mark.end()

    def decision(self) -> Decision[Action]:
        content = self._content()
        if self.acts:
            if self.is_block_open and not self.closed:
                self.reply.repair("unclosed_root")
            actions = [action for draft in self.drafts for action in draft.actions]
            content = _EMPTY_FENCE.sub("", content).strip()
            return Decision.act(actions, content or self.reasoning, {"content": content})
        if not content:
            problem = "The reply has no answer and no tool call. Call a tool, or give the answer."
            return Decision.wait(meta={"parser_error": problem})
        if answer := _REACT_ANSWER.fullmatch(content):
            self.reply.repair("foreign_shape")
            return Decision.final(answer[2], answer[1].strip(), {"prose": True})
        if (call := _TEXT_PROTOCOL_CALL.match(content)) and self._is_tool(call[1] or call[2]):
            problem = f"Nothing ran, because the call was written as text. {self.expected}"
            return Decision.wait(meta={"parser_error": problem, "no_decision": True})
        return Decision.final(content, self.reasoning, {"prose": True})

    def _content(self) -> str:
        pieces, position = [], self.start
        for start, end in self.markup:
            pieces.append(self.text[position:start])
            position = max(position, end)
        return ("".join(pieces) + self.text[position:]).strip()

    def _begin_answer(self, mark: re.Match[str]) -> None:
        if self.acts:
            self.observe(mark.start())
        else:
            self.markup = [(self.start, mark.end())]

    def _is_spoken_of(self, mark: re.Match[str]) -> bool:
        if self.is_block_open:
            return False
        end = mark.end()
        if mark.lastgroup == "tagged":
            end = self.text.find(">", end, end + 200) + 1 or end
        return self.reply.is_mention(mark.start(), end)

    def _calls(self, mark: re.Match[str]) -> int:
        actions, end = self._read_calls(mark)
        if not self._is_example(actions, mark.start(), end):
            self.markup.append((mark.start(), end))
            self.add(Draft(mark.start(), end, actions))
        return end

    def _read_calls(self, mark: re.Match[str]) -> families.Calls:
        kind = mark.lastgroup
        if kind == "tagged":
            return families.tagged_call(self.reply, mark.start())
        if kind == "kimi":
            return families.kimi_call(self.reply, mark.end())
        if kind == "gemma":
            return families.gemma_call(self.reply, mark.end())
        if kind == "harmony":
            return families.harmony_call(self.reply, mark["recipient"], mark.end())
        self.is_block_open = True
        if _JSON_FOLLOWS.match(self.text, mark.end()):
            return families.json_calls(self.reply, mark.end())
        start = markup.skip_space(self.reply, mark.end())
        inner = self.marks.match(self.text, start)
        if inner and inner.lastgroup in ("tagged", "kimi"):
            return self._read_calls(inner)
        if inner and inner.lastgroup == "block":
            return [], start
        if ">" not in self.text[start : start + 200] and len(self.text) < start + 200:
            raise CutOff("a tool call")
        raise Malformed(f"a call was expected at {self.reply.excerpt(start)}", start)

    def _is_example(self, actions: list[Action], start: int, end: int) -> bool:
        """Whether the calls are quoted by an answer that explains the markup."""
        if start < self.prose_until:
            return True
        if self.acts:
            return False
        end = self.reply.end_of(_CLOSING_MARKUP, end)
        is_code = self.text[start - 1 : start] == "`" and self.reply.is_in_sentence(start, end)
        if is_code or self.reply.is_hedged(start, end):
            self.prose_until = end
        elif self._is_fenced_example(actions):
            closing = self.text.find("```", end)
            self.prose_until = closing if closing >= 0 else len(self.text)
        else:
            return False
        self.is_block_open = False
        return True

    def _is_fenced_example(self, actions: list[Action]) -> bool:
        if self.fence is None:
            return False
        lead_in = self.text[max(self.fence - 100, self.start) : self.fence].rpartition("think>")[2]
        is_unknown = self.reply.tools and any(a.name not in self.reply.tools for a in actions)
        return bool(
            lead_in.strip()
            and (is_unknown or _EXAMPLE.search(lead_in))
            and not _INTENT.search(lead_in)
        )

    def _bare_json(self, mark: re.Match[str]) -> int:
        """Without markup, an object is a call only if it names a known tool and stands apart."""
        start, mended = mark.start(), dict(self.reply.repairs)
        if start < self.prose_until or not self.reads_bare_json:
            return mark.end()
        reader = LiteralReader(self.reply, start)
        try:
            data = reader.value()
        except (CutOff, Malformed) as fault:
            named = _NAMED.search(self.text, start, reader.position + 1)
            if self.is_block_open or self.acts or (named and self._is_tool(named[1])):
                raise
            data, self.reads_bare_json = None, not isinstance(fault, CutOff)
        end = max(reader.position, mark.end())
        items = data if isinstance(data, list) else [data]
        if all(map(self._is_known_call, items)) and not self.reply.is_in_sentence(start, end):
            actions = calls.actions_from(self.reply, data, end)
            if not self._is_example(actions, start, end):
                self.markup.append((start, end))
                self.add(Draft(start, end, actions))
                return end
        self.reply.repairs = mended
        return end

    def _is_known_call(self, data: object) -> bool:
        if not isinstance(data, dict) or not calls.is_call(data):
            return False
        inner = data.get("function")
        return self._is_tool((inner if isinstance(inner, dict) else data).get("name"))

    def _is_tool(self, name: object) -> bool:
        is_name = isinstance(name, str) and len(name) <= 200 and re.fullmatch(NAME, name)
        return bool(is_name) and calls.tool_name(self.reply, name, 0) in self.reply.tools
