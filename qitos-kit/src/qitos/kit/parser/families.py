"""Each model family's own markup for a call. A reader returns the calls and where they end."""

from __future__ import annotations

import json
import re
from typing import Any

from qitos.kit.parser import calls, markup
from qitos.kit.parser.calls import NAME
from qitos.kit.parser.literal import LiteralReader
from qitos.kit.parser.reply import CutOff, Malformed, Reply
from qitos.sdk import Action, Shape

Calls = tuple[list[Action], int]

_FENCED = re.compile(r"\s*+(?:```\w*+\s*+)?")
_KIMI_HEAD = re.compile(
    r"\s*+([^\s<{]++)\s*+(?:<\|tool_call_argument_begin\|>\s*+|(?=<\|tool_call_end))"
)
_KIMI_END = re.compile(r"\s*+<\|tool_call_end\|>")
_HARMONY_HEAD = re.compile(
    r"(?>\s|<\|(?:channel|constrain)\|>|commentary|analysis|json|code)*+(?:<\|message\|>\s*+)?"
)
_HARMONY_END = re.compile(r"\s*+<\|(?:call|end)\|>")
_GEMMA_HEAD = re.compile(rf"\s*+call:({NAME})\s*+(?=[{{(])")
_GEMMA_FLAT = re.compile(
    r"""\{(?!\s*+["'])((?>[^{}\[\]<:]|:(?!\s*+["'])|<(?!\|))++)\}(?=\s*+(?:\Z|call:|<))"""
)
_GEMMA_KEY = re.compile(r"(?:\A|,)(\w++):")
_SCALAR = re.compile(r"true|false|null|-?(?:0|[1-9][0-9]{0,14})(?:\.[0-9]{0,5}[1-9])?")
_UNFINISHED = re.compile(r"\s*+[^\s>]*+\s*+(?:<[^>]*+)?\Z")


def json_calls(reply: Reply, position: int) -> Calls:
    """Hermes and Qwen: the JSON inside ``<tool_call>``."""
    reader = LiteralReader(reply, reply.end_of(_FENCED, position))
    actions: list[Action] = []
    while not actions or reader.peek() == "{":
        found = calls.actions_from(reply, reader.value(), reader.position)
        if not found:
            raise Malformed("a tool call is empty", reader.position)
        actions += found
        reader.take(",")
    end = reply.end_of(_FENCED, reader.position)
    if reply.text[end : end + 1] in ('"', "}", "]"):
        raise Malformed("a tool call goes on after its JSON has ended", end)
    return actions, end


def tagged_call(reply: Reply, position: int) -> Calls:
    """MiniMax's ``<invoke>`` and Qwen3-Coder's ``<function=...>``. Values are raw text."""
    tag = markup.read_tag(reply, position)
    name = calls.tool_name(reply, tag.label or "", tag.end)
    if tag.empty:
        return [Action(name)], tag.end
    reader = LiteralReader(reply, tag.end)
    args: dict[str, Any] = reader.value() if reader.peek() == "{" else {}
    elements, closer = markup.children(reply, reader.position, cdata=False)
    shape = reply.shape(name)
    for element in elements:
        is_named = element.tag.kind in ("parameter", "param", "arg") and element.tag.label
        if not is_named and element.tag.kind in ("parameter", tag.kind) and not tag.prefixed:
            raise Malformed(f"<{element.tag.name}> is out of place in {name}", element.end)
        key = element.tag.label if is_named and element.tag.label else element.tag.name
        value = markup.value_of(reply, element, shape.part(key), xml=False)
        reader.position = element.end
        reader.store(args, key, value)
    if closer.kind == tag.kind:
        return [Action(name, args)], closer.end
    if closer.kind != "tool_call":
        raise Malformed(f"<{tag.name}> is closed by </{closer.name[:50]}>", closer.start)
    reply.repair("unclosed_tag")
    return [Action(name, args)], closer.start


def kimi_call(reply: Reply, position: int) -> Calls:
    """The id is kept as written, because Kimi copies the form of the ids that it is shown."""
    if not (head := _KIMI_HEAD.match(reply.text, position)):
        raise _fault(reply, position, "functions.NAME:N")
    name = calls.tool_name(reply, re.sub(r":\d++\Z", "", head[1]), head.end())
    args, end = _json_arguments(reply, name, head.end(), _KIMI_END)
    return [Action(name, args, action_id=head[1])], end


def harmony_call(reply: Reply, recipient: str, position: int) -> Calls:
    """gpt-oss: what follows ``to=functions.NAME``, with or without its special tokens."""
    name = calls.tool_name(reply, recipient, position)
    args, end = _json_arguments(reply, name, reply.end_of(_HARMONY_HEAD, position), _HARMONY_END)
    return [Action(name, args)], end


def gemma_call(reply: Reply, position: int) -> Calls:
    if not (head := _GEMMA_HEAD.match(reply.text, position)):
        raise _fault(reply, position, "call:NAME{...}")
    name = calls.tool_name(reply, head[1], head.end())
    if flat := _GEMMA_FLAT.match(reply.text, head.end()):
        return [Action(name, _unquoted_arguments(reply, name, flat))], flat.end()
    reader = LiteralReader(reply, head.end(), python=True)
    args = calls.read_arguments(reader, name) if reader.take("(") else reader.value()
    return [Action(name, args)], reader.position


def _unquoted_arguments(reply: Reply, tool: str, flat: re.Match[str]) -> dict[str, Any]:
    """Gemma's arguments once a server has removed the quotes, if they split only one way."""
    before, *parts = _GEMMA_KEY.split(re.sub(r",\s(?=\w++:\s?[\d-])", ",", flat[1]))
    keys, values = parts[::2], parts[1::2]
    declared = reply.parameters(tool)
    is_known = set(keys) <= declared.keys() if declared else not any("," in v for v in values)
    if before or len(set(keys)) < len(keys) or not is_known:
        raise Malformed(f"the strings given to {tool} have lost their quotes", flat.end())
    shape = reply.shape(tool)
    args = {k: _unquoted(value, shape.part(k)) for k, value in zip(keys, values, strict=True)}
    if any(isinstance(value, str) for value in args.values()):
        reply.repair("lost_quotes")
    return args


def _unquoted(value: str, shape: Shape) -> Any:
    is_text = "string" in markup.types_of(shape) or not _SCALAR.fullmatch(value.strip(" "))
    return shape.read_text(value) if is_text else json.loads(value)


def _json_arguments(
    reply: Reply, tool: str, position: int, terminator: re.Pattern[str]
) -> tuple[dict[str, Any], int]:
    """The terminator is a stop token, so servers often leave it out."""
    if empty := terminator.match(reply.text, position):
        return {}, empty.end()
    reader = LiteralReader(reply, position)
    if reader.peek() not in ("{", '"'):
        raise _fault(reply, position, "a JSON object")
    args = calls.arguments_from(reply, tool, reader.value(), reader.position)
    return args, reply.end_of(terminator, reader.position)


def _fault(reply: Reply, position: int, expected: str) -> CutOff | Malformed:
    if _UNFINISHED.match(reply.text, position):
        return CutOff("a tool call")
    return Malformed(f"{expected} was expected at {reply.excerpt(position)}", position)
