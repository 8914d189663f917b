"""The function behind a partial, a wrapper, a method, a callable object or a class."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable
from typing import Any

_MAX_LAYERS = 100  # a mock has a __wrapped__ for ever


def layers(function: Any) -> list[Any]:
    """``function`` and all that a call of it passes through, outermost first."""
    found = [function]
    while len(found) < _MAX_LAYERS and (inner := _inside(found[-1])) is not None:
        found.append(inner)
    return found


def _inside(layer: Any) -> Any:
    if isinstance(layer, functools.partial):
        return layer.func
    if inspect.ismethod(layer):
        return layer.__func__
    if inspect.isclass(layer):
        return layer.__init__ if inspect.isfunction(layer.__init__) else None
    if hasattr(layer, "__wrapped__"):
        return layer.__wrapped__
    call = inspect.getattr_static(type(layer), "__call__", None)
    return call if inspect.isfunction(call) else None


def signature_of(function: Callable[..., Any]) -> inspect.Signature:
    """As ``inspect.signature``, which forgets what a partial binds once it has been wrapped."""
    inner = inspect.unwrap(function, stop=lambda layer: isinstance(layer, functools.partial))
    if isinstance(inner, functools.partial) and not hasattr(function, "__signature__"):
        function = functools.partial(inner.func, *inner.args, **inner.keywords)
    return inspect.signature(function)


def bound_names(function: Callable[..., Any]) -> set[str]:
    """The parameters that partials have filled, by keyword or by position."""
    names: set[str] = set()
    for layer in layers(function):
        if isinstance(layer, functools.partial):
            before, after = (signature_of(f).parameters.keys() for f in (layer.func, layer))
            names |= layer.keywords.keys() | (before - after)
    return names


def name_of(function: Callable[..., Any]) -> str:
    """A function's name, or the name of a callable object's class."""
    while isinstance(function, functools.partial) and not hasattr(function, "__name__"):
        function = function.func
    return str(getattr(function, "__name__", type(function).__name__))


def docstring_of(function: Any) -> str:
    if isinstance(function, functools.partial):
        own = vars(function).get("__doc__")
        return inspect.cleandoc(own) if own else docstring_of(function.func)
    text = inspect.getdoc(function) or ""
    if inspect.isroutine(function) or inspect.isclass(function):
        return text
    inner = _inside(function)
    more = "" if inner is None else docstring_of(inner)
    if hasattr(function, "__wrapped__"):
        return text if "__doc__" in getattr(function, "__dict__", ()) else more
    if more == inspect.getdoc(type.__call__) or more in text:  # inherited from the metaclass
        return text
    is_generated = text.startswith(f"{type(function).__name__}(")  # as a dataclass's is
    return more if is_generated else f"{text}\n\n{more}".strip()
