"""Registers the keys that a spec or a built component holds, before anything can record them."""

from __future__ import annotations

import functools
import inspect
import re
from collections import deque
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any

from qitos.core._known_secrets import register_named_secret, register_option, register_secret
from qitos.core._secret_shapes import is_secret_name, looks_random
from qitos.core._signature.parameters import ToolSignature
from qitos.core.model import Model, ModelResponse
from qitos.core.tool import ToolSpec

_MAX_OBJECTS = 500  # a component may hold a whole data set; its settings are near the top
_MAX_ITEMS = 100
_MAX_CHARS = 20_000
_HOLD_NO_KEY = {int, float, bool, bytes, type(None), type, ToolSpec, ToolSignature, ModelResponse}
_ALWAYS_A_KEY = re.compile(r"api[_-]?(?:key|token)$|(?:access|auth)_token$|authorization$", re.I)


def register_keys(component: Any, is_settings: bool) -> None:
    """In settings, and in a model, a name such as ``password`` is enough.

    Any other object may be a task's world, whose ``secret`` the agent is meant to find, so there
    the value must look like a key as well.
    """
    queue, seen = deque([("", component, is_settings)]), set[int]()
    while queue:
        name, value, trusted = queue.popleft()
        if isinstance(value, str):
            _register(name, value, trusted)
        elif type(value) in _HOLD_NO_KEY:
            continue
        elif id(value) not in seen and (len(seen) < _MAX_OBJECTS or _is_spec(value, trusted)):
            seen.add(id(value))
            trusted = _is_trusted(value, trusted, value is component)
            queue += [(key, item, trusted) for key, item in _members(name, value, trusted)]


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


def _members(name: str, value: Any, trusted: bool) -> Iterator[tuple[str, Any]]:
    if isinstance(value, dict) or (trusted and isinstance(value, Mapping)):
        if trusted or len(value) <= _MAX_ITEMS:
            yield from ((str(key), item) for key, item in list(value.items()))
    elif isinstance(value, list | tuple):
        if len(value) == 2 and isinstance(value[0], str) and "header" in name.lower():
            yield value[0], value[1]
        yield from ((name.removesuffix("s"), item) for item in value[:_MAX_ITEMS])
    elif isinstance(value, functools.partial):
        yield from (("", value.func), *value.keywords.items())
    elif inspect.ismethod(value):
        yield "", value.__self__
    elif type(value).__name__ == "SecretStr":
        register_secret(value.get_secret_value())
    elif not (isinstance(value, type | ToolSpec) or inspect.ismodule(value)):
        yield from _attributes(value)


def _attributes(value: Any) -> Iterator[tuple[str, Any]]:
    """What the object stores. Its properties are not run."""
    if hasattr(type(value), "__slots__"):
        for name, slot in vars(type(value)).items():
            if inspect.ismemberdescriptor(slot) and hasattr(value, name):
                yield name, getattr(value, name)
    with suppress(AttributeError):  # even with a __dictoffset__, as asyncio's Future in Python 3.12
        yield from list(object.__getattribute__(value, "__dict__").items())
