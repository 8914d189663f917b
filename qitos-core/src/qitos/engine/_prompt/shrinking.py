"""Making messages smaller, and reporting what that cost."""

from __future__ import annotations

import dataclasses
import json
from collections.abc import Sequence
from typing import Any

from qitos.core._tokens import IMAGE_TOKENS, TokenCounter, count_images
from qitos.core.data import dumps, shorten
from qitos.core.effects import emit
from qitos.core.history import HistoryMessage
from qitos.core.message import content_text, is_image_part
from qitos.engine._prompt.rounds import Transcript

Messages = list[HistoryMessage]

_IMAGE_NOTE = {"type": "text", "text": "[image omitted]"}
_NOTE_CHARS = 40  # cutting less than this would make a text longer
_SMALLEST_MESSAGE = 16
_PREVIEW_CHARS = 80
_MAX_PREVIEWS = 100


def without_old_images(messages: Messages, keep: int) -> Messages:
    """Only the last ``keep`` images stay. A note stands for each of the others."""
    excess = sum(count_images(message.content) for message in messages) - keep
    result = []
    for message in messages:
        count = min(count_images(message.content), excess)
        result.append(_without_images(message, count) if count > 0 else message)
        excess -= count
    return result


def shorten_oversized(messages: Messages, room: int, counter: TokenCounter) -> Messages:
    """Shorten each message that would not fit even alone.

    A message that would not fit even alone gets half the room, so that others can stay.
    """
    return [
        shrink_message(m, room // 2, counter) if counter.count_message(m.wire) > room else m
        for m in messages
    ]


def shrink_to_fit(messages: Messages, room: int, counter: TokenCounter) -> Messages:
    """Shorten the largest messages until all fit, or none can be made smaller."""
    result, limit = messages, room
    while total_tokens(result, counter) > room and limit > _SMALLEST_MESSAGE:
        limit = limit * 7 // 8  # fixed steps, so that a message is cut alike from step to step
        result = [shrink_message(message, limit, counter) for message in messages]
    return result


def total_tokens(messages: Sequence[HistoryMessage], counter: TokenCounter) -> int:
    """The tokens that some messages take up in a request."""
    return counter.count_messages(message.wire for message in messages)


def shrink_message(message: HistoryMessage, tokens: int, counter: TokenCounter) -> HistoryMessage:
    """``message`` in ``tokens`` at most if that can be done, with a note at each cut."""
    if counter.count_message(message.wire) <= tokens:
        return message
    memo, key = message.wire.memo, ("shrunk", counter.name)
    if memo.get(key, (None,))[0] != tokens:
        memo[key] = (tokens, _shrink(message, tokens, counter))
    smaller: HistoryMessage = memo[key][1]
    return smaller


def _shrink(message: HistoryMessage, tokens: int, counter: TokenCounter) -> HistoryMessage:
    original, images = message, count_images(message.content)
    if (excess := images - max(tokens - 2 * _SMALLEST_MESSAGE, 0) // IMAGE_TOKENS) > 0:
        message = _without_images(message, excess)
    smaller, chars = message, min(len(message.wire.encoded), 8 * tokens)
    while (size := counter.count_message(smaller.wire)) > tokens and chars > 0:
        smaller = preview_message(message, chars)
        chars = int(chars * min(tokens / max(counter.count_message(smaller.wire), 1), 0.95))
    if size > tokens:  # structured reasoning may be signed, so it goes whole or not at all
        extra = {key: value for key, value in smaller.extra.items() if isinstance(value, str)}
        smaller = dataclasses.replace(preview_message(message, 0), extra=extra)
    return min(original, smaller, key=lambda candidate: counter.count_message(candidate.wire))


def preview_message(message: HistoryMessage, chars: int) -> HistoryMessage:
    """``message`` with each of its texts cut to about ``chars``. Call arguments stay JSON."""
    wire = message.wire  # secrets are gone from it, so no cut leaves half of one
    content = wire["content"]
    if isinstance(content, list):
        content = [{**p, "text": _cut(p["text"], chars)} if "text" in p else p for p in content]
    else:
        content = _cut(content, chars)
    calls = [_cut_call(call, chars) for call in wire.get("tool_calls", ())]
    extra = {key: _cut(wire.get(key), chars) for key in message.extra}
    return dataclasses.replace(message, content=content, tool_calls=calls, extra=extra)


def _cut(value: Any, chars: int) -> Any:
    is_long = isinstance(value, str) and len(value) > chars + _NOTE_CHARS
    return shorten(value, chars) if is_long else value


def _cut_call(call: dict[str, Any], chars: int) -> dict[str, Any]:
    text = call.get("function", {}).get("arguments")
    if _cut(text, chars) is text:
        return call
    try:
        arguments = dumps({key: _cut(value, chars) for key, value in json.loads(text).items()})
    except (ValueError, AttributeError, RecursionError):  # not a JSON object
        arguments = text
    if len(arguments) > 2 * (chars + _NOTE_CHARS):
        arguments = dumps({"arguments": shorten(text, chars)})
    return {**call, "function": {**call["function"], "arguments": arguments}}


def _without_images(message: HistoryMessage, count: int) -> HistoryMessage:
    memo, key = message.wire.memo, ("without images", count)
    if key not in memo:
        gone = [i for i, part in enumerate(message.content) if is_image_part(part)][:count]
        content = [_IMAGE_NOTE if i in gone else part for i, part in enumerate(message.content)]
        memo[key] = dataclasses.replace(message, content=content)
    smaller: HistoryMessage = memo[key]
    return smaller


def message_text(message: HistoryMessage) -> str:
    """What a message says, with its calls written out."""
    functions = (call.get("function", call) for call in message.wire.get("tool_calls", ()))
    calls = [f"{function.get('name')}({function.get('arguments', '')})" for function in functions]
    return " ".join(filter(None, [content_text(message.wire["content"]), *calls]))


def one_line(text: str, chars: int) -> str:
    """A text as a single short line."""
    line = " ".join(text[: 4 * chars].split())
    return line if len(line) <= chars and len(text) <= 4 * chars else f"{line[: chars - 1]}…"


def report_compaction(
    stage: str, lost: Sequence[HistoryMessage], before: int, after: int, **details: Any
) -> None:
    """Emit the end of a stage. ``lost`` are the messages that it removed or shortened."""
    previews = [
        {"step_id": m.step_id, "role": m.role, "text": one_line(message_text(m), _PREVIEW_CHARS)}
        for m in lost[-_MAX_PREVIEWS:]
    ]
    sizes = {"dropped": len(lost), "tokens_before": before, "tokens_after": after}
    emit("compaction", stage=stage, **sizes, messages=previews, **details)


def report_cut(
    stage: str, transcript: Transcript, cut: int, since: int = 0, **details: Any
) -> bool:
    """Emit a whole stage that moves the cut on from ``since``. False if nothing is lost by it."""
    if lost := transcript.dropped(cut, since):
        emit("compaction_start", stage=stage, tokens_before=transcript.tokens(since), **details)
        report_compaction(stage, lost, transcript.tokens(since), transcript.tokens(cut))
    return bool(lost)


def replaced_messages(
    before: Sequence[HistoryMessage], after: Sequence[HistoryMessage]
) -> Messages:
    """The messages of ``before`` that have been replaced in ``after``."""
    return [old for old, new in zip(before, after, strict=True) if old is not new]
