"""What a JSON schema allows, with its references and combinations followed."""

from __future__ import annotations

import json
from collections.abc import Iterable, Mapping
from functools import cached_property
from typing import TYPE_CHECKING, Any, Protocol
from urllib.parse import unquote

from qitos.core._spelling import Spelled, as_numbers, holds_spelled, spelled_float

if TYPE_CHECKING:
    from qitos.core.action import Action

Schema = dict[str, Any]

_LINKS = ("$ref", "allOf", "anyOf", "oneOf")
_MAX_MEMBERS = 256  # unions inside allOf multiply
_KINDS = {
    bool: "boolean",
    int: "integer",
    float: "number",
    str: "string",
    list: "array",
    dict: "object",
    type(None): "null",
}
_IMPLIED_KINDS = {
    "properties": "object",
    "additionalProperties": "object",
    "items": "array",
    "prefixItems": "array",
}
_TIME_FORMATS = ("date", "date-time", "time", "duration")  # text, but a number means seconds


def target_of(reference: Any, root: Mapping[str, Any]) -> Any:
    """The part of ``root`` that a ``$ref`` points at, or None if it is not there."""
    if not isinstance(reference, str) or not reference.startswith("#"):
        return None
    found: Any = root
    for step in unquote(reference).split("/")[1:]:
        parts = {str(i): part for i, part in enumerate(found)} if type(found) is list else found
        key = step.replace("~1", "/").replace("~0", "~")
        found = parts.get(key) if isinstance(parts, Mapping) else None
    return found


class Shape:
    """A schema as a flat list of ``members``, one of which a value must be."""

    def __init__(self, schema: Any, root: Mapping[str, Any] | None = None) -> None:
        self.schema = schema
        self.root = root if root is not None else schema if isinstance(schema, dict) else {}
        self._parts: dict[str | int, Shape] = {}

    @cached_property
    def members(self) -> list[Schema]:
        return _members(self.schema, self.root, {}) or [{}]

    @cached_property
    def kinds(self) -> set[str]:
        """The JSON types that are named. It is empty if the schema names none."""
        return set().union(*map(_kinds_of, self.members))

    @cached_property
    def takes_anything(self) -> bool:
        return not all(map(_kinds_of, self.members))

    @cached_property
    def plain_types(self) -> set[type]:
        """The types of the scalars that need no decoding, whatever their value."""
        free = {kind for m in self.members if not choices_of(m) for kind in _kinds_of(m)}
        return {int, float, bool, type(None), *([str] if "string" in free else ())}

    def part(self, key: str | int) -> Shape:
        """The shape of a field by its name, or of an item by its index."""
        if isinstance(key, int):
            key = min(key, self._fixed_items)
        elif key not in self._parts and not any(key in _properties(m) for m in self.members):
            key = ""  # all other fields are alike
        if key not in self._parts:
            find = _item if isinstance(key, int) else _field
            options = [found for m in self.members if (found := find(m, key)) is not None]
            self._parts[key] = Shape({"anyOf": options}, self.root)
        return self._parts[key]

    def tagged(self, fields: Mapping[str, Any]) -> Shape:
        """The members of a tagged union whose tags agree with ``fields``."""
        if len(self.members) == 1:
            return self
        agreeing = [member for member in self.members if self._agrees(member, fields)]
        return Shape({"anyOf": agreeing}, self.root) if agreeing else self

    def fits(self, value: Any) -> bool:
        """Whether ``value`` is of a type, or among the choices, that the schema allows."""
        if not any(_allows(member, value) for member in self.members):
            return False
        if self.takes_anything or not isinstance(value, list | dict):
            return True
        return all(shape._converts(item) for _, item, shape in self._inside(value))

    def read_text(self, text: str) -> Any:
        """Markup's text, or the list, object or null that it spells if that is allowed too."""
        if "string" not in self.kinds or not self.kinds & {"array", "object", "null"}:
            return text
        value = read_json(text)
        return value if is_structure(value) and self.fits(value) else text

    def decode(self, value: Any) -> Any:
        """``value`` with each text that the schema refuses read as JSON, if it then fits."""
        if type(value) in self.plain_types:
            return value
        if isinstance(value, str):
            if self.fits(value) or not self.fits(decoded := read_json(value)):
                return value  # validation then says what was expected
            value = decoded
        if self.takes_anything or type(value) not in (list, dict):
            return value
        parts = {key: shape.decode(item) for key, item, shape in self._inside(value)}
        return parts if isinstance(value, dict) else list(parts.values())

    def settle(self, value: Any) -> Any:
        """``value`` with each spelled number as text where text is wanted, or else as a number."""
        if isinstance(value, Spelled):
            return value.as_text() if self._wants_text(value) else value.as_number()
        if not holds_spelled(value) or not self.kinds:
            return as_numbers(value)
        parts = {
            key.as_text() if isinstance(key, Spelled) else key: shape.settle(item)
            for key, item, shape in self._inside(value)
        }
        return parts if isinstance(value, dict) else list(parts.values())

    @cached_property
    def _fixed_items(self) -> int:
        return max(len(_leading_items(member)) for member in self.members)

    def _inside(self, value: list[Any] | dict[Any, Any]) -> list[tuple[Any, Any, Shape]]:
        if isinstance(value, list):
            return [(index, item, self.part(index)) for index, item in enumerate(value)]
        shape = self.tagged(value)
        return [(key, item, shape.part(str(key))) for key, item in value.items()]

    def _agrees(self, member: Schema, fields: Mapping[str, Any]) -> bool:
        for name, schema in _properties(member).items():
            tag = Shape(schema, self.root)
            is_tag = name in fields and all(choices_of(option) for option in tag.members)
            if is_tag and not tag._converts(fields[name]):
                return False
        return True

    def _converts(self, value: Any) -> bool:
        if _kind_of(value) in ("integer", "number") and self.fits(str(value)):
            return True
        return self.fits(value) or (isinstance(value, str) and self.fits(read_json(value)))

    def _wants_text(self, number: Spelled) -> bool:
        if not any(
            "string" in _kinds_of(member) and member.get("format") not in _TIME_FORMATS
            for member in self.members
        ):
            return False
        # A Decimal takes numbers too, but a float may have dropped some of its digits.
        return not self.fits(number) or _is_rounded(number)


class _HasSchema(Protocol):
    @property
    def parameters(self) -> Schema: ...


def settle_numbers(actions: Iterable[Action], tools: Mapping[str, _HasSchema]) -> None:
    """Settle each action's arguments now, so that rules and records see what will be used."""
    for action in actions:
        if holds_spelled(action.args):
            full = (spec for name, spec in tools.items() if name.endswith(f".{action.name}"))
            spec = tools.get(action.name) or next(full, None)
            action.args = Shape(spec and spec.parameters).settle(action.args)


def read_json(text: str) -> Any:
    """What ``text`` spells in JSON, or else ``text``."""
    try:
        return json.loads(text, parse_float=spelled_float)
    except (ValueError, RecursionError):
        return text


def has_rounded(value: Any) -> bool:
    """Whether what ``read_json`` gave holds a number with more digits than a float keeps."""
    if isinstance(value, list | dict):
        return any(map(has_rounded, value.values() if isinstance(value, dict) else value))
    return isinstance(value, Spelled) and _is_rounded(value)


def is_structure(value: Any) -> bool:
    """Whether a value is a list, a dict or None, and so no plain text or number."""
    return value is None or isinstance(value, list | dict)


def choices_of(schema: Mapping[str, Any]) -> list[Any]:
    return [schema["const"]] if "const" in schema else list(schema.get("enum") or ())


def _members(schema: Any, root: Mapping[str, Any], known: dict[str, list[Schema]]) -> list[Schema]:
    if not isinstance(schema, dict):
        return [{}]
    if schema.keys().isdisjoint(_LINKS):
        return [schema]
    demands = [_members(part, root, known) for part in schema.get("allOf", ())]
    for options in filter(None, (schema.get("anyOf"), schema.get("oneOf"))):
        demands.append([member for part in options for member in _members(part, root, known)])
    if isinstance(reference := schema.get("$ref"), str):
        if reference not in known:
            known[reference] = []  # a union that includes itself gains nothing by it
            known[reference] = _members(target_of(reference, root), root, known)
        demands.append(known[reference])
    found = [{key: value for key, value in schema.items() if key not in _LINKS}]
    for demand in demands:
        found = [_both(first, second) for first in found for second in demand]
        if len(found) > _MAX_MEMBERS:
            found = [*found[:_MAX_MEMBERS], {}]
    return found


def _both(first: Schema, second: Schema) -> Schema:
    ours, theirs = _properties(first), _properties(second)
    shared = {name: {"allOf": [ours[name], theirs[name]]} for name in ours if name in theirs}
    return second | first | ({"properties": theirs | ours | shared} if ours and theirs else {})


def _properties(member: Schema) -> Schema:
    return member.get("properties") or {}


def _field(member: Schema, name: Any) -> Any:
    others = member.get("additionalProperties")
    if others is None and len(patterns := member.get("patternProperties", {})) == 1:
        [others] = patterns.values()
    return _properties(member).get(name, others or None)


def _leading_items(member: Schema) -> list[Any]:
    items = member.get("prefixItems", member.get("items"))
    return items if isinstance(items, list) else []


def _item(member: Schema, index: Any) -> Any:
    if index < len(leading := _leading_items(member)):
        return leading[index]
    return items if isinstance(items := member.get("items"), dict) else None


def _kind_of(value: Any) -> str | None:
    return next((kind for cls, kind in _KINDS.items() if isinstance(value, cls)), None)


def _kinds_of(member: Schema) -> set[str]:
    if named := member.get("type"):
        kinds = {named} if isinstance(named, str) else set(named)
        return kinds | {"null"} if member.get("nullable") else kinds
    implied = {kind for key, kind in _IMPLIED_KINDS.items() if key in member}
    return implied | set(filter(None, map(_kind_of, choices_of(member))))


def _allows(member: Schema, value: Any) -> bool:
    kinds, kind = _kinds_of(member), _kind_of(value)
    if kinds and kind not in kinds and not (kind == "integer" and "number" in kinds):
        return False
    return not (choices := choices_of(member)) or value in choices


def _is_rounded(number: Spelled) -> bool:
    from decimal import Decimal

    is_decimal = isinstance(number, float) and number.spelling[-1].isdigit()
    return is_decimal and Decimal(number.spelling.replace("_", "")) != Decimal(repr(number))
