"""What a value's lossless form adds to its readable one, so that nothing is stored twice.

An overlay has the shape of the readable data. It is None where that says everything, a list or an
object where only some items need more, and a node with ``"="`` in place of data that says too
little. Such a node has a checksum of that data, under ``"#"``, by which an edit is noticed.
"""

from __future__ import annotations

import zlib
from typing import Any

from qitos.core._codec.nodes import CONTENT, KIND, Unstored
from qitos.core.data import encode

_CHECKSUM, _WRAPPED = "#", "value"


def overlay_of(exact: Any, shown: Any) -> Any:
    if type(exact) is type(shown) is list and len(exact) == len(shown):
        items = list(map(overlay_of, exact, shown))
        return items if any(items) else None
    if type(exact) is type(shown) is dict and _has_same_keys(exact, shown):
        inner = {
            key: overlay_of(item, shown[key]) if key in shown else _in_full(item)
            for key, item in exact.items()
            if key != KIND
        }
        tag = {KIND: exact[KIND]} if KIND in exact else {}
        return tag | {key: item for key, item in inner.items() if item} or None
    if type(exact) is type(shown) and not isinstance(exact, dict | list) and exact == shown:
        return None
    if isinstance(exact, Unstored):
        return exact
    return {**_in_full(exact), _CHECKSUM: _checksum(shown)}


def combine(overlay: Any, shown: Any, edits: list[Any]) -> Any:
    """The lossless form. Data that has been edited since stands as it is, and joins ``edits``."""
    if overlay is None:
        return shown
    if _is_full(overlay):
        if _CHECKSUM not in overlay:
            return overlay[CONTENT] if overlay[KIND] == _WRAPPED else overlay
        if overlay[_CHECKSUM] == _checksum(shown):
            return combine(unchecked(overlay), shown, edits)
    elif isinstance(overlay, list):
        if isinstance(shown, list) and len(shown) == len(overlay):
            return [combine(part, item, edits) for part, item in zip(overlay, shown, strict=True)]
    elif isinstance(shown, dict):
        whole = {key: combine(overlay.get(key), item, edits) for key, item in shown.items()}
        if KIND not in overlay:
            return whole
        hidden = [key for key in overlay if key != KIND and key not in shown]
        return {KIND: overlay[KIND], **whole, **{k: combine(overlay[k], None, []) for k in hidden}}
    edits.append(shown)
    return shown


def unchecked(overlay: Any) -> Any:
    """``overlay`` as it would be if nothing could have been edited."""
    if _is_full(overlay):
        is_checked = _CHECKSUM in overlay
        return {k: v for k, v in overlay.items() if k != _CHECKSUM} if is_checked else overlay
    if isinstance(overlay, dict):
        return {key: unchecked(item) for key, item in overlay.items()}
    return [*map(unchecked, overlay)] if isinstance(overlay, list) else overlay


def _has_same_keys(exact: dict[str, Any], shown: dict[str, Any]) -> bool:
    if KIND not in exact:
        return list(exact) == list(shown)
    return CONTENT not in exact and KIND not in shown and shown.keys() <= exact.keys()


def _is_full(overlay: Any) -> bool:
    return isinstance(overlay, dict) and KIND in overlay and CONTENT in overlay


def _in_full(exact: Any) -> Any:
    return exact if _is_full(exact) else {KIND: _WRAPPED, CONTENT: exact}


def _checksum(shown: Any) -> int:
    return zlib.crc32(encode(shown))
