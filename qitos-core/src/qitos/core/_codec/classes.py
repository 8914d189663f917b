"""The classes whose instances are stored: how one is named, found again, and filled.

A name is only ever looked up among classes that are loaded, and no constructor, validator or
``__post_init__`` runs, so stored data cannot choose code to be imported or called.
"""

from __future__ import annotations

import dataclasses
import enum
import functools
import sys
import types
import typing
from collections import Counter, OrderedDict, UserDict, UserList, defaultdict, deque
from collections.abc import Iterator
from typing import Any
from weakref import WeakValueDictionary

from qitos.core._revive import field_hints

BASES = (OrderedDict, defaultdict, dict, list, deque, set, frozenset, tuple, str, bytes, int, float)
FACTORIES = {cls.__name__: cls for cls in (*BASES, bool, Counter)}

_last_seen: WeakValueDictionary[str, type] = WeakValueDictionary()


def is_model(cls: type) -> bool:
    main = sys.modules.get("pydantic.main")
    return main is not None and issubclass(cls, main.BaseModel)


def base_of(cls: type) -> Any:
    return next((base for base in BASES if issubclass(cls, base)), object)


@functools.lru_cache(maxsize=1024)
def kind_of(cls: Any) -> str | None:
    """``enum``, ``record``, ``subclass`` (of a built-in type), or None if it is not stored."""
    if issubclass(cls, enum.Enum):
        return "enum"
    base = base_of(cls)
    is_record = dataclasses.is_dataclass(cls) or is_model(cls) or hasattr(cls, "__attrs_attrs__")
    is_record = is_record or issubclass(cls, types.SimpleNamespace | UserDict | UserList)
    if hasattr(cls, "__del__") or (base is object and not is_record):
        return None
    try:
        blank(cls)
    except TypeError:  # written in C, with more in it than can be seen
        return None
    return "record" if base is object else "subclass"


def blank(cls: Any, *content: Any) -> Any:
    base = types.SimpleNamespace if issubclass(cls, types.SimpleNamespace) else base_of(cls)
    return base.__new__(cls, *content)


@functools.lru_cache(maxsize=1024)
def slots_of(cls: Any) -> tuple[str, ...]:
    own = [vars(base) for base in cls.__mro__ if "__slots__" in vars(base)]
    found = [
        k for members in own for k, v in members.items() if type(v) is types.MemberDescriptorType
    ]
    return () if is_model(cls) else tuple(found)


@functools.lru_cache(maxsize=1024)
def _derived(cls: Any) -> frozenset[str]:
    members = [pair for base in cls.__mro__ for pair in vars(base).items()]
    cached = [name for name, member in members if isinstance(member, functools.cached_property)]
    return frozenset([*cached, "__orig_class__", "__pydantic_private__"])


def attributes(value: Any) -> dict[str, Any]:
    """All that an instance holds. What pydantic keeps beside the fields begins with a dot."""
    cls: Any = type(value)
    derived = _derived(cls)
    found = {k: v for k, v in getattr(value, "__dict__", {}).items() if k not in derived}
    found |= {name: getattr(value, name) for name in slots_of(cls) if hasattr(value, name)}
    if is_model(cls):
        unset = [name for name in cls.model_fields if name not in value.model_fields_set]
        private = getattr(value, "__pydantic_private__", None)
        beside = {".unset": unset or None, ".extra": value.model_extra, ".private": private}
        found |= {name: part for name, part in beside.items() if part is not None}
    return found


def fill(instance: Any, values: dict[str, Any]) -> Any:
    """Give a ``blank`` its ``attributes``. A field that its class has gained takes its default."""
    cls: Any = type(instance)
    if is_model(cls):
        unset, extra = values.pop(".unset", ()), values.pop(".extra", None)
        private = values.pop(".private", None)
        given = {*values, *(extra or ())} - {*unset}
        for name, info in cls.model_fields.items():
            if name not in values and not info.is_required():
                values[name] = info.get_default(call_default_factory=True, validated_data=values)
        vars(instance).update(values)
        beside = {"fields_set": given, "private": private, "extra": extra}
        values = {  # a root model has what it lacks on its class
            f"__pydantic_{name}__": part
            for name, part in beside.items()
            if part is not None or not cls.__pydantic_root_model__
        }
        _require(cls, [name for name in cls.model_fields if name not in vars(instance)])
    elif dataclasses.is_dataclass(cls):
        gained = [f for f in dataclasses.fields(cls) if f.name not in values and f.init]
        for field in gained:
            if field.default_factory is not dataclasses.MISSING:
                values[field.name] = field.default_factory()
            elif field.default is not dataclasses.MISSING:
                values[field.name] = field.default
        _require(cls, [field.name for field in gained if field.name not in values])
    for name, value in values.items():
        if name in slots_of(cls) or name.startswith("__pydantic_"):
            object.__setattr__(instance, name, value)
        else:
            vars(instance)[name] = value
    return instance


def _require(cls: Any, lacking: list[str]) -> None:
    if lacking:
        raise LookupError(f"{cls.__name__}.{lacking[0]} was not stored. Give it a default")


def name_of(cls: type) -> str:
    return f"{cls.__module__}:{cls.__qualname__}"


def remember(cls: type) -> str:
    """The name of ``cls``. Of several classes with one name, the last one in use is found."""
    name = name_of(cls)
    if _last_seen.get(name) is not cls:
        _last_seen[name] = cls
    return name


def classes_in(hint: Any, found: dict[str, type]) -> dict[str, type]:
    """Add to ``found`` the classes that a type hint names, through their fields too."""
    for part in typing.get_args(hint):
        classes_in(type(part) if isinstance(part, enum.Enum) else part, found)
    cls: Any = typing.get_origin(hint) or hint
    if isinstance(cls, type) and name_of(cls) not in found and kind_of(cls):
        found[name_of(cls)] = cls
        fields = getattr(cls, "model_fields", {}).values()
        for inner in [f.annotation for f in fields] or field_hints(cls).values():
            classes_in(inner, found)
    return found


def find(kind: str, name: str, hinted: dict[str, type]) -> Any:
    """The loaded class of that name. One that has moved, as from ``__main__``, is found too."""
    module, _, qualname = name.partition(":")
    for cls in _candidates(name, module, qualname, hinted):
        if isinstance(cls, type) and kind_of(cls) == kind:
            return cls
    if "[" in qualname:  # pydantic makes Box[int] on first use, and holds it equal to a Box
        return find(kind, name.partition("[")[0], hinted)
    raise LookupError(f"its class {qualname} is not loaded. Import {module} first")


def _candidates(name: str, module: str, qualname: str, hinted: dict[str, type]) -> Iterator[Any]:
    yield hinted.get(name)
    yield _last_seen.get(name)
    yield getattr(sys.modules.get(module), "__dict__", {}).get(qualname)
    namesakes = [cls for cls in _loaded_classes() if cls.__qualname__ == qualname]
    yield from (cls for cls in reversed(namesakes) if cls.__module__ == module)
    yield from (cls for cls in namesakes if cls in hinted.values())
    moved = [cls for cls in namesakes if "__main__" in (module, cls.__module__)]
    if len({cls.__module__ for cls in moved}) == 1:
        yield moved[-1]


def _loaded_classes() -> list[type]:
    found: list[type] = [object]
    seen = {id(object)}
    for cls in found:
        subclasses: list[type] = type.__subclasses__(cls)
        fresh = [sub for sub in subclasses if id(sub) not in seen]
        seen.update(map(id, fresh))
        found += fresh
    return found
