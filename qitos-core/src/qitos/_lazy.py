"""Lazy public names: a package states them once, as imports under ``TYPE_CHECKING``."""

from __future__ import annotations

import functools
import importlib
import sys

TYPE_CHECKING = False  # spares `import qitos` the cost of `typing`
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

_DISTRIBUTIONS = {
    "kit": "qitos-kit",
    "recipes": "qitos-kit",
    "mcp": "qitos-kit",
    "render": "qitos-kit",
    "models": "qitos-models",
    "harness": "qitos-models",
    "envs": "qitos-envs",
    "qita": "qitos-qita",
    "bench": "qitos-qita",
}


def install_command(distribution: str, extra: str | None = None) -> str:
    """How to install one of our distributions. They are not on PyPI, so this is a path."""
    suffix = f"[{extra}]" if extra else ""
    return f'pip install "./{distribution}{suffix}" (in a clone of QitOS)'


def where_to_get(module: str) -> str:
    """Sentences, with a leading space, on the missing distribution that has ``module``."""
    if _is_installed(module):
        return ""
    distribution = _DISTRIBUTIONS[module.split(".")[1]]
    return f" It comes with {distribution}. Install that with: {install_command(distribution)}"


def lazy_exports(package: str) -> tuple[Callable[[str], Any], Callable[[], list[str]]]:
    """Return the ``__getattr__`` and ``__dir__`` of ``package``."""

    def get_attribute(name: str) -> Any:
        if name == "__all__":
            return [n for n, source in _exports(package).items() if _is_installed(source)]
        source = None if name.startswith("__") else _exports(package).get(name)
        if source is None and not name.startswith("_") and _has_submodule(package, name):
            return importlib.import_module(f"{package}.{name}")
        if source is None:
            raise AttributeError(f"module {package!r} has no attribute {name!r}")
        if not _is_installed(source):
            raise ImportError(f"{package}.{name} is not installed.{where_to_get(source)}")
        value = getattr(importlib.import_module(source), name)
        setattr(sys.modules[package], name, value)
        return value

    return get_attribute, lambda: sorted(get_attribute("__all__"))


class OldPaths:
    """The last finder on ``sys.meta_path``: it imports a module of ours by an earlier path."""

    @staticmethod
    def find_spec(name: str, path: object = None, target: object = None) -> Any:
        if not name.startswith("qitos."):
            return None
        from qitos._moved import spec_of_old_module

        return spec_of_old_module(name)


def _has_submodule(package: str, name: str) -> bool:
    from importlib.util import find_spec

    return name.isidentifier() and find_spec(f"{package}.{name}") is not None


def _is_installed(module: str) -> bool:
    from importlib.util import find_spec

    root, _, rest = module.partition(".")
    member = rest.partition(".")[0]
    if root != "qitos" or member not in _DISTRIBUTIONS:
        return True
    spec = find_spec(f"qitos.{member}")
    return spec is not None and spec.origin is not None  # a leftover folder has no origin


@functools.cache
def _exports(package: str) -> dict[str, str]:
    import ast

    with open(str(sys.modules[package].__file__), encoding="utf-8") as source:
        tree = ast.parse(source.read())
    return {
        alias.name: str(statement.module)
        for block in tree.body
        if isinstance(block, ast.If)
        for statement in block.body
        if isinstance(statement, ast.ImportFrom)
        for alias in statement.names
    }
