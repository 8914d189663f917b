"""Finds a ``module:attr`` beside the config that names it, and not beside any other.

A folder goes on ``sys.path``, last, only once a module is taken from it. It then stays, since that
module may import its neighbours at any time, or be loaded again by a worker process.
"""

from __future__ import annotations

import os
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from importlib.machinery import ModuleSpec, PathFinder
from types import ModuleType

_searched: ContextVar[tuple[str, ...] | None] = ContextVar("config_folders", default=None)
_lock = threading.RLock()
_adopted: list[str] = []  # in their order on sys.path
_shared: list[str] = []
_set_aside: dict[str, dict[str, ModuleType]] = {}


@contextmanager
def looking_in(folder: str | None) -> Iterator[None]:
    """Look in ``folder``, then in the working directory, for modules that are not installed."""
    outer = _searched.get() or ()
    token = _searched.set((folder, *outer) if folder else outer)
    try:
        if folder in _adopted[1:]:
            _put_first(str(folder))
        yield
    finally:
        _searched.reset(token)


def share_modules(folder: str) -> None:
    """Let every config fall back on ``folder``, as an experiment's arms do on its own."""
    if folder not in _shared:
        _shared.insert(0, folder)


def prepare_import(module: str) -> str | None:
    """Make ``module`` the one of the config in use. Returns another config's folder if it would
    supply the module instead."""
    top, searched = module.partition(".")[0], _searched.get()
    if searched is None or not top.isidentifier():
        return None
    with _lock:
        loaded = sys.modules.get(top)
        if loaded and _folder_of(getattr(loaded, "__spec__", None)) not in _adopted:
            return None
        installed = PathFinder.find_spec(top, [path for path in sys.path if path not in _adopted])
        if installed and installed.origin:  # a bare folder of that name shadows nothing
            return None
        for folder in dict.fromkeys((*searched, os.getcwd(), *_shared)):
            if PathFinder.find_spec(top, [folder]):
                _put_first(folder)
                return None
        return None if installed else _folder_of(PathFinder.find_spec(top, _adopted))


def _put_first(folder: str) -> None:
    """Let ``folder`` win over other configs' folders, also for what they have already supplied."""
    with _lock:
        is_the_programs_own = folder in sys.path and folder not in _adopted
        if _adopted[:1] != [folder] and not is_the_programs_own:
            _swap_modules(folder)
            _adopted[:] = dict.fromkeys([folder, *_adopted])
        if not is_the_programs_own and sys.path[-len(_adopted) :] != _adopted:
            sys.path[:] = [*(path for path in sys.path if path not in _adopted), *_adopted]


def _swap_modules(folder: str) -> None:
    modules, others = dict(sys.modules), set(_adopted) - {folder}
    rivals = {
        name: home
        for name, module in (modules.items() if others else ())
        if "." not in name
        and (home := _folder_of(getattr(module, "__spec__", None))) in others
        and PathFinder.find_spec(name, [folder])
    }
    for name in modules:
        if home := rivals.get(name.partition(".")[0]):
            _set_aside.setdefault(home, {})[name] = sys.modules.pop(name)
    for name, module in _set_aside.pop(folder, {}).items():
        sys.modules.setdefault(name, module)


def _folder_of(spec: ModuleSpec | None) -> str | None:
    """The entry of ``sys.path`` that a top-level module or package comes from."""
    place = spec and next(iter(spec.submodule_search_locations or ()), spec.origin)
    return os.path.dirname(place) if place else None
