"""A function's parameters as a JSON schema, checked and converted by pydantic."""

from __future__ import annotations

import functools
import inspect
import json
import sys
import typing
from collections.abc import Callable, Mapping
from functools import cached_property
from typing import Any

from qitos.core.data import shorten, to_data
from qitos.core.errors import did_you_mean
from qitos.core.revive import resolve_annotation

_ALWAYS_INJECTED = ("runtime_context", "env", "ops", "file_ops", "process_ops")


class Parameters:
    """The keyword parameters of a callable, less those named in ``hidden``."""

    def __init__(self, function: Callable[..., Any], hidden: tuple[str, ...] = ()) -> None:
        parameters = inspect.signature(function).parameters.values()
        self.function = function
        self.takes_any = any(p.kind is p.VAR_KEYWORD for p in parameters)
        self.named = {
            p.name: p
            for p in parameters
            if p.kind in (p.POSITIONAL_OR_KEYWORD, p.KEYWORD_ONLY) and p.name not in hidden
        }

    @cached_property
    def hints(self) -> dict[str, Any]:
        target = self.function.__init__ if inspect.isclass(self.function) else self.function
        target = inspect.unwrap(getattr(target, "func", target))
        module = sys.modules.get(getattr(self.function, "__module__", ""))
        namespace = {**getattr(module, "__dict__", {}), **getattr(target, "__globals__", {})}
        return {
            name: Any if p.annotation is p.empty else resolve_annotation(p.annotation, namespace)
            for name, p in self.named.items()
        }

    def validate(self, values: Mapping[str, Any], noun: str) -> dict[str, Any]:
        """Convert ``values``, or raise a ``ValueError`` that lists every problem."""
        import pydantic

        converted, problems = {}, []
        for name, value in values.items():
            if name not in self.named:
                converted[name] = value
                if not self.takes_any:
                    hint = did_you_mean(str(name), self.named).rstrip("?").lower()
                    problems.append(
                        f'unknown {noun} "{name}"' + (f" ({hint[1:]}?)" if hint else "")
                    )
                continue
            try:
                is_default = value is None and self.named[name].default is None
                converted[name] = (
                    value if is_default else self._adapters[name].validate_python(value)
                )
            except pydantic.ValidationError as error:
                detail = error.errors()[0]
                place = "".join(f"[{part}]" for part in detail["loc"] if isinstance(part, int))
                inner = [part for part in detail["loc"][-1:] if isinstance(part, str)]
                place += f".{inner[0]}" if inner and isinstance(value, dict | list) else ""
                got = shorten(json.dumps(to_data(detail["input"], 200), ensure_ascii=False), 80)
                problems.append(f"{name}{place}: {detail['msg']}, got {got}")
        problems += [f'missing {noun} "{name}"' for name in self.required if name not in values]
        if problems:
            raise ValueError("; ".join(problems[:5]))
        return converted

    @cached_property
    def required(self) -> list[str]:
        return [name for name, p in self.named.items() if p.default is p.empty]

    @cached_property
    def docstring(self) -> tuple[str, dict[str, str]]:
        """The description, and what is said of each parameter."""
        import docstring_parser

        parsed = docstring_parser.parse(inspect.getdoc(self.function) or "")
        notes = {p.arg_name: " ".join((p.description or "").split()) for p in parsed.params}
        return (parsed.description or "").strip(), notes

    def schema(self) -> dict[str, Any]:
        properties, definitions = {}, {}
        for name, parameter in self.named.items():
            properties[name] = schema = _json_schema(self._adapters[name])
            definitions.update(schema.pop("$defs", {}))
            if note := self.docstring[1].get(name):
                schema.setdefault("description", note)
            if parameter.default is not parameter.empty and parameter.default is not None:
                default = to_data(parameter.default)
                if not (isinstance(default, str) and default.startswith("<")):
                    schema["default"] = default
        extras = {"required": self.required, "$defs": definitions}
        extras = {key: value for key, value in extras.items() if value}
        open_ended = {"additionalProperties": True} if self.takes_any else {}
        return {"type": "object", "properties": properties, **extras, **open_ended}

    @cached_property
    def _adapters(self) -> dict[str, Any]:
        return {name: _adapter(hint) for name, hint in self.hints.items()}


def _adapter(hint: Any) -> Any:
    from pydantic import ConfigDict, PydanticUserError, TypeAdapter
    from pydantic_core import SchemaError

    config = ConfigDict(arbitrary_types_allowed=True, coerce_numbers_to_str=True)
    for attempt in (config, None):  # a dataclass or model brings a config of its own
        try:
            adapter = TypeAdapter(hint, config=attempt)
        except (PydanticUserError, SchemaError, TypeError):
            continue
        if adapter.pydantic_complete:
            return adapter
    return TypeAdapter(Any)  # a type that pydantic cannot check, such as a Protocol


def _json_schema(adapter: Any) -> dict[str, Any]:
    from pydantic import PydanticInvalidForJsonSchema

    try:
        return dict(adapter.json_schema())
    except PydanticInvalidForJsonSchema:
        return {}


class ToolSignature(Parameters):
    """A tool's parameters: those that the model gives, and those that the engine injects."""

    def __init__(self, function: Callable[..., Any], declared_ops: tuple[str, ...]) -> None:
        everything = Parameters(function)
        names = (*_ALWAYS_INJECTED, *(f"{group}_ops" for group in declared_ops))
        self.injected = tuple(
            name
            for name in everything.named
            if name in names and not (name == "env" and _is_text(everything.hints[name]))
        )
        asked = (name.removesuffix("_ops") for name in self.injected if name.endswith("_ops"))
        self.required_ops = tuple(dict.fromkeys((*declared_ops, *asked)))
        super().__init__(function, self.injected)

    @classmethod
    def of(cls, function: Callable[..., Any], declared_ops: tuple[str, ...]) -> ToolSignature:
        """Shared by every instance of a toolset, since building validators is slow."""
        plain = getattr(function, "__func__", function)
        if not inspect.isfunction(plain):
            return cls(function, declared_ops)
        return _shared_signature(plain, plain is not function, declared_ops)

    @property
    def description(self) -> str:
        return self.docstring[0]

    def convert(self, args: Mapping[str, Any], schema: Mapping[str, Any]) -> dict[str, Any]:
        properties = schema.get("properties", {})
        for name in self.injected:
            if name in args:
                raise ValueError(f'unknown argument "{name}"')
        for name in schema.get("required", ()):
            if name not in args and name not in self.named:
                raise ValueError(f'missing argument "{name}"')
        decoded = {k: _decode_text(v, properties.get(k), schema) for k, v in args.items()}
        return self.validate(decoded, "argument")

    def inject(self, context: Mapping[str, Any]) -> dict[str, Any]:
        special = {"runtime_context": context, "env": context.get("env"), "ops": context["ops"]}
        return {
            name: special[name] if name in special else context["ops"][name.removesuffix("_ops")]
            for name in self.injected
        }


@functools.lru_cache(maxsize=2048)
def _shared_signature(
    function: Any, is_method: bool, declared_ops: tuple[str, ...]
) -> ToolSignature:
    return ToolSignature(function.__get__(object()) if is_method else function, declared_ops)


def _is_text(hint: Any) -> bool:
    """``env: str`` is an ordinary argument, not a request for the run's env."""
    return hint is str or str in typing.get_args(hint) or typing.get_origin(hint) is typing.Literal


def _decode_text(value: Any, schema: Any, root: Mapping[str, Any]) -> Any:
    """Text formats give every value as a string. Read it as JSON where no string is wanted."""
    if not isinstance(value, str) or _admits_text(schema, root):
        return value
    try:
        return json.loads(value)
    except (ValueError, RecursionError):
        return value  # validation then says what was expected


def _admits_text(schema: Any, root: Mapping[str, Any]) -> bool:
    if not isinstance(schema, dict):
        return True
    if "$ref" in schema:
        schema = root.get("$defs", {}).get(schema["$ref"].rpartition("/")[2], {})
    if options := schema.get("anyOf") or schema.get("oneOf"):
        return any(_admits_text(option, root) for option in options)
    return "string" in schema.get("type", "string")
