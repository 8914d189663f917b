"""A JSON Schema of config files, made from the installed plugins."""

from __future__ import annotations

import logging
from typing import Any

from qitos.config._keys import CONFIG_KEYS
from qitos.core._signature.parameters import Parameters
from qitos.core.errors import ConfigError
from qitos.core.history import HistoryPolicy
from qitos.engine._approval import Permissions
from qitos.engine._user import SimulatedUser
from qitos.plugins import catalog, options_of

log = logging.getLogger("qitos")

_VARIABLE = {"type": "string", "pattern": r"\$\{"}
_OBJECTS = {"history_policy": HistoryPolicy, "permissions": Permissions, "user": SimulatedUser}


def config_schema() -> dict[str, Any]:
    definitions: dict[str, Any] = {}
    properties = {}
    for name, key in CONFIG_KEYS.items():
        shape: dict[str, Any] = {"anyOf": [{"type": key.type}, _VARIABLE]}
        if key.type == "spec":
            shape = {"type": ["string", "object"]}
        if key.kind:
            definitions[key.kind] = _spec_schema(key.kind, key.default_use, definitions)
            shape = {"$ref": f"#/$defs/{key.kind}"}
        if key.type == "array":
            shape = {"anyOf": [{"type": "array", "items": shape}, shape]}
        if name in _OBJECTS:
            shape = _closed(Parameters(_OBJECTS[name]).schema(), definitions)
        properties[name] = {"description": key.description, **shape}
    return {
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        "title": "QitOS config",
        "type": "object",
        "properties": properties,
        "additionalProperties": False,
        "$defs": definitions,
    }


def _spec_schema(kind: str, default: str | None, definitions: dict[str, Any]) -> dict[str, Any]:
    components = list(catalog()[kind])
    other_name = {"type": "string", "pattern": r"[:/]|\$\{"}
    choices: list[Any] = [{"const": c.name, "description": c.summary} for c in components]
    choices += [
        other_name,
        {"type": "object", "properties": {"use": other_name}, "required": ["use"]},
    ]
    for component in components:
        options: dict[str, Any] = {"type": "object", "properties": {}, "additionalProperties": True}
        try:
            if component.status()[0] == "ok" and kind != "family":
                options = _closed(
                    options_of(kind, f"{component.distribution}/{component.name}"), definitions
                )
        except ConfigError as error:
            log.warning("Its options are left out: %s", error)
        options["properties"] |= {"use": {"const": component.name}}
        options["properties"] |= {"namespace": {"type": "string"}} if kind == "toolset" else {}
        needed = [
            name for name in options.get("required", ()) if name not in ("llm", "workspace_root")
        ]
        options["required"] = needed + ([] if component.name == default else ["use"])
        choices.append(options)
    return {"anyOf": choices}


def _closed(schema: dict[str, Any], definitions: dict[str, Any]) -> dict[str, Any]:
    """Refuse unknown options, and let any option be a ``${VAR}``."""
    definitions.update(schema.pop("$defs", {}))
    for name, option in schema["properties"].items():
        notes = {key: option[key] for key in ("description", "default") if key in option}
        schema["properties"][name] = {**notes, "anyOf": [option, _VARIABLE]}
    return {"additionalProperties": False, **schema}
