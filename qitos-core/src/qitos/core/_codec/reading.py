"""Reads changing values again and again, converting only what has changed."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from operator import attrgetter
from typing import Any

from qitos.core._codec.encoding import Encoder
from qitos.core._codec.nodes import KIND, Unstored, unstored_in
from qitos.core._codec.overlay import overlay_of
from qitos.core._codec.watch import Watch, begins_with
from qitos.core.data import clean_text, to_data

_FEW_KEYS = 32
_MAX_LEVELS = 8
_SIMPLE = (str, int, float, bool, type(None))


class Reading:
    """A value's readable ``data``, and the ``overlay`` that makes it exact.

    Neither is ever changed in place, and what has not changed stays the same object.
    """

    __slots__ = ("children", "data", "items", "overlay", "value", "watch")

    def __init__(self, value: Any, data: Any, overlay: Any = None) -> None:
        self.value, self.data, self.overlay = value, data, overlay
        self.watch: Watch | None = None
        self.items: list[Any] | None = None
        self.children: dict[str, Reading] = {}


class Reader:
    """``on_unstored`` is told the place and the node of each value that cannot be stored."""

    def __init__(
        self,
        where: str,
        on_unstored: Callable[[str, dict[str, Any]], None],
        show: Callable[[Any], Any] = to_data,
    ) -> None:
        self._where, self._on_unstored, self._show = where, on_unstored, show
        self._fields: dict[str, Reading] = {}
        self._data: dict[str, Any] = {}
        self._overlays: dict[str, Any] = {}
        self.renewed: list[str] = []
        """The fields that may differ between the last two readings."""

    def read(self, fields: Mapping[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
        """Each field's data, and the overlays of those that need one."""
        last, renewed = self._fields, {}
        for name, value in fields.items():
            old = last.get(name)
            if old and old.value is value and type(value) in _SIMPLE:
                continue
            if (reading := self._read(value, old, (name,))) is not old:
                renewed[name] = reading
        self._fields, self.renewed = last | renewed, list(renewed)
        if is_rearranged := list(self._fields) != list(fields):
            self._fields = {name: self._fields[name] for name in fields}
        if is_rearranged or self._overlays or any(map(attrgetter("overlay"), renewed.values())):
            self._data, self._overlays = _joined(self._fields)
        else:
            self._data = self._data | {name: reading.data for name, reading in renewed.items()}
        return self._data, self._overlays

    def _read(self, value: Any, last: Reading | None, path: tuple[str, ...]) -> Reading:
        cls = type(value)
        if last and last.value is value and cls in _SIMPLE:
            return last
        if value is None or cls is bool or (cls is int and abs(value) < 2**53):
            return Reading(value, value)
        if cls in (list, dict) and not value:
            return (
                last if last and last.data == value and not last.overlay else Reading(value, cls())
            )
        if cls is list:
            return self._read_list(value, last, path)
        if last and last.value is value and last.watch and last.watch.is_unchanged():
            return last
        if cls is dict and len(path) < _MAX_LEVELS and _can_be_split(value, last):
            return self._read_dict(value, last, path)
        encoder = Encoder(watch := Watch())
        reading = Reading(value, *self._convert(value, encoder.encode(value), encoder, path))
        # What an unknown object shows may change unseen.
        reading.watch = None if isinstance(reading.overlay, Unstored) else watch
        return reading

    def _read_list(self, value: list[Any], last: Reading | None, path: tuple[str, ...]) -> Reading:
        seen, watch = (last.items, last.watch) if last else (None, None)
        if not (last and seen and watch and begins_with(value, seen) and watch.is_unchanged()):
            last, seen, watch = Reading(value, []), [], Watch()
        elif len(value) == len(seen):
            return last
        added = value[len(seen) :]
        encoder = Encoder(watch)
        exact = [encoder.encode(item) for item in added]
        data, overlay = self._convert(added if seen else value, exact, encoder, path, len(seen))
        if overlay or last.overlay:
            overlay = (last.overlay or [None] * len(seen)) + (overlay or [None] * len(added))
        reading = Reading(value, last.data + data, overlay)
        seen += added
        reading.items, reading.watch = seen, watch
        return reading

    def _read_dict(self, value: Any, last: Reading | None, path: tuple[str, ...]) -> Reading:
        old = last.children if last else {}
        children = {k: self._read(item, old.get(k), (*path, k)) for k, item in value.items()}
        is_at_rest = last is not None and list(children.items()) == list(old.items()) != []
        data, overlay = (last.data, last.overlay) if last and is_at_rest else _joined(children)
        reading = Reading(value, data, overlay or None)
        reading.children = children
        if is_at_rest and len(value) > _FEW_KEYS:  # from now on, one look will do for all of it
            reading.watch = Watch()
            Encoder(reading.watch).encode(value)
        return reading

    def _convert(
        self, value: Any, exact: Any, encoder: Encoder, path: tuple[str, ...], skipped: int = 0
    ) -> tuple[Any, Any]:
        if not encoder.kinds:
            return exact, None
        if encoder.unstored:
            where = f"{self._where}.{path[0]}" + "".join(f"[{key!r}]" for key in path[1:])
            for place, node in unstored_in([None] * skipped + exact if skipped else exact, where):
                self._on_unstored(place, node)
        shown = self._show(value)
        return shown, overlay_of(exact, shown)


def _can_be_split(value: dict[Any, Any], last: Reading | None) -> bool:
    fresh = value.keys() - last.children.keys() if last else value
    are_texts = set(map(type, value)) <= {str}
    return are_texts and all(key != KIND and clean_text(key) == key for key in fresh)


def _joined(readings: dict[str, Reading]) -> tuple[dict[str, Any], dict[str, Any]]:
    data = {key: reading.data for key, reading in readings.items()}
    return data, {key: reading.overlay for key, reading in readings.items() if reading.overlay}
