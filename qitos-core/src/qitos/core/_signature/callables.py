"""The function behind a partial, a wrapper, a method, a callable object or a class."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable
from typing import Any

_MAX_LAYERS = 100  # a proxy may have a __wrapped__ for ever
_PARTIAL = functools.partial.__doc__  # which functools.wraps copies from a partial too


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
    if _is_front(function) and not hasattr(function, "__name__"):
        return name_of(_inside(function))
    return str(getattr(function, "__name__", type(function).__name__))


def docstring_of(function: Any) -> str:
    """A function's docstring. A callable object has its class's, and that of ``__call__``."""
    text, inner = inspect.getdoc(function) or "", _inside(function)
    if _is_front(function):
        is_borrowed = function.__doc__ in (_PARTIAL, type(function).__doc__)
        return docstring_of(inner) if is_borrowed else text
    if inspect.isroutine(function) or inspect.isclass(function):
        return text
    more = inspect.cleandoc((inner and inner.__doc__) or "")
    if more in text:
        return text
    is_generated = text.startswith(f"{type(function).__name__}(")  # as a dataclass's is
    return more if is_generated else f"{text}\n\n{more}".strip()


def _is_front(layer: Any) -> bool:
    return isinstance(layer, functools.partial) or hasattr(layer, "__wrapped__")
