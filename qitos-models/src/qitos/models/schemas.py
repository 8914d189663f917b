"""A JSON Schema, cut down to what a server can hold a reply to.

What a server cannot enforce moves into the description, where the model still reads it. The reply
may then break such a rule, so a caller checks it against the schema that it gave.
"""

from __future__ import annotations

import re
from dataclasses import dataclass
from typing import Any

from qitos.models.dialect import Json
from qitos.sdk import ConfigError, dumps

_EVERYWHERE = """type title description enum properties required additionalProperties items anyOf
    $ref $defs format"""
_FORMATS = "date-time time date duration email hostname ipv4 ipv6 uuid"
_SYNONYMS = {"oneOf": "anyOf", "definitions": "$defs"}
_NOT_FOR_THE_MODEL = ("$schema", "$comment", "discriminator")


class _OpenSchema(Exception):
    """Some value may have any keys, which closing its object would forbid."""


@dataclass(frozen=True)
class SchemaRules:
    """``closes`` forbids unnamed properties, and ``requires_all`` leaves none optional."""

    keywords: frozenset[str]
    formats: frozenset[str]
    closes: bool = False
    requires_all: bool = False

    def fit(self, schema: Json) -> Json | None:
        """``schema`` within these rules, or None if that would forbid every useful reply."""
        try:
            fitted: Json = self._node(schema)
        except _OpenSchema:
            return None
        return fitted

    def _node(self, schema: Any) -> Any:
        if not isinstance(schema, dict):
            return self._shaped(schema)
        node = _plainer(schema)
        if "$ref" in node:  # servers take nothing beside a reference
            node = {key: node[key] for key in ("$ref", "$defs") if key in node}
        kept = {key: self._member(key, v) for key, v in node.items() if self._takes(key, v)}
        rest = {k: v for k, v in node.items() if k not in kept and k not in _NOT_FOR_THE_MODEL}
        if rest:
            kept["description"] = f"{kept.get('description', '')} {dumps(rest)}".lstrip()
        return self._shaped(kept)

    def _takes(self, key: str, value: Any) -> bool:
        if key == "format":
            return value in self.formats
        return key in self.keywords

    def _member(self, key: str, value: Any) -> Any:
        if key in ("properties", "$defs"):
            return {name: self._node(inner) for name, inner in value.items()}
        if key in ("anyOf", "allOf", "prefixItems"):
            return [self._node(inner) for inner in value]
        if key in ("items", "additionalProperties") and isinstance(value, dict):
            return self._node(value)
        return value

    def _shaped(self, node: Any) -> Any:
        if not self.closes:
            return node
        if node in (True, False) or node.keys().isdisjoint(
            ("type", "enum", "anyOf", "allOf", "$ref", "properties")
        ):
            raise _OpenSchema
        if "properties" not in node and "object" not in (node.get("type") or ()):
            return node
        if node.get("additionalProperties", "properties" not in node):
            raise _OpenSchema
        properties = node.get("properties", {})
        required = {"required": list(properties)} if self.requires_all else {}
        closed = {"properties": properties, "additionalProperties": False, **required}
        return {"type": "object", **node, **closed}


def _plainer(schema: Json) -> Json:
    node = {_SYNONYMS.get(key, key): value for key, value in schema.items()}
    if len(node.get("allOf", ())) == 1:
        node = _plainer(node.pop("allOf")[0]) | node
    if "const" in node:
        node["enum"] = [node.pop("const")]
    if "$ref" in node:
        node["$ref"] = node["$ref"].replace("#/definitions/", "#/$defs/")
    return node


def _words(*texts: str) -> frozenset[str]:
    return frozenset(" ".join(texts).split())


_BOUNDS = "minimum maximum minItems maxItems"
OPENAI_STRICT = SchemaRules(
    _words(_EVERYWHERE, _BOUNDS, "exclusiveMinimum exclusiveMaximum multipleOf pattern"),
    _words(_FORMATS),
    closes=True,
    requires_all=True,
)
ANTHROPIC = SchemaRules(_words(_EVERYWHERE, "allOf"), _words(_FORMATS, "uri"), closes=True)
GEMINI = SchemaRules(
    _words(_EVERYWHERE, _BOUNDS, "prefixItems propertyOrdering $id $anchor"),
    _words("date-time date time"),
)


def schema_of(response_format: Any) -> Json | None:
    """The schema that a ``response_format`` asks for, or None for plain text."""
    match response_format:
        case {"type": "text"}:
            return None
        case {"type": "json_object"}:
            return {"type": "object"}
        case {"type": "json_schema", "json_schema": {"schema": dict() as schema}}:
            return schema
    raise ConfigError(
        'response_format is like {"type": "json_schema", "json_schema": {"schema": {...}}}.'
    )


def for_openai(response_format: Any) -> Any:
    """A ``response_format`` with a legal name and, if it is strict, a schema that can be."""
    match response_format:
        case {"type": "json_schema", "json_schema": {"schema": dict() as schema} as wanted}:
            name = re.sub(r"[^A-Za-z0-9_-]", "_", str(wanted.get("name") or "reply"))[:64]
            changes: Json = {"name": name}
            if wanted.get("strict"):
                fitted = OPENAI_STRICT.fit(schema)
                changes |= {"schema": fitted} if fitted else {"strict": False}
            return {**response_format, "json_schema": {**wanted, **changes}}
    return response_format
