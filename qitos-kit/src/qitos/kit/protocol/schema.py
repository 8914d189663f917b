"""JSON schemas for constrained decoding."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from qitos.sdk import ToolSpec

Schema = dict[str, Any]


def record(properties: Schema, optional: Sequence[str] = ()) -> Schema:
    return {
        "type": "object",
        "properties": properties,
        "required": [name for name in properties if name not in optional],
        "additionalProperties": False,
    }


def decision_schema(tools: Sequence[ToolSpec]) -> Schema:
    """A call of one of ``tools``, several calls, or an answer."""
    definitions: Schema = {}
    choices: Schema = {}
    if tools:
        calls = [_call(tool, f"tool{index}", definitions) for index, tool in enumerate(tools)]
        definitions["call"] = {"anyOf": calls}
        call = {"$ref": "#/$defs/call"}
        choices = {"action": call, "actions": {"type": "array", "items": call, "minItems": 1}}
    choices["final_answer"] = {"type": "string", "minLength": 1}
    replies = [
        record({"thought": {"type": "string"}, key: schema}, optional=["thought"])
        for key, schema in choices.items()
    ]
    return {"type": "object", "anyOf": replies} | ({"$defs": definitions} if definitions else {})


def _call(tool: ToolSpec, prefix: str, definitions: Schema) -> Schema:
    """Each tool's definitions move to the root under its own prefix, since names may clash."""
    args = _renamed(tool.parameters, prefix)
    for section in ("$defs", "definitions"):
        definitions |= {f"{prefix}_{name}": part for name, part in args.pop(section, {}).items()}
    definitions[prefix] = {"additionalProperties": False, **args}
    return record({"name": {"const": tool.name}, "args": {"$ref": f"#/$defs/{prefix}"}})


def _renamed(schema: Any, prefix: str) -> Any:
    if isinstance(schema, list):
        return [_renamed(item, prefix) for item in schema]
    if not isinstance(schema, dict):
        return schema
    copy = {key: _renamed(value, prefix) for key, value in schema.items()}
    if isinstance(target := schema.get("$ref"), str) and target.startswith("#"):
        section, _, name = target[2:].partition("/")
        is_definition = section in ("$defs", "definitions")
        copy["$ref"] = f"#/$defs/{prefix}" + (f"_{name}" if is_definition else target[1:])
    return copy
