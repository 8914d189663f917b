"""Lazy public names: a package states them once, as imports under ``TYPE_CHECKING``."""

from __future__ import annotations

import functools
import importlib
import os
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
    "bridges": "qitos-qita",
}


def install_command(distribution: str, extra: str | None = None) -> str:
    """How to install one of our distributions. They are not on PyPI, so this is a path."""
    suffix = f"[{extra}]" if extra else ""
    return f'{installer()} "./{distribution}{suffix}" (in a clone of QitOS)'


def installer() -> str:
    """pipx and ``uv tool`` keep an environment that the ``pip`` on the path does not reach."""
    import shlex

    if os.path.exists(os.path.join(sys.prefix, "pipx_metadata.json")):
        return f"pipx runpip {os.path.basename(sys.prefix)} install"
    if os.path.exists(os.path.join(sys.prefix, "uv-receipt.toml")):
        return f"uv pip install --no-sources --python {shlex.quote(sys.prefix)}"
    return "pip install"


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
        if source is None and not name.startswith("_"):
            if _has_submodule(package, name):
                return importlib.import_module(f"{package}.{name}")
            if package == "qitos" and name in _DISTRIBUTIONS:
                # Without `name=`, which `from qitos import models` would replace by its own error.
                raise ModuleNotFoundError(_not_installed(name))
        if source is None:
            return old_names(package)(name)
        if not _is_installed(source):
            raise ImportError(f"{package}.{name} is not installed.{where_to_get(source)}")
        value = getattr(importlib.import_module(source), name)
        setattr(sys.modules[package], name, value)
        return value

    return get_attribute, lambda: sorted(get_attribute("__all__"))


def old_names(module: str) -> Callable[[str], Any]:
    """Return a ``__getattr__`` that finds the names which ``module`` had in an earlier release."""

    def get_attribute(name: str) -> Any:
        if not name.startswith("_"):
            from qitos._moved import present_path

            if (path := present_path(f"{module}.{name}")) != f"{module}.{name}":
                place, _, name = path.rpartition(".")
                return getattr(importlib.import_module(place), name)
        raise AttributeError(f"module {module!r} has no attribute {name!r}")

    return get_attribute


class LastFinder:
    """Imports a module of ours by an earlier path, or says which distribution has a missing one."""

    @staticmethod
    def find_spec(name: str, path: object = None, target: object = None) -> Any:
        if not name.startswith("qitos."):
            return None
        if (member := name.removeprefix("qitos.")) in _DISTRIBUTIONS:
            # `importlib.util.find_spec` only asks whether it is there, and must get None.
            if sys._getframe(2).f_code.co_name == "find_spec":
                return None
            raise ModuleNotFoundError(_not_installed(member), name=name)
        from qitos._moved import spec_of_old_module

        return spec_of_old_module(name)


def _not_installed(member: str) -> str:
    return f"No module named 'qitos.{member}'.{where_to_get(f'qitos.{member}')}"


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
