"""Registers the keys that a spec or a built component holds, before anything can record them."""

from __future__ import annotations

import functools
import re
from collections import deque
from collections.abc import Mapping
from itertools import repeat
from types import MemberDescriptorType, MethodType, ModuleType
from typing import Any
from weakref import WeakValueDictionary

from qitos.core._known_secrets import register_named_secret, register_option, register_secret
from qitos.core._secret_shapes import is_secret_name, looks_random
from qitos.core._signature.parameters import ToolSignature
from qitos.core.model import Model, ModelResponse
from qitos.core.tool import ToolSpec

_MAX_OBJECTS = 500  # a component may hold a whole data set; its settings are near the top
_MAX_ITEMS = 100
_MAX_CHARS = 20_000
_HOLD_NO_KEY = {int, float, bool, bytes, type(None), type, ToolSpec, ToolSignature, ModelResponse}
_MAY_BE_EMPTY = {str, dict, list, tuple, set, frozenset}
_ALWAYS_A_KEY = re.compile(r"api[_-]?(?:key|token)$|(?:access|auth)_token$|authorization$", re.I)
_searched: WeakValueDictionary[tuple[int, bool], Any] = WeakValueDictionary()


def register_keys(component: Any, is_settings: bool) -> None:
    """In settings, and in a model, a name such as ``password`` is enough.

    Any other object may be a task's world, whose ``secret`` the agent is meant to find, so there
    the value must look like a key as well.
    """
    queue, seen = deque([("", component, is_settings)]), set[int]()
    while queue:
        name, value, trusted = queue.popleft()
        if isinstance(value, str):
            if ":" in value or is_secret_name(name):
                _register(name, value, trusted)
        elif id(value) not in seen and (len(seen) < _MAX_OBJECTS or _is_spec(value, trusted)):
            seen.add(id(value))
            trusted = _is_trusted(value, trusted, value is component)
            cls: type = type(value)
            if _is_our_constant(cls):
                if (id(value), trusted) in _searched:
                    continue
                _searched[id(value), trusted] = value
            queue += [
                (key, item, trusted)
                for key, item in _members(name, value, trusted)
                if type(item) not in _HOLD_NO_KEY and (type(item) not in _MAY_BE_EMPTY or item)
            ]


@functools.lru_cache(maxsize=1024)
def _is_our_constant(cls: type) -> bool:
    """Such as a family's preset, which every model of that family holds."""
    is_frozen = getattr(getattr(cls, "__dataclass_params__", None), "frozen", False)
    return is_frozen and cls.__module__.startswith("qitos.") and hasattr(cls, "__weakref__")


def _is_trusted(value: Any, is_in_settings: bool, is_top: bool) -> bool:
    if type(value) in (dict, list, tuple):
        return is_in_settings
    is_settings = is_in_settings and (is_top or isinstance(value, Mapping | list | tuple))
    return is_settings or isinstance(value, Model)


def _is_spec(value: Any, trusted: bool) -> bool:
    return trusted and isinstance(value, dict | list)


def _register(name: str, value: str, trusted: bool) -> None:
    if len(value) > _MAX_CHARS:
        return
    if "header" in name.lower() and re.fullmatch(r"[\w-]+: .+", value):
        register_named_secret("headers", value)
    elif is_secret_name(name) and name != "key":  # which most often names a field or an entry
        is_key = re.fullmatch(r"[\w.+/=-]{20,}", value) and looks_random(value)
        if trusted or is_key or _ALWAYS_A_KEY.search(name):
            register_option(name, value)
    elif "://" in value and re.fullmatch(r"\S+://\S+", value):
        register_named_secret("url", value)


def _members(name: str, value: Any, trusted: bool) -> list[tuple[str, Any]]:
    if isinstance(value, dict) or (trusted and isinstance(value, Mapping)):
        is_small = trusted or len(value) <= _MAX_ITEMS
        return [(str(key), item) for key, item in list(value.items())] if is_small else []
    if isinstance(value, list | tuple):
        is_header = len(value) == 2 and isinstance(value[0], str) and "header" in name.lower()
        items = [*zip(repeat(name.removesuffix("s")), value[:_MAX_ITEMS])]
        return [(value[0], value[1]), *items] if is_header else items
    if isinstance(value, functools.partial):
        return [("", value.func), *value.keywords.items()]
    if isinstance(value, MethodType):
        return [("", value.__self__)]
    if type(value).__name__ == "SecretStr":
        register_secret(value.get_secret_value())
        return []
    return [] if isinstance(value, type | ToolSpec | ModuleType) else _attributes(value)


def _attributes(value: Any) -> list[tuple[str, Any]]:
    """What the object stores. Its properties are not run."""
    cls: type = type(value)
    slots = [(name, getattr(value, name)) for name in _slots_of(cls) if hasattr(value, name)]
    try:
        return [*slots, *object.__getattribute__(value, "__dict__").items()]
    except AttributeError:  # even with a __dictoffset__, as asyncio's Future in Python 3.12
        return slots


@functools.lru_cache(maxsize=1024)
def _slots_of(cls: type) -> list[str]:
    members = vars(cls).items() if hasattr(cls, "__slots__") else ()
    return [name for name, member in members if isinstance(member, MemberDescriptorType)]
