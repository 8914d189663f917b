"""Components by name: the hooks that plugins implement, and ``create``."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from qitos.plugins._factory import create as create
    from qitos.plugins._factory import options_of as options_of
    from qitos.plugins._factory import origin_of as origin_of
    from qitos.plugins._hookspecs import KINDS as KINDS
    from qitos.plugins._hookspecs import PLUGIN_API as PLUGIN_API
    from qitos.plugins._hookspecs import Register as Register
    from qitos.plugins._hookspecs import hookimpl as hookimpl
    from qitos.plugins._loader import catalog as catalog
    from qitos.plugins._loader import register as register
    from qitos.plugins._registry import Component as Component
else:
    from qitos._lazy import lazy_exports

    __getattr__, __dir__ = lazy_exports(__name__)
