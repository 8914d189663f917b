"""A tool's schema as one object, since model servers refuse a union at its root."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from qitos.core._schema import Schema, target_of
from qitos.core.data import dumps

_NOT_AT_THE_ROOT = ("$ref", "allOf", "anyOf", "oneOf", "enum", "const", "not")
_MAX_DEPTH = 6


def as_one_object(description: str, schema: Schema) -> tuple[str, Schema]:
    """A schema with the properties of every branch, and a description that says the rest."""
    if schema.keys().isdisjoint(_NOT_AT_THE_ROOT):
        return description, schema
    rules: list[str] = []
    properties, required = _merged(schema, schema, rules, 0)
    kept = {key: value for key, value in schema.items() if key not in _NOT_AT_THE_ROOT}
    merged = kept | {"type": "object", "properties": properties, "required": required}
    return " ".join([description, *dict.fromkeys(rules)]).strip(), merged


def _merged(schema: Any, root: Schema, rules: list[str], depth: int) -> tuple[Schema, list[str]]:
    """All its properties, and those that every call needs. What is lost goes into ``rules``."""
    if not isinstance(schema, dict) or depth > _MAX_DEPTH:
        return {}, []
    properties, required = dict(schema.get("properties", {})), list(schema.get("required", ()))
    for part in (target_of(schema.get("$ref"), root), *schema.get("allOf", ())):
        more, needed = _merged(part, root, rules, depth + 1)
        properties, required = _with_all(properties, more), required + needed
    for union in filter(None, (schema.get("anyOf"), schema.get("oneOf"))):
        branches = [_merged(branch, root, rules, depth + 1) for branch in union]
        properties = _with_all(properties, _of_any([offered for offered, _ in branches]))
        required += [name for name in branches[0][1] if all(name in b[1] for b in branches)]
        forms = (_form(*branch) for branch in branches)
        rules.append(f"Give the arguments of one of these forms: {' or '.join(forms)}.")
    if rest := {key: schema[key] for key in ("enum", "const", "not") if key in schema}:
        rules.append(f"The arguments must also meet the schema {dumps(rest)}.")
    return properties, list(dict.fromkeys(required))


def _with_all(properties: Schema, more: Schema) -> Schema:
    differing = [name for name in more if properties.get(name, more[name]) != more[name]]
    return properties | more | {n: {"allOf": [properties[n], more[n]]} for n in differing}


def _of_any(branches: list[Schema]) -> Schema:
    options: dict[str, list[Any]] = {}
    for name, schema in (item for branch in branches for item in branch.items()):
        if schema not in options.setdefault(name, []):
            options[name].append(schema)
    return {name: {"anyOf": some} if some[1:] else some[0] for name, some in options.items()}


def _form(properties: Mapping[str, Any], required: list[str]) -> str:
    """One branch in brief: ``(kind="page", id, title?)``."""

    def argument(name: str) -> str:
        match properties.get(name):
            case {"const": tag} | {"enum": [tag]}:
                return f"{name}={dumps(tag)}"
        return name if name in required else f"{name}?"

    return f"({', '.join(map(argument, dict.fromkeys([*properties, *required])))})"
