"""The components of one kind, by name."""

from __future__ import annotations

import importlib
import importlib.util
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from qitos._lazy import install_command
from qitos.core.errors import ConfigError, describe_error, did_you_mean
from qitos.plugins._first_party import FIRST_PARTY, provider_of
from qitos.plugins._folders import prepare_import


def normalize_name(name: str) -> str:
    """The form in which names are compared. Names ignore case, and ``-`` equals ``_``."""
    return name.strip().lower().replace("_", "-")


def import_target(target: str) -> Any:
    """Import ``module:attr``."""
    module, _, attributes = target.partition(":")
    if stranger := prepare_import(module):
        raise ConfigError(
            f'cannot load "{target}": its module is not beside this config, in the working '
            f"directory or installed. The one in {stranger} belongs to another config."
        )
    try:
        value: Any = importlib.import_module(module)
        for attribute in filter(None, attributes.split(".")):
            value = getattr(value, attribute)
    except (Exception, SystemExit) as error:  # importing runs somebody else's code
        is_file = isinstance(error, ModuleNotFoundError) and module.endswith(".py")
        hint = ' Name the module, without ".py".' if is_file else ""
        if not (hint or attributes) and "is not a package" in str(error):
            hint = f' For a name in a module, write "{":".join(module.rsplit(".", 1))}".'
        raise ConfigError(
            f'cannot load "{target.rstrip(":")}": {describe_error(error)}.{hint}'
        ) from error
    return value


@dataclass(frozen=True)
class Component:
    """One registered component: its kind, its name, where it is from and how to load it."""

    kind: str
    name: str
    target: Any
    summary: str = ""
    distribution: str = "local"
    version: str = ""
    requires: tuple[str, ...] = ()
    extra: str | None = None
    failure: str | None = None

    def status(self) -> tuple[str, str | None]:
        """``ok``, ``broken`` or ``needs-extra``, and what to do. Imports nothing."""
        if self.failure:
            return "broken", self.failure
        if missing := [module for module in self.requires if not _is_importable(module)]:
            return "needs-extra", f"needs {', '.join(missing)}. Run: {self._install(missing)}"
        if isinstance(self.target, str) and not _is_importable(self.target.partition(":")[0]):
            return "broken", f'the module of "{self.target}" is not installed'
        return "ok", None

    def load(self) -> Any:
        if (self.failure or self.requires) and (problem := self.status()[1]):
            raise ConfigError(f'{self.kind} "{self.name}" from {self.distribution}: {problem}')
        try:
            return import_target(self.target) if isinstance(self.target, str) else self.target
        except ConfigError as error:
            raise ConfigError(
                f'{self.kind} "{self.name}" from {self.distribution}: {error}'
            ) from error

    def to_dict(self) -> dict[str, Any]:
        status, error = self.status()
        fields = ("kind", "name", "distribution", "version", "summary")
        return {**{name: getattr(self, name) for name in fields}, "status": status, "error": error}

    def _install(self, missing: list[str]) -> str:
        if self.distribution in FIRST_PARTY:
            return install_command(self.distribution, self.extra)
        wanted = f'"{self.distribution}[{self.extra}]"' if self.extra else " ".join(missing)
        return f"pip install {wanted}"


def _is_importable(module: str) -> bool:
    """Asks about the top-level package alone, since finding a submodule imports its parents."""
    import sys

    if prepare_import(module):
        return False
    package = module.partition(".")[0]
    return package in sys.modules or (
        package.isidentifier() and importlib.util.find_spec(package) is not None
    )


class Registry:
    def __init__(self, kind: str, broken_plugins: list[Component]) -> None:
        self.kind = kind
        self._broken_plugins = broken_plugins
        self._claims: dict[str, dict[str, Component]] = {}

    def add(self, component: Component) -> None:
        claims = self._claims.setdefault(normalize_name(component.name), {})
        claims[normalize_name(component.distribution)] = component

    def __iter__(self) -> Iterator[Component]:
        for name in sorted(self._claims):
            yield from self._claims[name].values()

    def __contains__(self, name: str) -> bool:
        return normalize_name(name) in self._claims

    def find(self, name: str) -> Component:
        """Find ``name`` or ``distribution/name``. No component shadows another silently."""
        distribution, _, bare = normalize_name(name).rpartition("/")
        claims = self._claims.get(bare, {})
        if distribution in claims:
            return claims[distribution]
        if distribution or not claims:
            raise ConfigError(self._explain_missing(name))
        chosen = [c for c in claims.values() if c.distribution in FIRST_PARTY] or [*claims.values()]
        if len(chosen) > 1:
            both = " or ".join(f'"{c.distribution}/{c.name}"' for c in chosen)
            raise ConfigError(f'more than one {self.kind} is named "{name}". Choose {both}.')
        return chosen[0]

    def _explain_missing(self, name: str) -> str:
        start = f'no {self.kind} named "{name}".'
        if (provider := provider_of(self.kind, normalize_name(name))) and not any(
            component.distribution == provider for component in self
        ):
            return (
                f"{start} It comes with {provider}. Install that with: {install_command(provider)}"
            )
        broken = ", ".join(sorted({plugin.distribution for plugin in self._broken_plugins}))
        return (
            f"{start}{did_you_mean(name, (component.name for component in self))}"
            + (f" A plugin failed to load ({broken})." if broken else "")
            + f" See: qitos plugins list{'' if broken else f' --kind {self.kind}'}"
        )
