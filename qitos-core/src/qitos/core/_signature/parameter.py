"""One parameter of a callable: its type, its default and its schema."""

from __future__ import annotations

import inspect
import json
import sys
from collections.abc import Iterable
from functools import cached_property
from typing import TYPE_CHECKING, Annotated, Any, get_origin

from qitos.core._schema import Schema, Shape
from qitos.core._signature.hints import HintForCheckers, Namespace, UnusableHint, members_of
from qitos.core._snapshot import clone, is_plain
from qitos.core.data import shorten, to_data

if TYPE_CHECKING:
    from pydantic import TypeAdapter, ValidationError
    from pydantic.fields import FieldInfo

_DESCRIBING = ("title", "description", "examples", "json_schema_extra", "discriminator")


class Parameter:
    """Nothing is worked out until it is needed, since building a validator is slow."""

    def __init__(self, declared: inspect.Parameter, namespace: Namespace) -> None:
        self.name, self._declared, self._namespace = declared.name, declared, namespace

    @cached_property
    def hint(self) -> Any:
        """Raises ``UnusableHint``, as ``adapter`` does."""
        hint = self.visible_hint
        if hint is None:
            hint = self._namespace.evaluate(self._declared.annotation, search=True)
        return list[hint] if self._is_variadic else hint  # type: ignore[valid-type]

    @cached_property
    def visible_hint(self) -> Any:
        """The type, or None if finding it would take an import that the module has put off."""
        if self._declared.annotation is self._declared.empty:
            return Any
        try:
            return self._namespace.evaluate(self._declared.annotation, search=False)
        except UnusableHint:
            return None

    @cached_property
    def adapter(self) -> TypeAdapter[Any]:
        from pydantic import Field

        from qitos.core._signature.adapters import adapter_for

        hint = self.hint
        if _is_field(field := self._declared.default):
            described = Field(**{name: getattr(field, name) for name in _DESCRIBING})
            hint = Annotated[hint, *field.metadata, described]
        return adapter_for(hint, self._namespace)

    @cached_property
    def problem(self) -> UnusableHint | None:
        """Why values cannot be checked, if they cannot."""
        try:
            _ = self.adapter
        except UnusableHint as error:
            return error
        return None

    @cached_property
    def why_unchecked(self) -> str | None:
        """Why data is passed on as it is, if its type is one that only checkers were to see."""
        if self.problem:
            return str(self.problem) if isinstance(self.problem, HintForCheckers) else None
        if self.visible_hint is None and not self.type_schema() and self.hint not in (Any, object):
            return f"its type {self._declared.annotation} has no form in JSON"
        return None

    @cached_property
    def has_records(self) -> bool:
        """Whether its type has named fields, at any depth."""
        return '"properties"' in json.dumps(to_data(self.shape.schema))

    def convert(self, value: Any) -> Any:
        """Raises pydantic's ``ValidationError``."""
        converted = self.adapter.validate_python(value)
        if type(converted).__name__ != "ValidatorIterator":
            return converted
        # Pydantic's stand-in for an Iterable is checked late, and is empty the second time.
        kinds = (get_origin(member) or member for member in members_of(self.hint)[0])
        return list(converted) if Iterable in kinds else converted

    @cached_property
    def field(self) -> FieldInfo | None:
        """The pydantic ``Field`` that gives the default, where Python would not."""
        default = self._declared.default
        if default is not self._declared.empty:
            return default if _is_field(default) else None
        fields = filter(_is_field, getattr(self.visible_hint, "__metadata__", ()))
        return next((field for field in fields if not field.is_required()), None)

    @cached_property
    def label(self) -> str:
        """The name that its value is given under."""
        alias = self.field and self.field.validation_alias
        return alias if isinstance(alias, str) else self.name

    @cached_property
    def is_required(self) -> bool:
        if self.field:
            return self.field.is_required()
        return self._declared.default is self._declared.empty and not self._is_variadic

    def is_exempt(self, value: Any) -> bool:
        """None where it is the default, or an object from code whose type is only for checkers."""
        if value is None and self._default is None:
            return True
        return self.visible_hint is None and not is_plain(value)

    @cached_property
    def shape(self) -> Shape:
        return Shape(self.type_schema())

    def type_schema(self, prefix: str = "") -> Schema:
        """It is empty for a type with no form in JSON. ``prefix`` goes before its definitions."""
        from qitos.core._signature.adapters import json_schema

        if prefix not in self._schemas:
            self._schemas[prefix] = {} if self.problem else json_schema(self.adapter, prefix)
        return dict(clone(self._schemas[prefix]))

    @cached_property
    def _schemas(self) -> dict[str, Schema]:
        return {}

    def schema(self, note: str, prefix: str = "") -> Schema:
        """``note`` is what the docstring says of it."""
        schema = self.type_schema(prefix)
        metadata = [] if self.problem else members_of(self.hint)[1]
        texts = [getattr(item, "documentation", item) for item in metadata]
        if texts := [text for text in texts if isinstance(text, str)]:
            said = (*texts, schema.get("description") or note)
            schema["description"] = " ".join(dict.fromkeys(filter(None, said)))
        elif note:
            schema.setdefault("description", note)
        if self._default is not self._declared.empty and self._default is not None:
            default = to_data(self._default)
            if not (isinstance(default, str) and default.startswith("<")):
                schema["default"] = default
        return schema

    @property
    def _default(self) -> Any:
        if not self.field:
            return self._declared.default
        is_fixed = not self.field.is_required() and self.field.default_factory is None
        return self.field.default if is_fixed else self._declared.empty

    @property
    def _is_variadic(self) -> bool:
        return self._declared.kind is self._declared.VAR_POSITIONAL


def complaint(error: ValidationError, value: Any) -> str:
    """Where in ``value`` the first problem lies, and what it is."""
    detail = error.errors()[0]
    place = "".join(f"[{part}]" for part in detail["loc"] if isinstance(part, int))
    inner = [part for part in detail["loc"][-1:] if isinstance(part, str)]
    place += f".{inner[0]}" if inner and isinstance(value, dict | list) else ""
    got = shorten(json.dumps(to_data(detail["input"], 200), ensure_ascii=False), 80)
    return f"{place}: {detail['msg']}, got {got}"


def _is_field(value: Any) -> bool:
    fields = sys.modules.get("pydantic.fields")  # if nobody has imported it, there is no Field
    return isinstance(value, getattr(fields, "FieldInfo", ()))
