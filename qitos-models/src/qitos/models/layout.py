"""A reply's pieces in their order, so that signed thinking goes back exactly as it came.

A message holds its text and its calls once, where a history may shorten or drop them. Its layout
has a slot in place of each, beside the pieces that only the server can read.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any

from qitos.models.dialect import Json
from qitos.sdk import content_text

CHARS = "chars"
"""Marks the slot of so many characters of the text."""
CALL = "call"
"""Marks the slot of the next call."""


def as_extra(key: str, layout: list[Json]) -> Json:
    """The layout under ``key``, unless it only says that the calls follow the text."""
    after_text = layout[1:] if layout and layout[0].keys() == {CHARS} else layout
    return {} if all(slot.keys() == {CALL} for slot in after_text) else {key: layout}


def pieces(message: Mapping[str, Any], key: str) -> Iterator[tuple[Json, str | Json | None]]:
    """Each piece's own fields, with the text or the call that fills it, if it is a slot."""
    text, calls = content_text(message.get("content")), message.get("tool_calls") or []
    position, remaining = 0, iter(calls)
    for slot in _fitted(message.get(key) or [], len(text), len(calls)):
        own = {name: value for name, value in slot.items() if name not in (CHARS, CALL)}
        if CHARS in slot:
            yield own, text[position : (position := position + slot[CHARS])]
        else:
            yield own, next(remaining) if CALL in slot else None


def _fitted(layout: list[Json], chars: int, calls: int) -> list[Json]:
    """A message that has changed keeps its thinking, and gets new slots for the rest."""
    call_slots = [slot for slot in layout if CALL in slot]
    if len(call_slots) != calls:
        call_slots = [{CALL: True}] * calls
    elif sum(slot.get(CHARS, 0) for slot in layout) == chars:
        return layout
    whole = [piece for piece in layout if CHARS not in piece and CALL not in piece]
    return [*whole, {CHARS: chars}, *call_slots]
