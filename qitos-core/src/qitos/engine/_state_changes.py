"""The state between steps: what changed in it, and putting a recorded value back."""

from __future__ import annotations

import logging
from contextlib import suppress
from typing import Any

from qitos.core._codec import Decoder, Encoder, Missing, Unstored, unstored_in
from qitos.core._codec.encoding import Origins
from qitos.core._codec.nodes import CONTENT, cannot_come_back
from qitos.core._codec.overlay import combine, overlay_of, unchecked
from qitos.core._revive import field_hints, revive_like
from qitos.core.data import to_data
from qitos.core.errors import StateError
from qitos.tracing._delta import is_same

log = logging.getLogger("qitos")

_LONG_LIST = 256


def describe_changes(before: dict[str, Any], after: dict[str, Any]) -> dict[str, Any]:
    """A ``StepRecord.state_diff``."""
    changed: dict[str, Any] = {}
    for name, value in after.items():
        old = before.get(name)
        if value is old or value == old:
            continue
        is_long = isinstance(old, list) and len(old) > _LONG_LIST
        if is_long and isinstance(value, list) and value[: len(old or ())] == old:
            changed[name] = {"appended": value[len(old or ()) :]}
        else:
            changed[name] = {"before": old, "after": value}
    return changed


def hint_of(owner: Any, name: str) -> Any:
    cls: type = type(owner)
    return field_hints(cls).get(name, Any)


def overlay_for(value: Any, data: Any) -> Any:
    """What ``set_field`` needs beside a value's readable ``data`` to make it again exactly."""
    return overlay_of(Encoder().encode(value), data)


def set_field(state: Any, name: str, data: Any, overlay: Any = ...) -> None:
    """Set a field from readable JSON data. With no ``overlay``, its type hint gives the types."""
    if overlay is ...:
        value = revive_like(getattr(state, name, None), hint_of(state, name), data)
    else:
        value = Restorer(state, "state", is_replay=True).value(name, data, overlay)
    setattr(state, name, value)


def stand_in_for_unstored(exact: Any, where: str, origins: Origins) -> None:
    """A replay must go on, so what it lacks becomes an error only if it is used."""
    for place, node in unstored_in(exact, where):
        if id(node) not in origins:
            log.warning("%s", cannot_come_back(place, node))
            origins[id(node)] = node, Missing(node, place)


class Restorer:
    """Makes the recorded values of a new state or component, whose name is ``where``.

    An object that was not stored is taken from the new owner, if that has a like one in the same
    place. A next turn in the same process takes the object itself.
    """

    def __init__(
        self, owner: Any, where: str, *, is_turn: bool = False, is_replay: bool = False
    ) -> None:
        self._owner, self._where = owner, where
        self._is_turn, self._is_replay = is_turn, is_replay

    def value(self, name: str, data: Any, overlay: Any) -> Any:
        edits: list[Any] = []
        exact = combine(overlay, data, edits)
        if not edits:
            return self._decoded(name, exact)
        with suppress(StateError):  # both forms may have changed alike, as when a pack hides a path
            value = self._decoded(name, combine(unchecked(overlay), data, []))
            if is_same(to_data(value), data):
                return value
        return revive_like(self._decoded(name, exact), hint_of(self._owner, name), data)

    def _decoded(self, name: str, exact: Any) -> Any:
        where, hint = f"{self._where}.{name}", hint_of(self._owner, name)
        return Decoder(where, hint, self._origins(name, exact, where)).decode(exact)

    def _origins(self, name: str, exact: Any, where: str) -> Origins:
        origins: Origins = {}
        fresh = Encoder(origins=origins).encode(getattr(self._owner, name, None))
        _keep_unchanged(exact, fresh, origins)
        spares = dict(unstored_in(fresh, where))
        for place, node in unstored_in(exact, where):
            spare = spares.get(place)
            if self._is_turn and isinstance(node, Unstored):
                origins[id(node)] = node, node.value
            elif isinstance(spare, Unstored) and spare[CONTENT] == node[CONTENT]:
                origins[id(node)] = node, spare.value
        if self._is_replay:
            stand_in_for_unstored(exact, where, origins)
        return origins


def _keep_unchanged(exact: Any, fresh: Any, origins: Origins) -> None:
    """What the owner has just made the same stays, with the secrets that a record lacks."""
    if id(fresh) in origins and is_same(exact, fresh) and not any(unstored_in(exact, "")):
        origins[id(exact)] = exact, origins[id(fresh)][1]
    elif type(exact) is type(fresh) is dict:
        for key in exact.keys() & fresh.keys():
            _keep_unchanged(exact[key], fresh[key], origins)
    elif type(exact) is type(fresh) is list:
        for pair in zip(exact, fresh, strict=False):
            _keep_unchanged(*pair, origins)
