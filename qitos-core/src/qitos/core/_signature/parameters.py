"""A function's parameters as a JSON schema, checked and converted by pydantic."""

from __future__ import annotations

import functools
import inspect
import logging
import re
from collections.abc import Callable, Mapping
from functools import cached_property
from typing import Any

from qitos.core._schema import Shape, read_json
from qitos.core._signature.callables import bound_names, docstring_of, name_of, signature_of
from qitos.core._signature.hints import Namespace
from qitos.core._signature.injection import is_injected
from qitos.core._signature.keywords import TypedKeywords
from qitos.core._signature.misspelt import misspelt_fields
from qitos.core._signature.parameter import Parameter, complaint
from qitos.core._spelling import holds_spelled
from qitos.core.errors import ConfigError, did_you_mean

log = logging.getLogger("qitos")

_ANYTHING = Shape({})
_UNTYPED = re.compile(r"\b(?:_empty|Any|object|args)\W*$")


class Parameters:
    """The keyword parameters of a callable, less those named in ``hidden``."""

    def __init__(self, function: Callable[..., Any], hidden: tuple[str, ...] = ()) -> None:
        self.function = function
        self._signature = signature_of(function)
        declared = self._signature.parameters.values()
        self.takes_any = any(p.kind is p.VAR_KEYWORD for p in declared)
        self.named = {p.name: p for p in declared if self._offers(p) and p.name not in hidden}

    @cached_property
    def hints(self) -> dict[str, Any]:
        return {name: parameter.hint for name, parameter in self._parameters.items()}

    def validate(self, values: Mapping[str, Any], noun: str) -> dict[str, Any]:
        """Convert ``values``, or raise a ``ValueError`` that lists every problem."""
        converted, problems = {}, []
        for key, value in values.items():
            if parameter := self._by_key.get(key):
                try:
                    converted[parameter.name] = self._convert(parameter, value)
                except ValueError as error:
                    problems.append(f"{key}{error}")
            elif self.takes_any:
                converted[key] = self._settled(value, _ANYTHING)
            else:
                hint = did_you_mean(str(key), self.named).rstrip("?").lower()
                problems.append(f'unknown {noun} "{key}"' + (f" ({hint[1:]}?)" if hint else ""))
        absent = [
            p for p in self._parameters.values() if p.name not in values and p.label not in values
        ]
        problems += [f'missing {noun} "{p.label}"' for p in absent if p.is_required]
        if problems:
            raise ValueError("; ".join(problems[:5]))
        for parameter in absent:
            if parameter.field:
                converted[parameter.name] = parameter.field.get_default(
                    call_default_factory=True, validated_data=converted
                )
        return converted

    @cached_property
    def required(self) -> list[str]:
        return [p.label for p in self._parameters.values() if p.is_required]

    @cached_property
    def docstring(self) -> tuple[str, dict[str, str]]:
        """The description, and what is said of each parameter."""
        from qitos.core._signature.docstrings import read_docstring

        documented = [*self._signature.parameters, *bound_names(self.function)]
        return read_docstring(docstring_of(self.function), documented)

    def schema(self) -> dict[str, Any]:
        properties: dict[str, Any] = {}
        definitions: dict[str, Any] = {}
        notes = self.docstring[1]
        for name, parameter in self._parameters.items():
            note = notes.get(name) or notes.get(f"*{name}", "")
            schema = parameter.schema(note)
            if any(definitions.get(k, part) != part for k, part in schema.get("$defs", {}).items()):
                schema = parameter.schema(note, prefix=f"{name}__")  # another type has the name
            definitions.update(schema.pop("$defs", {}))
            properties[parameter.label] = schema
        extras = {"required": self.required, "$defs": definitions}
        extras = {key: value for key, value in extras.items() if value}
        open_ended = {"additionalProperties": True} if self.takes_any else {}
        return {"type": "object", "properties": properties, **extras, **open_ended}

    def _offers(self, parameter: inspect.Parameter) -> bool:
        return parameter.kind in (parameter.POSITIONAL_OR_KEYWORD, parameter.KEYWORD_ONLY)

    @cached_property
    def _namespace(self) -> Namespace:
        return Namespace(self.function)

    @cached_property
    def _parameters(self) -> dict[str, Parameter]:
        return {name: Parameter(declared, self._namespace) for name, declared in self.named.items()}

    @cached_property
    def _by_key(self) -> dict[str, Parameter]:
        return self._parameters | {p.label: p for p in self._parameters.values()}

    def _convert(self, parameter: Parameter, value: Any) -> Any:
        import pydantic

        if parameter.is_exempt(value):
            return self._settled(value, _ANYTHING)
        if parameter.problem:
            log.warning("%s is not checked: %s.", self._place(parameter), parameter.problem)
            return self._settled(value, _ANYTHING)
        try:
            settled = self._settled(value, parameter.shape) if holds_spelled(value) else value
            return parameter.convert(settled)
        except pydantic.ValidationError as error:
            raise ValueError(complaint(error, value)) from None

    def _settled(self, value: Any, shape: Shape) -> Any:
        """A spec keeps its spellings, for the factory that it names."""
        specs = value if isinstance(value, list) else [value]
        is_spec = any(isinstance(spec, dict) and "use" in spec for spec in specs)
        return value if is_spec else shape.settle(value)

    def _place(self, parameter: Parameter) -> str:
        return f'The parameter "{parameter.name}" of {name_of(self.function)}'


class ToolSignature(Parameters):
    """A tool's parameters: those that the model gives, and those that the engine injects.

    What a partial has bound is neither. ``owner`` is the class of a method.
    """

    def __init__(
        self, function: Callable[..., Any], declared_ops: tuple[str, ...], owner: type | None = None
    ) -> None:
        self.bound = bound_names(function)
        super().__init__(function, tuple(self.bound))
        self._namespace, self._last_shape = Namespace(function, owner), _ANYTHING
        self.injected = tuple(
            name for name, p in self._parameters.items() if is_injected(p, declared_ops)
        )
        for name in self.injected:
            del self.named[name], self._parameters[name]
        if "runtime_context" in self.named:
            raise ConfigError(
                f'{name_of(function)}: "runtime_context" is the name of the mapping that the '
                "engine gives a tool. Rename the parameter."
            )
        asked = (name.removesuffix("_ops") for name in self.injected if name.endswith("_ops"))
        self.required_ops = tuple(dict.fromkeys((*declared_ops, *asked)))

    @classmethod
    def of(cls, function: Callable[..., Any], declared_ops: tuple[str, ...]) -> ToolSignature:
        """Shared by every instance of a toolset, since building validators is slow."""
        plain = getattr(function, "__func__", function)
        if not inspect.isfunction(plain):
            return cls(function, declared_ops)
        holder = getattr(function, "__self__", None)
        owner: Any = holder if inspect.isclass(holder) else type(holder)
        return _shared_signature(plain, None if plain is function else owner, declared_ops)

    @property
    def description(self) -> str:
        return self.docstring[0]

    def schema(self) -> dict[str, Any]:
        """Raises ``ConfigError`` if a value that every call needs could not be checked."""
        for parameter in self._parameters.values():
            if why := parameter.why_unchecked:
                log.warning("%s is not checked: %s.", self._place(parameter), why)
            elif parameter.problem and parameter.is_required:
                raise ConfigError(f"{self._place(parameter)} is refused: {parameter.problem}.")
            elif parameter.problem:
                log.warning("%s cannot be given: %s.", self._place(parameter), parameter.problem)
        if (rest := self._rest) and rest.parameter.problem:
            place = self._place(rest.parameter)
            log.warning("%s is not checked: %s.", place, rest.parameter.problem)
        return super().schema()

    def convert(self, args: Mapping[str, Any], schema: Mapping[str, Any]) -> dict[str, Any]:
        for name in (*self.injected, *self.bound):
            if name in args:
                raise ValueError(f'unknown argument "{name}"')
        for name in schema.get("required", ()):
            if name not in args and name not in self._by_key:
                raise ValueError(f'missing argument "{name}"')
        if (shape := self._last_shape).schema is not schema:  # tools may share a signature
            shape = self._last_shape = Shape(schema)
        shape = shape.tagged(args)
        decoded = {key: self._decode(key, value, shape.part(key)) for key, value in args.items()}
        converted = self.validate(decoded, "argument")
        if (rest := self._rest) and not rest.parameter.problem:
            converted |= rest.convert({k: v for k, v in decoded.items() if k not in self._by_key})
        return converted

    def inject(self, context: Mapping[str, Any]) -> dict[str, Any]:
        special = {"runtime_context": context, "env": context.get("env"), "ops": context["ops"]}
        return {
            name: special[name] if name in special else context["ops"][name.removesuffix("_ops")]
            for name in self.injected
        }

    def arrange(self, values: Mapping[str, Any]) -> tuple[list[Any], dict[str, Any]]:
        """``values`` by name, as the positional and keyword arguments of a call."""
        positional: list[Any] = []
        keywords = dict(values)
        if not self._needs_positions:
            return positional, keywords
        declared = self._signature.parameters.values()
        has_more = any(
            p.kind is p.VAR_POSITIONAL and p.name in self.named and p.name in values
            for p in declared
        )
        for p in declared:
            if p.kind is p.POSITIONAL_ONLY or (has_more and p.kind is p.POSITIONAL_OR_KEYWORD):
                positional.append(keywords.pop(p.name, p.default))
            elif has_more and p.kind is p.VAR_POSITIONAL:
                positional += keywords.pop(p.name)
        return positional, keywords

    @cached_property
    def _rest(self) -> TypedKeywords | None:
        return TypedKeywords.of(self._signature, self._namespace)

    def _convert(self, parameter: Parameter, value: Any) -> Any:
        if not parameter.is_exempt(value) and parameter.why_unchecked:  # the schema has warned
            return self._settled(value, _ANYTHING)
        converted = super()._convert(parameter, value)
        if isinstance(value, dict | list) and not parameter.problem and parameter.has_records:
            for problem in misspelt_fields(value, converted, parameter.shape):
                raise ValueError(problem)
        return converted

    @cached_property
    def _needs_positions(self) -> bool:
        declared = self._signature.parameters.values()
        return any(p.kind in (p.POSITIONAL_ONLY, p.VAR_POSITIONAL) for p in declared)

    def _offers(self, parameter: inspect.Parameter) -> bool:
        if parameter.kind is not parameter.VAR_POSITIONAL:
            return parameter.kind is not parameter.VAR_KEYWORD
        # A decorator's (*args, **kwargs) only passes on what it gets, and *_ is ignored.
        passes_on = self.takes_any and _UNTYPED.search(str(parameter.annotation))
        return not passes_on and not parameter.name.startswith("_")

    def _settled(self, value: Any, shape: Shape) -> Any:
        return shape.settle(value)

    def _decode(self, key: str, value: Any, shape: Shape) -> Any:
        """Text formats give every value as a string. Read it as JSON where no string is wanted."""
        if shape.kinds and type(value) in shape.plain_types:
            return value
        parameter = self._by_key.get(key)
        is_unknown = parameter and not shape.kinds and not parameter.is_exempt(value)
        if parameter and is_unknown and parameter.problem and not parameter.why_unchecked:
            raise ValueError(f'"{key}" cannot be given, because {parameter.problem}')
        if isinstance(value, str) and not shape.takes_anything and "string" not in shape.kinds:
            value = read_json(value)
        return shape.settle(shape.decode(value)) if shape.kinds else value


@functools.lru_cache(maxsize=2048)
def _shared_signature(
    function: Any, owner: type | None, declared_ops: tuple[str, ...]
) -> ToolSignature:
    return ToolSignature(function.__get__(object()) if owner else function, declared_ops, owner)
