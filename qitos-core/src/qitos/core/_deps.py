"""The live object that a run hands to its tools. Only the name of its type is ever recorded."""

from __future__ import annotations

import dataclasses
import functools
import inspect
import typing
from collections.abc import Collection, Mapping
from enum import Enum
from typing import Any

import typing_extensions

from qitos.core._signature.hints import members_of
from qitos.core._signature.parameter import Parameter
from qitos.core.errors import ConfigError
from qitos.core.tool import FunctionTool
from qitos.core.tool_registry import RegisteredTool

_NAME = "deps"


class Deps:
    """``value`` is None in a run that was given none, and in a rerun, which calls no tool."""

    def __init__(self, value: Any = None, type_name: str | None = None) -> None:
        self.value = value
        self.type_name = type_name if value is None else type(value).__name__
        self._bound: dict[int, tuple[RegisteredTool, RegisteredTool]] = {}

    def bind(self, entry: RegisteredTool) -> RegisteredTool:
        """The tool with its ``deps`` parameter filled in, and so hidden from the model."""
        if _NAME not in entry.spec.parameters.get("properties", ()):
            return entry
        if id(entry) not in self._bound:
            self._bound[id(entry)] = (entry, self._with_value(entry))  # keeps the id in use
        return self._bound[id(entry)][1]

    def _with_value(self, entry: RegisteredTool) -> RegisteredTool:
        parameter, spec = entry.tool._signature._parameters.get(_NAME), entry.spec
        if parameter is None or _is_for_the_model(parameter):
            return entry
        if self.type_name is None:
            if parameter.is_required and _classes(parameter) and not parameter.type_schema():
                raise ConfigError(f'The tool "{spec.name}" takes deps. Give the run deps=.')
            return entry
        wanted = _classes(parameter)
        if self.value is not None and wanted and not isinstance(self.value, wanted):
            raise ConfigError(
                f'The tool "{spec.name}" takes deps of the type '
                f"{inspect.formatannotation(parameter.visible_hint)}, and not {self.type_name}."
            )
        if parameter._declared.kind is inspect.Parameter.POSITIONAL_ONLY:
            raise ConfigError(f'The tool "{spec.name}" gets deps by name. Move it after the "/".')
        function = functools.partial(entry.tool._function(), deps=self.value)
        tool = FunctionTool(function, spec.name, required_ops=spec.required_ops)
        hidden = dataclasses.replace(spec, parameters=tool.spec.parameters)
        return dataclasses.replace(entry, tool=tool, spec=hidden)


def _types(parameter: Parameter) -> list[Any]:
    members = members_of(parameter.visible_hint or Any)[0]
    return [typing.get_origin(member) or member for member in members if member is not type(None)]


def _is_for_the_model(parameter: Parameter) -> bool:
    """Such as the ``deps: list[str]`` of a tool that installs packages."""

    def is_plain(kind: Any) -> bool:
        if not inspect.isclass(kind) or issubclass(kind, Mapping):
            return kind is typing.Literal
        is_standard = kind.__module__ in ("builtins", "collections.abc")
        return issubclass(kind, Enum) or (
            is_standard and issubclass(kind, Collection | int | float)
        )

    return any(map(is_plain, _types(parameter)))


def _classes(parameter: Parameter) -> tuple[type, ...]:
    """What the value must be an instance of. It is empty if ``isinstance`` cannot tell."""

    def can_tell(kind: Any) -> bool:
        is_duck = typing_extensions.is_protocol(kind) or typing_extensions.is_typeddict(kind)
        return inspect.isclass(kind) and kind not in (Any, object) and not is_duck

    return tuple(types) if all(map(can_tell, types := _types(parameter))) else ()
