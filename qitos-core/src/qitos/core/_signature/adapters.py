"""Pydantic's validator for a type hint, also where it needs help to build one."""

from __future__ import annotations

import dataclasses
import functools
import inspect
import types
import typing
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import typing_extensions
from pydantic import (
    AfterValidator,
    ConfigDict,
    PydanticInvalidForJsonSchema,
    PydanticUndefinedAnnotation,
    PydanticUserError,
    TypeAdapter,
)
from pydantic.json_schema import GenerateJsonSchema, SkipJsonSchema
from pydantic_core import PydanticCustomError, PydanticOmit, SchemaError

from qitos.core._signature.hints import UNIONS, Namespace, UnusableHint
from qitos.core._snapshot import is_plain

_CONFIG = ConfigDict(arbitrary_types_allowed=True, coerce_numbers_to_str=True)
_FAILURES = (PydanticUserError, PydanticUndefinedAnnotation, SchemaError, TypeError)


def adapter_for(hint: Any, namespace: Namespace) -> TypeAdapter[Any]:
    """``namespace`` serves the postponed annotations of the hint's own fields."""
    names = dict(namespace.locals)
    while True:
        try:
            return _adapter_with(hint, names)
        except UnusableHint as error:
            cause = error.__cause__
            name = cause.name if isinstance(cause, PydanticUndefinedAnnotation) else None
            if name is None or name in names:
                raise
        classes = [base for cls in _classes_in(hint, names, set()) for base in cls.__mro__]
        part = namespace.part_named(name, filter(_has_fields, classes))
        if _mentions(part, name):  # pydantic can follow an alias into itself only by its name
            part = typing.cast(Any, typing_extensions.TypeAliasType)(name, part)
        names[name] = part


def _has_fields(cls: type) -> bool:
    return bool(inspect.get_annotations(cls)) and not cls.__module__.startswith("pydantic.")


def _mentions(hint: Any, name: str) -> bool:
    if isinstance(text := getattr(hint, "__forward_arg__", hint), str):
        return text == name
    return any(_mentions(argument, name) for argument in typing.get_args(hint))


def _adapter_with(hint: Any, names: dict[str, Any]) -> TypeAdapter[Any]:
    problem: Exception | None = None
    for candidate, config in _attempts(hint, names):
        try:
            adapter = TypeAdapter(candidate, config=config)
            adapter.rebuild(_types_namespace=dict(names))
        except _FAILURES as error:
            problem = error
        else:
            return adapter
    reason = str(getattr(problem, "message", problem)).strip().partition("\n")[0].rstrip(".")
    raise UnusableHint(
        f"its type {inspect.formatannotation(hint)} cannot be checked ({reason}). Use a type "
        "that pydantic knows, with its parts defined at the top of the module"
    ) from problem


def json_schema(adapter: TypeAdapter[Any], prefix: str) -> dict[str, Any]:
    """An adapter's schema, with ``prefix`` before the names of its definitions."""
    template = f"#/$defs/{prefix}{{model}}"
    try:
        schema = adapter.json_schema(ref_template=template)
    except PydanticOmit:
        return {}
    except PydanticInvalidForJsonSchema:
        schema = adapter.json_schema(ref_template=template, schema_generator=_OpenAboutObjects)
        if schema.keys().isdisjoint(("properties", "$defs")):
            return {}  # only code can give such a value, and isinstance checks it
    if "$defs" in schema:
        schema["$defs"] = {prefix + name: part for name, part in schema["$defs"].items()}
    return schema


class _OpenAboutObjects(GenerateJsonSchema):
    """So that one field which holds a Python object does not hide the fields beside it."""

    def handle_invalid_for_json_schema(self, schema: Any, error_info: str) -> dict[str, Any]:
        return {}


def _attempts(hint: Any, names: dict[str, Any]) -> Iterator[tuple[Any, ConfigDict | None]]:
    yield hint, _CONFIG
    yield hint, None  # a dataclass or model brings a config of its own
    for cls in _classes_in(hint, names, set()):
        if type(cls).__module__ == "typing" and typing.is_typeddict(cls):
            _introduce_typed_dict(cls)
    # Under another name, a dataclass takes our config, and so may hold any class.
    yield typing.NewType("Argument", _with_protocols_checked(hint)), _CONFIG


def _classes_in(hint: Any, names: dict[str, Any], seen: set[type]) -> Iterator[type]:
    cls = typing.get_origin(hint) or hint
    parts = [*typing.get_args(hint), getattr(hint, "__supertype__", None)]
    if isinstance(cls, type) and cls not in seen:
        seen.add(cls)
        yield cls
        if dataclasses.is_dataclass(cls) or issubclass(cls, dict | tuple):
            with suppress(NameError):  # which pydantic then reports
                parts += typing.get_type_hints(cls, localns=names or None).values()
    for part in parts:
        if part is not None:
            yield from _classes_in(part, names, seen)


def _introduce_typed_dict(cls: Any) -> None:
    """Before Python 3.12, pydantic reads only the ``TypedDict`` of ``typing_extensions``.

    The class is given pydantic's hook, which answers with a twin. So it works at any depth.
    """
    variables = getattr(cls, "__parameters__", ())
    generic: Any = typing.Generic
    bases = (typing_extensions.TypedDict, *([generic[variables]] if variables else ()))
    kept = ("__module__", "__doc__", "__annotations__")
    body = {name: getattr(cls, name) for name in kept}
    twin: Any = types.new_class(cls.__name__, bases, exec_body=lambda names: names.update(body))
    twin.__required_keys__, twin.__optional_keys__ = cls.__required_keys__, cls.__optional_keys__
    if hasattr(cls, "__pydantic_config__"):
        twin.__pydantic_config__ = cls.__pydantic_config__

    def schema(source: Any, handler: Any) -> Any:
        arguments = typing.get_args(source)
        return handler.generate_schema(twin[arguments] if arguments else twin)

    cls.__get_pydantic_core_schema__ = staticmethod(schema)


def _with_protocols_checked(hint: Any) -> Any:
    """``isinstance``, which pydantic would use, refuses most protocols."""
    origin, arguments = typing.get_origin(hint), typing.get_args(hint)
    if typing_extensions.is_protocol(protocol := origin or hint):
        check = AfterValidator(functools.partial(_implementing, protocol))
        members = typing_extensions.get_protocol_members(protocol)
        if any(all(hasattr(cls, name) for name in members) for cls in (str, float, list, dict)):
            return typing.Annotated[Any, check]
        unlisted: Any = SkipJsonSchema
        return unlisted[typing.Annotated[Any, check]]
    checked = tuple(map(_with_protocols_checked, arguments))
    if checked == arguments:
        return hint
    generic: Any = typing.Union if origin in UNIONS else origin
    return generic[checked]


def _implementing(protocol: type, value: Any) -> Any:
    """An object comes from code, which answers for it. Data must have the protocol's members."""
    members = typing_extensions.get_protocol_members(protocol)
    if is_plain(value) and not all(hasattr(value, member) for member in members):
        raise PydanticCustomError(
            "protocol", "Input should be an instance of {name}", {"name": protocol.__name__}
        )
    return value
