"""Builds a component from a spec: a name, a ``module:attr``, or ``{use: name, ...options}``."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Mapping
from typing import Any

from qitos.core._signature.parameters import Parameters
from qitos.core.data import to_data
from qitos.core.errors import ConfigError, QitosRuntimeError, describe_error
from qitos.core.model import SPEC, as_model
from qitos.core.tool import is_tool
from qitos.plugins._credentials import register_keys
from qitos.plugins._loader import catalog
from qitos.plugins._registry import Component

_ORIGIN = "_qitos_component"


def create(kind: str, spec: Any, /, **offered: Any) -> Any:
    """Build the component that ``spec`` names. One that is already built is returned as it is.

    Options are checked against the factory's signature. Each ``offered`` value, such as the run's
    ``llm`` or ``workspace_root``, is passed if the factory declares it and the spec has none.
    """
    if spec is not None:
        register_keys(spec, is_settings=is_spec(spec) or kind == "model")
    if is_spec(spec):
        name, options = split_spec(kind, spec)
        component = find_component(kind, name)
    elif inspect.isclass(spec):
        component, options = Component(kind, spec.__name__, spec), {}
    else:
        return as_model(spec) if kind == "model" and spec is not None else spec
    given = dict(options)
    built = _build(component, options, offered)
    register_keys(built, is_settings=kind == "model")
    if kind == "model":
        built = as_model(built)
        vars(built)[SPEC] = to_data([component.name, given])
    if hasattr(built, "__dict__") and not inspect.isclass(built):
        vars(built)[_ORIGIN] = component
    return built


def is_spec(value: Any) -> bool:
    """Whether a value names a component, and is not one that is already built."""
    return isinstance(value, str | Mapping)


def split_spec(kind: str, spec: str | Mapping[str, Any]) -> tuple[str, dict[str, Any]]:
    """A spec as its component's name and its options."""
    options = {"use": spec} if isinstance(spec, str) else dict(spec)
    name = options.pop("use", None)
    if not isinstance(name, str):
        is_split = len(options) == 1 and isinstance(next(iter(options.values())), str)
        hint = "A module:attr has no space after its colon. " if is_split else ""
        raise ConfigError(
            f"say which {kind} to use, as in {{use: NAME, ...}}. {hint}"
            f"See: qitos plugins list --kind {kind}"
        )
    return name, options


def find_component(kind: str, name: str) -> Component:
    """The registered component that a name stands for."""
    return Component(kind, name, name) if ":" in name else catalog()[kind].find(name)


def accepts_option(kind: str, name: str, option: str, by_name_only: bool = False) -> bool:
    """Whether a component's factory takes ``option``, perhaps through ``**kwargs``."""
    target = find_component(kind, name).load()
    if not _is_factory(kind, target):
        return False
    parameters = _parameters(target)
    return option in parameters.named or (parameters.takes_any and not by_name_only)


def options_of(kind: str, name: str) -> dict[str, Any]:
    """The JSON schema of a component's options."""
    target = find_component(kind, name).load()
    if not _is_factory(kind, target):
        return {"type": "object", "properties": {}}
    return _parameters(target).schema()


def origin_of(kind: str, built: Any) -> dict[str, Any]:
    """The name, distribution and version of a built component, for the manifest."""
    cls: type = type(built)
    component = getattr(built, "__dict__", {}).get(_ORIGIN) or _registered_class(kind, cls)
    origin = {"class": f"{cls.__module__}.{cls.__qualname__}"}
    if component is None:
        return origin
    names = ("name", "distribution", "version")
    return {**{name: getattr(component, name) for name in names}, **origin}


@functools.lru_cache(maxsize=1024)
def _registered_class(kind: str, cls: type) -> Component | None:
    for component in catalog()[kind]:
        module, _, attribute = str(component.target).partition(":")
        if component.target is cls or (
            attribute == cls.__qualname__ and f"{cls.__module__}.".startswith(f"{module}.")
        ):
            return component
    return None


def _build(component: Component, options: dict[str, Any], offered: Mapping[str, Any]) -> Any:
    label = f'{component.kind} "{component.name}"'
    target = component.load()
    if not _is_factory(component.kind, target):
        if options and not hasattr(target, "override"):
            raise ConfigError(f"{label} takes no options, but got {', '.join(map(str, options))}.")
        return _call(label, target.override, options) if options else target
    parameters = _parameters(target)
    if is_spec(options.get("llm")):
        options["llm"] = create("model", options["llm"])
    for name, value in offered.items():
        if name in parameters.named and value is not None:
            options.setdefault(name, value)
    try:
        arguments = parameters.validate(options, "option")
    except ValueError as error:
        more = (
            ""
            if ":" in component.name
            else f" See: qitos plugins show {component.kind} {component.name}"
        )
        raise ConfigError(f"{label}: {error}.{more}") from None
    return _call(label, target, arguments)


def _call(label: str, factory: Any, arguments: dict[str, Any]) -> Any:
    try:
        return factory(**arguments)
    except Exception as error:
        is_plain = isinstance(error, QitosRuntimeError | ValueError)
        raise ConfigError(f"{label}: {error if is_plain else describe_error(error)}") from error


def _is_factory(kind: str, target: Any) -> bool:
    """Classes and functions build components, except a function that is itself the component."""
    if inspect.isclass(target):
        return True
    if not (inspect.isroutine(target) or isinstance(target, functools.partial)) or is_tool(target):
        return False
    return not (kind == "model" and "messages" in _parameters(target).named)


@functools.lru_cache(maxsize=1024)
def _parameters(factory: Any) -> Parameters:
    return Parameters(factory)
