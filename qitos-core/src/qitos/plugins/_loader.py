"""Finds the installed plugins. Each is loaded alone, so that a broken one costs only itself."""

from __future__ import annotations

import os
import threading
from collections.abc import Iterator, Sequence
from typing import Any

import importlib_metadata
import pluggy

from qitos.core.errors import ConfigError, describe_error, did_you_mean
from qitos.plugins._hookspecs import KINDS, PLUGIN_API, HookSpecs, hook_name
from qitos.plugins._registry import Component, Registry, normalize_name

ENTRY_POINT_GROUP = "qitos"
DISABLE_VARIABLE = "QITOS_DISABLE_PLUGINS"

_HOOK_KINDS = {hook_name(kind): kind for kind in KINDS}
_lock = threading.RLock()


class Catalog:
    """A registry for each kind, and the plugins that failed to load."""

    def __init__(self) -> None:
        self.broken: list[Component] = []
        self._registries = {kind: Registry(kind, self.broken) for kind in KINDS}

    def __getitem__(self, kind: str) -> Registry:
        key = normalize_name(kind).replace("-", "_")
        if key not in self._registries:
            hint = did_you_mean(kind, KINDS) or f" The kinds are: {', '.join(KINDS)}."
            raise ConfigError(f'no kind of component named "{kind}".{hint}')
        return self._registries[key]

    def __iter__(self) -> Iterator[Component]:
        for registry in self._registries.values():
            yield from registry
        yield from self.broken

    def load_installed(self) -> None:
        disabled = {
            normalize_name(name) for name in os.environ.get(DISABLE_VARIABLE, "").split(",")
        }
        manager = pluggy.PluginManager("qitos")
        manager.add_hookspecs(HookSpecs)
        for entry_point, distribution, version in self._entry_points(disabled):
            if disabled & {normalize_name(distribution), normalize_name(entry_point.name)}:
                continue
            try:
                self._load(manager, entry_point.load(), distribution, version)
            except (Exception, SystemExit) as error:
                self._report(entry_point.name, distribution, version, error)

    def _entry_points(self, disabled: set[str]) -> Iterator[tuple[Any, str, str]]:
        seen = set()
        for distribution in importlib_metadata.distributions():
            try:
                # Parsing the entry points of every installed package would double the cost.
                if f"[{ENTRY_POINT_GROUP}]" not in (
                    distribution.read_text("entry_points.txt") or ""
                ):
                    continue
                metadata = distribution.metadata
                name, version = metadata["Name"], metadata["Version"]
                entry_points = distribution.entry_points.select(group=ENTRY_POINT_GROUP)
            except Exception as error:
                folder = os.path.basename(str(getattr(distribution, "_path", "unknown")))
                if normalize_name(name := folder.partition("-")[0]) not in disabled:
                    self._report(folder, name, "", error)
                continue
            if normalize_name(name) not in seen:  # sys.path may hold a folder twice
                seen.add(normalize_name(name))
                yield from ((entry_point, name, version) for entry_point in entry_points)

    def _load(
        self, manager: pluggy.PluginManager, plugin: Any, distribution: str, version: str
    ) -> None:
        if (needed := getattr(plugin, "QITOS_PLUGIN_API", PLUGIN_API)) > PLUGIN_API:
            raise ConfigError(
                f"it needs plugin API {needed}, and this QitOS has {PLUGIN_API}. Upgrade QitOS."
            )
        manager.register(plugin)
        for caller in manager.get_hookcallers(plugin) or ():
            for implementation in caller.get_hookimpls():
                if implementation.plugin is plugin:
                    try:
                        self._call(caller.name, implementation, distribution, version)
                    except (Exception, SystemExit) as error:
                        self._report(caller.name, distribution, version, error)

    def _call(
        self, hook: str, implementation: pluggy.HookImpl, distribution: str, version: str
    ) -> None:
        if hook not in _HOOK_KINDS:
            raise ConfigError(f'there is no hook "{hook}".{did_you_mean(hook, _HOOK_KINDS)}')
        kind = _HOOK_KINDS[hook]
        offered: dict[str, Component] = {}

        def register(
            name: str,
            target: Any,
            summary: str = "",
            *,
            requires: Sequence[str] = (),
            extra: str | None = None,
        ) -> None:
            if (
                not normalize_name(name)
                or {"/", ":"} & set(name)
                or normalize_name(name) in offered
            ):
                raise ConfigError(
                    f'the {kind} name "{name}" is empty, repeated, or has / or : in it'
                )
            offered[normalize_name(name)] = Component(
                kind, name, target, str(summary), distribution, version, tuple(requires), extra
            )

        implementation.function(*(register for _ in implementation.argnames))
        for component in offered.values():  # only now, so that a hook that raises adds nothing
            self[kind].add(component)

    def _report(self, name: str, distribution: str, version: str, error: BaseException) -> None:
        kind = _HOOK_KINDS.get(name, "plugin")
        failure = describe_error(error)
        self.broken.append(Component(kind, name, None, "", distribution, version, failure=failure))


_catalog: list[Catalog] = []


def catalog() -> Catalog:
    """Every installed component. Plugins are loaded on the first call."""
    with _lock:
        if not _catalog:
            _catalog.append(Catalog())  # first, since a plugin may register while it is imported
            _catalog[0].load_installed()
        return _catalog[0]


def register(kind: str, name: str, target: Any, summary: str = "") -> None:
    """Offer a component from this process alone, without making a distribution."""
    catalog()[kind].add(Component(kind, name, target, summary))
