"""Components by name: the hooks that plugins implement, and ``create``."""

from qitos.plugins._factory import create, options_of, origin_of
from qitos.plugins._hookspecs import KINDS, PLUGIN_API, Register, hookimpl
from qitos.plugins._loader import catalog, register
from qitos.plugins._registry import Component

__all__ = [
    "KINDS",
    "PLUGIN_API",
    "Component",
    "Register",
    "catalog",
    "create",
    "hookimpl",
    "options_of",
    "origin_of",
    "register",
]
