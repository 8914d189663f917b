"""A JSON schema in the few words that a prompt has room for."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from qitos.core._schema import Shape, choices_of, target_of
from qitos.core.data import dumps


def type_text(schema: Any, root: Mapping[str, Any], depth: int = 0) -> str:
    """A type in brief, such as ``[{name: string}] | null``."""
    if not isinstance(schema, dict) or depth > 4:
        return "any"
    if "$ref" in schema:
        return type_text(target_of(schema["$ref"], root), root, depth + 1)
    if choices := choices_of(schema):
        return " | ".join(map(dumps, choices))
    if "anyOf" in schema:
        return " | ".join(type_text(option, root, depth + 1) for option in schema["anyOf"])
    if "oneOf" in schema or "allOf" in schema:
        texts = (type_text(member, root, depth) for member in Shape(schema, root).members)
        return " | ".join(dict.fromkeys(texts))
    if schema.get("items"):
        return f"[{type_text(schema['items'], root, depth + 1)}]"
    if schema.get("properties"):
        fields = (f"{k}: {type_text(v, root, depth + 1)}" for k, v in schema["properties"].items())
        return f"{{{', '.join(fields)}}}"
    kind = schema.get("type", "any")
    return kind if isinstance(kind, str) else " | ".join(kind)


def description_of(schema: Any) -> str:
    """What a parameter's schema says of it, or else what the members of its union say."""
    if not isinstance(schema, dict):
        return ""
    members = (member for key in ("anyOf", "oneOf", "allOf") for member in schema.get(key, ()))
    said = dict.fromkeys(filter(None, map(description_of, members)))
    return str(schema.get("description") or " ".join(said))
