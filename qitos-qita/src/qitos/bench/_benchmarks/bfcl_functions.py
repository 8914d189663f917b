"""BFCL's functions as tools, and its lists of allowed values as calls."""

from __future__ import annotations

import json
from collections.abc import Sequence
from typing import Any

from qitos.sdk import FunctionTool, ToolRegistry

Json = dict[str, Any]

_TYPES = {"dict": "object", "float": "number", "tuple": "array", "any": "string"}
_LANGUAGE_NAMES = {"java": "Java", "javascript": "JavaScript"}


def stand_ins(functions: Sequence[Json] = ()) -> ToolRegistry:
    """Tools that do nothing, for the functions of one BFCL task.

    Args:
        functions: Each has a name, a description, and a JSON schema as its parameters.
    """

    def do_nothing(**arguments: Any) -> str:
        return "The call was noted."

    registry = ToolRegistry()
    for function in functions:
        registry.register(FunctionTool(do_nothing, **function, read_only=True))
    return registry


def offered(function: Json, language: str) -> Json:
    """With a JSON schema. The checker takes Java's and JavaScript's values as source code."""
    parameters = function["parameters"]
    if language in _LANGUAGE_NAMES:
        properties = parameters["properties"].items()
        as_code = {name: _as_code(one, _LANGUAGE_NAMES[language]) for name, one in properties}
        parameters = parameters | {"properties": as_code}
    return {key: function[key] for key in ("name", "description")} | {
        "parameters": _schema(parameters)
    }


def reference_calls(truth: list[Json], functions: list[Json], language: str) -> list[Json]:
    """One right answer, from the values that each parameter may have."""
    calls = []
    for ((name, allowed),) in (call.items() for call in truth):
        declared = next(f["parameters"] for f in functions if f["name"] == name)
        arguments = {
            key: _chosen(next((value for value in values if value != ""), ""))
            for key, values in allowed.items()
            if key in declared["required"] or (values and "" not in values)
        }
        if language != "python":
            types = declared["properties"]
            arguments = {k: _source(v, types[k], language) for k, v in arguments.items()}
        calls.append({name: arguments})
    return calls


def _schema(declared: Json) -> Json:
    schema = {key: value for key, value in declared.items() if key != "optional"}
    schema["type"] = _TYPES.get(declared["type"], declared["type"])
    if "items" in schema:
        schema["items"] = _schema(schema["items"])
    if "properties" in schema:
        schema["properties"] = {name: _schema(one) for name, one in schema["properties"].items()}
    return schema


def _as_code(declared: Json, language: str) -> Json:
    note = f"A {language} value of the type {declared['type']}, written out as text."
    if "items" in declared:
        note += f" Its items have the type {declared['items']['type']}."
    if "properties" in declared:
        note += f" Its entries are {json.dumps(declared['properties'])}."
    default = {"default": declared["default"]} if "default" in declared else {}
    return {"type": "string", "description": f"{declared['description']} {note}", **default}


def _chosen(value: Any) -> Any:
    """In an object too, each key has a list of values, in which "" allows leaving it out."""
    if isinstance(value, list):
        return list(map(_chosen, value))
    if isinstance(value, dict):
        lists = {key: one if isinstance(one, list) else [one] for key, one in value.items()}
        return {key: values[0] for key, values in lists.items() if values and "" not in values}
    return value


def _source(value: Any, declared: Json, language: str) -> str:
    if isinstance(value, str):
        return value
    if language == "javascript":
        return json.dumps(value)
    if isinstance(value, dict):
        entries = "".join(f"put({json.dumps(k)}, {json.dumps(v)}); " for k, v in value.items())
        return f"new HashMap<String, Object>() {{{{ {entries}}}}}"
    if isinstance(value, list):
        item = declared["items"]
        is_list = declared["type"] == "ArrayList"
        items = ", ".join(
            json.dumps(one)
            if is_list and item["type"] == "String"
            else _source(one, item, language)
            for one in value
        )
        return f"new ArrayList<>(Arrays.asList({items}))" if is_list else f"new Object[]{{{items}}}"
    return json.dumps(value) + {"long": "L", "float": "f"}.get(declared["type"], "")
