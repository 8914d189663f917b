"""Bringing records back into a conversation that does not hold them."""

from __future__ import annotations

from collections.abc import Sequence

from qitos.kit.memory.records import is_call, plain_text, record_text
from qitos.sdk import HistoryMessage, Memory, MemoryRecord, message_text, shorten

_RECALLED = 5
_RECALLED_CHARS = 500
_GIST_CHARS = 80
_MIN_SCORE = 0.1


def recall(memory: Memory, task: str, turn: str, messages: Sequence[HistoryMessage]) -> str:
    """A note on the records that bear on the next ``turn`` and are not in sight; or nothing."""
    said = [*map(message_text, messages), turn]
    lately = [shorten(text, _RECALLED_CHARS) for text in said[-2:] if text != task]
    query = {"text": "\n".join([task, *lately]), "max_items": _RECALLED}
    if messages:  # in mid-run, only what is plainly related is worth an interruption
        query["min_score"] = _MIN_SCORE
    in_sight = "\n".join(said) if messages else ""
    lines = dict.fromkeys(
        f"- {record.role}: {shorten(record_text(record), _RECALLED_CHARS)}"
        for record in memory.retrieve(query)
        if (record.role, record.content) != ("task", task) and not _is_in(in_sight, record)
    )
    return "\n".join(["From your memory:", *lines]) if lines else ""


def _is_in(text: str, record: MemoryRecord) -> bool:
    content = record.content
    parts = (content["tool"], content["result"]) if is_call(content) else (content,)
    return all(plain_text(part)[:_GIST_CHARS] in text for part in parts)
