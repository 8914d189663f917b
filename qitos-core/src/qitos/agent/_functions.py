"""Toolset specs that name a plain function, or a module of them, and not a toolset's factory."""

from __future__ import annotations

import ast
import inspect
import re
import sys
import textwrap
from collections.abc import Mapping
from types import ModuleType
from typing import Any

from qitos.core.errors import ConfigError
from qitos.core.tool import is_tool
from qitos.plugins import catalog
from qitos.plugins._factory import find_component
from qitos.plugins._first_party import provider_of
from qitos.plugins._registry import normalize_name

_OFFERED = ("llm", "workspace_root")
_MAY_BE_TOOLS = re.compile(r"Tool|Callable|Any|object|^(list|tuple|Sequence|Iterable)$")
_DATA = (ast.Constant, ast.JoinedStr, ast.Dict, ast.DictComp, ast.Compare)


def functions_named(name: str, options: Mapping[str, Any]) -> list[Any] | None:
    """The functions that are the tools of a spec, or None if the spec builds a toolset."""
    if ":" not in name and not _is_users_module(name):
        return None
    target = find_component("toolset", name if ":" in name else f"{name}:").load()
    if isinstance(target, ModuleType) and not callable(getattr(target, "tools", None)):
        if options:
            raise ConfigError(f'the module "{name}" takes no options, but got {min(options)}.')
        return _public_functions(target)
    is_function = inspect.isroutine(target) and not is_tool(target)
    return [target] if is_function and not options and not _may_build_tools(target) else None


def _is_users_module(name: str) -> bool:
    """A plugin's name comes first, even if the plugin is not installed."""
    if name in catalog()["toolset"] or provider_of("toolset", normalize_name(name)):
        return False
    if name.partition(".")[0] in sys.stdlib_module_names or not re.fullmatch(r"[\w.]+", name):
        return False
    return find_component("toolset", f"{name}:").status()[0] == "ok"


def _public_functions(module: ModuleType) -> list[Any]:
    """Those in ``__all__``, or else those that the module defines under a public name."""
    own = (
        name
        for name, item in vars(module).items()
        if not name.startswith("_")
        and (is_tool(item) or getattr(item, "__module__", None) == module.__name__)
    )
    items = [getattr(module, name) for name in getattr(module, "__all__", own)]
    functions = [
        item for item in items if callable(item) or is_tool(item) if not inspect.isclass(item)
    ]
    if not functions:
        raise ConfigError(f'the module "{module.__name__}" defines no public function.')
    return functions


def _may_build_tools(function: Any) -> bool:
    """Judged without a call, since calling a tool to find out would be a side effect."""
    signature = inspect.signature(function)
    returned = signature.return_annotation
    if isinstance(returned, str):
        returned = getattr(function, "__globals__", {}).get(returned, returned)
    if returned is not signature.empty and _names_tools(returned):
        return True
    needs_arguments = any(
        p.default is p.empty and p.name not in _OFFERED
        for p in signature.parameters.values()
        if p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)
    )
    if needs_arguments or inspect.iscoroutinefunction(function):
        return False
    if returned is signature.empty:
        return not _returns_only_literals(function)
    is_own_class = inspect.isclass(returned) and any(map(is_tool, vars(returned).values()))
    return is_own_class or bool(_MAY_BE_TOOLS.search(_spelling(returned)))


def _names_tools(annotation: Any) -> bool:
    return hasattr(annotation, "tools") or "Tool" in _spelling(annotation)


def _spelling(annotation: Any) -> str:
    return annotation if isinstance(annotation, str) else inspect.formatannotation(annotation)


def _returns_only_literals(function: Any) -> bool:
    try:
        tree = ast.parse(textwrap.dedent(inspect.getsource(function)))
    except (OSError, TypeError, SyntaxError):  # without its source, nothing speaks for it
        return False
    returned = (node.value for node in ast.walk(tree) if isinstance(node, ast.Return))
    return all(value is None or isinstance(value, _DATA) for value in returned)
