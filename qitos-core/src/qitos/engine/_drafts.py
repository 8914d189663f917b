"""A tool works on a draft of the state. Its edits are recorded, and merged into the real one."""

from __future__ import annotations

import copy
import dataclasses
import functools
from collections import deque
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from qitos.core._codec import Decoder, Encoder, arrays, classes
from qitos.core._codec.encoding import Origins
from qitos.core._codec.nodes import CONTENT, KIND
from qitos.core._snapshot import clone
from qitos.core.data import to_old_data
from qitos.core.state import attributes_of
from qitos.engine._state_changes import hint_of, set_field, stand_in_for_unstored
from qitos.tracing._delta import Change, diff, is_same, merge, patch, patched

_ABSENT = object()
_SIMPLE = frozenset({str, int, float, bool, type(None)})
_MERGED_NODES = ("record", "subclass", "dict", "OrderedDict", "defaultdict", "deque", "set")


@dataclass
class Edits:
    """What one call changed, as changes to the lossless form of the state's fields.

    A call that has just been made also has them ``live``, with secrets and the tool's own
    objects. One that format version 1 recorded has only ``readable`` ones.
    """

    recorded: list[Change] = field(default_factory=list)
    live: list[Change] | None = None
    origins: Origins = field(default_factory=dict)
    readable: list[Change] = field(default_factory=list)

    @classmethod
    def of_result(cls, event: Mapping[str, Any]) -> Edits:
        return cls(event.get("edits", []), readable=event.get("state", []))

    def __bool__(self) -> bool:
        return bool(self.recorded or self.live or self.readable)


class StateDraft:
    """A tool's own ``state``. Each field is copied when the tool first uses it."""

    def __init__(self, original: Any) -> None:
        cls: type = type(original)
        self._original = original
        self.state = object.__new__(_copying_class(cls))
        self.state.__dict__["_original"] = original

    def changes(self) -> Edits:
        used = {name: value for name, value in vars(self.state).items() if not name.startswith("_")}
        before = {name: v for name, v in attributes_of(self._original).items() if name in used}
        origins: Origins = {}
        encoder = Encoder(origins=origins, in_process=True)
        live = recorded = diff(_encoded(encoder, before), _encoded(encoder, used))
        if encoder.has_secrets or encoder.unstored:
            recorded = diff(_encoded(Encoder(), before), _encoded(Encoder(), used))
        return Edits(recorded, live, origins)


def apply_changes(state: Any, calls: list[Edits]) -> None:
    """Merge, in order, the edits that calls made side by side to drafts of ``state``."""
    _apply_readable(state, [call.readable for call in calls if call.readable])
    calls = [call for call in calls if call.recorded or call.live]
    is_live = all(call.live is not None for call in calls)
    edits = [call.live if is_live and call.live else call.recorded for call in calls]
    origins = {key: origin for call in calls for key, origin in call.origins.items()}
    encoder = Encoder(origins=origins, in_process=is_live)
    merged = base = _encoded(encoder, _touched(state, edits))
    for changes in edits:
        merged = _merge(base, merged, patched(base, changes))
    for name, exact in merged.items():
        stand_in_for_unstored(exact, f"state.{name}", origins)
        setattr(state, name, Decoder(f"state.{name}", hint_of(state, name), origins).decode(exact))


def _apply_readable(state: Any, calls: list[list[Change]]) -> None:
    merged = base = {name: to_old_data(value) for name, value in _touched(state, calls).items()}
    for changes in calls:
        merged = merge(base, merged, patch(clone(base), changes))
    for name, data in merged.items():
        set_field(state, name, data)


def _touched(state: Any, calls: list[list[Change]]) -> dict[str, Any]:
    names = dict.fromkeys(change[1][0] for changes in calls for change in changes)
    return {name: getattr(state, name) for name in names if hasattr(state, name)}


def _encoded(encoder: Encoder, fields: dict[str, Any]) -> dict[str, Any]:
    return {name: encoder.encode(value) for name, value in fields.items()}


def _merge(base: Any, first: Any, second: Any) -> Any:
    """Two edits of ``base``. A tuple or a date is one value, and of two such the second wins."""
    if is_same(first, base) or is_same(second, base):
        return second if is_same(first, base) else first
    if type(first) is type(second) is dict and first.get(KIND) == second.get(KIND):
        kind = first.get(KIND, "dict").partition(" ")[0]
        base = base if type(base) is dict and base.get(KIND) == first.get(KIND) else {}
        if kind in ("set", "frozenset"):
            return first | {CONTENT: merge(base.get(CONTENT), first[CONTENT], second[CONTENT])}
        if kind in _MERGED_NODES:
            keys = [k for k in first | second if k not in base or (k in first and k in second)]
            sides = (base, first, second)
            return {key: _merge(*(side.get(key, _ABSENT) for side in sides)) for key in keys}
    if type(first) is type(second) is list:
        if type(base) is list and _keeps_places(base, first) and _keeps_places(base, second):
            return [*map(_merge, base, first, second), *first[len(base) :], *second[len(base) :]]
        return merge(base, first, second)
    return first if second is _ABSENT else second


def _keeps_places(old: list[Any], new: list[Any]) -> bool:
    """Whether items were only changed where they stood, or added at the end."""
    return len(new) >= len(old) and not any(
        verb == "splice" and not path for verb, path, *_ in diff(old, new)
    )


def private_copy(value: Any, copies: dict[int, Any] | None = None) -> Any:
    """Copy all that can be stored and can change. Anything else, such as a lock, is shared."""
    cls: Any = type(value)
    if cls in _SIMPLE:
        return value
    copies = {} if copies is None else copies
    if id(value) in copies:
        return copies[id(value)]
    kind = None if cls in classes.BASES else classes.kind_of(cls)
    if isinstance(value, tuple) and (cls is tuple or (kind and not classes.attributes(value))):
        return classes.blank(cls, [private_copy(item, copies) for item in value])
    if cls is bytearray or (arrays.library_of(cls) and arrays.is_mutable(value)):
        return copies.setdefault(id(value), value.copy())
    if kind != "record" and not isinstance(value, dict | list | set | deque):
        return value
    twin = copies[id(value)] = copy.copy(value)
    if kind:
        classes.fill(
            twin, {k: private_copy(v, copies) for k, v in classes.attributes(value).items()}
        )
    if isinstance(twin, dict | list | deque):
        for key in twin if isinstance(twin, dict) else range(len(twin)):
            twin[key] = private_copy(twin[key], copies)
    return twin


@functools.lru_cache(maxsize=256)
def _copying_class(cls: Any) -> Any:
    def get(draft: Any, name: str) -> Any:
        own = vars(draft)
        if name.startswith("__"):  # copy and pickle probe for these on an empty instance
            raise AttributeError(name)
        if name not in own:
            own[name] = private_copy(getattr(own["_original"], name))
        return own[name]

    def member(name: str) -> property:
        return property(
            lambda draft: get(draft, name), lambda draft, v: vars(draft).update({name: v})
        )

    members = {f.name: member(f.name) for f in dataclasses.fields(cls)}
    return type(cls.__name__, (cls,), {**members, "__getattr__": get})
