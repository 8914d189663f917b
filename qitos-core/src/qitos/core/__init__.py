"""Plain contracts, a module each. Nothing here imports another layer."""

from typing import TYPE_CHECKING

from qitos._lazy import old_names

if not TYPE_CHECKING:
    __getattr__ = old_names(__name__)
