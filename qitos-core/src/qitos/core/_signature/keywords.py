"""A tool's ``**kwargs``, where they have a type."""

from __future__ import annotations

import inspect
import typing
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from qitos.core._schema import Shape
from qitos.core._signature.hints import Namespace, UnusableHint, members_of
from qitos.core._signature.parameter import Parameter, complaint


class TypedKeywords:
    """The schema only says that more arguments are allowed, since recorded runs compare it."""

    def __init__(self, parameter: Parameter, is_unpacked: bool) -> None:
        self.parameter, self._is_unpacked = parameter, is_unpacked

    @classmethod
    def of(cls, signature: inspect.Signature, namespace: Namespace) -> TypedKeywords | None:
        declared = next((p for p in signature.parameters.values() if p.kind is p.VAR_KEYWORD), None)
        if declared is None or declared.annotation in (declared.empty, "Any"):
            return None
        parameter = Parameter(declared, namespace)
        hint = parameter.visible_hint
        if hint in (Any, object) or isinstance(hint, typing.ParamSpecKwargs):
            return None
        with suppress(UnusableHint):  # which is the parameter's problem, and is reported as that
            if getattr(typing.get_origin(parameter.hint), "_name", "") == "Unpack":
                [keys] = typing.get_args(parameter.hint)
                return cls(Parameter(declared.replace(annotation=keys), namespace), True)
        return cls(parameter, False)

    def convert(self, values: dict[str, Any]) -> dict[str, Any]:
        """Raises a ``ValueError`` that names the argument."""
        if self._is_unpacked or self._types_them_together(values):
            return {**values, **self._converted("", values)}  # a TypedDict leaves out other keys
        return {key: self._converted(key, value) for key, value in values.items()}

    def _types_them_together(self, values: dict[str, Any]) -> bool:
        """``**options: dict[str, int]`` is a common way to write ``**options: int``."""
        kinds = (typing.get_origin(member) or member for member in self._members)
        is_mapping = all(isinstance(kind, type) and issubclass(kind, Mapping) for kind in kinds)
        return is_mapping and not all(isinstance(value, dict) for value in values.values())

    @property
    def _members(self) -> list[Any]:
        return [member for member in members_of(self.parameter.hint)[0] if member is not type(None)]

    def _converted(self, key: str, value: Any) -> Any:
        import pydantic

        shape = self.parameter.shape
        value = shape.settle(shape.decode(value))
        if place := _decimal_for_text(value, shape, key):
            raise ValueError(f"{place}: Input should be a valid string. Write it in quotes")
        try:
            return self.parameter.convert(value)
        except pydantic.ValidationError as error:
            raise ValueError(f"{key}{complaint(error, value)}".removeprefix(".")) from None


def _decimal_for_text(value: Any, shape: Shape, place: str) -> str | None:
    """Where one stands. With no type in the schema, 3.10 has already been read as 3.1."""
    if not isinstance(value, list | dict):
        is_decimal = isinstance(value, float) and "string" in shape.kinds and not shape.fits(value)
        return place if is_decimal else None
    parts = value.items() if isinstance(value, dict) else enumerate(value)
    found = (_decimal_for_text(item, shape.part(key), place or str(key)) for key, item in parts)
    return next(filter(None, found), None)
