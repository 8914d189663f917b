"""The type that a run's answer must have: its schema, and the check of an answer against it."""

from __future__ import annotations

import inspect
import json
import re
import typing
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from typing import Any

from qitos.core._schema import Schema, Shape, has_rounded, read_json, target_of
from qitos.core._snapshot import is_plain
from qitos.core._type_names import name_of_type
from qitos.core.data import dumps, shorten, to_data
from qitos.core.errors import ConfigError

_WRAPPER = "value"  # servers want an object at a schema's root
_FENCED = re.compile(r"^```[\w-]*[ \t]*\r?\n(.*?)```", re.DOTALL | re.MULTILINE)
_MAX_PROBLEMS, _PROBLEM_CHARS = 10, 300
_TYPE_MODULES = ("typing", "typing_extensions")
_QUOTE_THEM = "In YAML, numbers and the words yes, no, on, off and null need quotes to be text."
_SHAPING_KEYWORDS = (
    "type",
    "properties",
    "items",
    "enum",
    "const",
    "$ref",
    "anyOf",
    "oneOf",
    "allOf",
)


class WrongOutput(ValueError):
    """An answer is not of its type. The model reads the message."""


class OutputType(ABC):
    """``reference`` is data from which a replay can make it again, if there is any."""

    def __init__(self, name: str, schema: Schema, reference: Any) -> None:
        self.name, self.schema, self.reference = name, schema, reference
        self._shape = Shape(schema)
        self._is_wrapped = len(self._shape.members) > 1 or self._shape.kinds != {"object"}

    @property
    def instruction(self) -> str:
        return (
            "Your final answer must be JSON that fits this JSON Schema, and nothing else:\n"
            + dumps(self.schema)
        )

    @property
    def response_format(self) -> dict[str, Any]:
        """The request field that has a server hold its reply to the schema."""
        if self._is_wrapped:
            shared = {k: self.schema[k] for k in ("$defs", "definitions") if k in self.schema}
            inner = {key: value for key, value in self.schema.items() if key not in shared}
            root = {"type": "object", "properties": {_WRAPPER: inner}, "required": [_WRAPPER]}
        else:  # a recursive type is only a reference to its definition
            shared, root = {}, self._shape.members[0] if "$ref" in self.schema else self.schema
        name = str(self.schema.get("title") or "answer")
        wanted = {"name": name, "schema": root | shared, "strict": True}
        return {"type": "json_schema", "json_schema": wanted}

    def is_attempted_in(self, reply: str, any_fields: bool) -> bool:
        """Whether a reply is a bare value of this type, right or wrong.

        An object must have only fields that the schema names, unless ``any_fields``.
        """
        text = _without_thinking(reply)
        text = fenced[1] if (fenced := _FENCED.fullmatch(text)) else text
        if not isinstance(value := read_json(text), dict):
            return value is not text and self._is_wrapped
        named = {name for member in self._shape.members for name in member.get("properties", ())}
        named |= {_WRAPPER} if self._is_wrapped else set()
        return any_fields or (bool(value) and value.keys() <= named)

    def check(self, answer: Any) -> Any:
        """``answer`` as a value of this type, or else ``WrongOutput``."""
        problems = []
        for text in self._readings(answer):
            try:
                return self._validate(text)
            except WrongOutput as problem:
                problems.append(problem)
        raise problems[0]

    def _readings(self, answer: Any) -> Iterator[str]:
        """The JSON texts that an answer may stand for, likeliest first."""
        if not isinstance(answer, str):
            yield from self._unwrapped(dumps(to_data(answer)))
            return
        blocks = _FENCED.findall(text := _without_thinking(answer))
        if may_be_text := "string" in self._shape.kinds:  # and a fence is then a part of it
            yield from (*self._unwrapped(text), dumps(text))
        if len(blocks) == 1:
            yield from self._unwrapped(blocks[0])
        elif not may_be_text:
            yield from self._unwrapped(text)

    def _unwrapped(self, text: str) -> Iterator[str]:
        value = read_json(text)
        if self._is_wrapped and isinstance(value, dict) and value.keys() == {_WRAPPER}:
            yield text.partition(":")[2].rpartition("}")[0]  # as written, to keep every digit
        yield text

    @abstractmethod
    def _validate(self, text: str) -> Any: ...


class _PythonType(OutputType):
    def __init__(self, hint: Any) -> None:
        from pydantic import PydanticUserError, TypeAdapter

        from qitos.core._signature.adapters import adapter_for
        from qitos.core._signature.hints import Namespace, UnusableHint

        name = hint.__name__ if inspect.isclass(hint) else inspect.formatannotation(hint)
        try:
            # This teaches pydantic a standard TypedDict. Its own adapter would read 1.10 as "1.1".
            adapter_for(hint, Namespace(output_type_of))
            self._hint, self._adapter = hint, TypeAdapter[Any](hint)
            schema = to_data(self._adapter.json_schema())
        except (PydanticUserError, UnusableHint) as error:
            raise ConfigError(
                f"output_type {name} has no form in JSON. Use a pydantic model, a dataclass, a "
                "TypedDict, a type such as list[int], or a JSON Schema. "
                + str(error).partition("\n")[0]
            ) from error
        super().__init__(name, schema, name_of_type(hint))

    def check(self, answer: Any) -> Any:
        """An instance that an agent's own code has made is kept."""
        is_class = inspect.isclass(self._hint) and not is_plain(answer)
        return answer if is_class and self._hint in type(answer).__mro__ else super().check(answer)

    def _validate(self, text: str) -> Any:
        from pydantic import ValidationError

        _load(text)  # pydantic would take NaN
        if has_rounded(value := read_json(text)):  # a Decimal keeps these digits only from text
            text = json.dumps(self._shape.settle(value))
        try:
            return self._adapter.validate_json(text)
        except ValidationError as error:
            raise _wrong([(e["loc"], e["msg"]) for e in error.errors()]) from None


class _JsonSchema(OutputType):
    def __init__(self, given: Mapping[str, Any]) -> None:
        import jsonschema

        for part in _mappings(given):
            choices = part.get("enum") if part.get("type") == "string" else None
            for word in (*part, *(choices if isinstance(choices, list) else ())):
                if not isinstance(word, str | None):
                    raise ConfigError(f"output_type has {word!r} in place of text. {_QUOTE_THEM}")
        schema = to_data(given)
        if schema.keys().isdisjoint(_SHAPING_KEYWORDS):
            raise ConfigError(
                "output_type is not a JSON Schema, or is one that allows anything. "
                "Write it as {type: object, properties: {NAME: {type: string}}}."
            )
        kind = jsonschema.validators.validator_for(schema, jsonschema.Draft202012Validator)
        try:
            kind.check_schema(schema)
        except jsonschema.SchemaError as error:
            problem = _wrong([(error.path, error.message)])
            advice = f". {_QUOTE_THEM}" if re.search("True|False|None", error.message) else ""
            raise ConfigError(
                f"output_type is not a valid JSON Schema: {problem}{advice}"
            ) from None
        for part in _mappings(schema):  # the validator would try to fetch what is missing
            reference = part.get("$ref")
            if isinstance(reference, str) and target_of(reference, schema) is None:
                raise ConfigError(f'output_type has the $ref "{reference}", which is not in it.')
        self._validator = kind(schema, format_checker=kind.FORMAT_CHECKER)
        super().__init__(str(schema.get("title") or "answer"), schema, schema)

    def _validate(self, text: str) -> Any:
        value = _load(text)
        if problems := [(e.absolute_path, e.message) for e in self._validator.iter_errors(value)]:
            raise _wrong(problems)
        return value


def output_type_of(given: Any) -> OutputType:
    """From a Python type or a JSON Schema."""
    if isinstance(given, Mapping):
        return _JsonSchema(given)
    is_form = typing.get_origin(given) or type(given).__module__ in _TYPE_MODULES
    if not (inspect.isclass(given) or is_form):
        advice = " For a choice of types, write A | B." if isinstance(given, list | tuple) else ""
        raise ConfigError(f"output_type is a type or a JSON Schema, not {given!r:.200}.{advice}")
    return _PythonType(given)


def _mappings(schema: Any) -> Iterator[Mapping[Any, Any]]:
    if isinstance(schema, Mapping):
        yield schema
    if isinstance(schema, Mapping | list):
        for part in schema.values() if isinstance(schema, Mapping) else schema:
            yield from _mappings(part)


def _load(text: str) -> Any:
    def refuse(word: str) -> None:
        raise ValueError(f"{word} is not a number in JSON")

    try:
        return json.loads(text, parse_constant=refuse)
    except (ValueError, RecursionError) as error:
        raise WrongOutput(f"Invalid JSON: {error}") from None


def _wrong(problems: list[tuple[Any, str]]) -> WrongOutput:
    said = (
        f"{'.'.join(map(str, place))}: {message}".removeprefix(": ")
        for place, message in problems[:_MAX_PROBLEMS]
    )
    return WrongOutput("; ".join(shorten(text, _PROBLEM_CHARS) for text in said))


def _without_thinking(reply: str) -> str:
    text = reply.strip()
    return text.partition("</think>")[2].strip() if text.startswith("<think>") else text
