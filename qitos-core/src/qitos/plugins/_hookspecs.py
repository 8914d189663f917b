"""The hooks that a plugin implements: one for each kind, named ``qitos_register_<plural>``."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, Protocol

import pluggy

PLUGIN_API = 1
"""The version of the hooks and classes that this QitOS offers to plugins."""
"""A plugin module states the version that it needs as ``QITOS_PLUGIN_API``."""

KINDS = {
    "parser": "parsers",
    "protocol": "protocols",
    "toolset": "toolsets",
    "env": "envs",
    "model": "models",
    "family": "families",
    "critic": "critics",
    "history": "histories",
    "memory": "memories",
    "search": "searches",
    "branch_selector": "branch_selectors",
    "stop_criteria": "stop_criteria",
    "trace_processor": "trace_processors",
    "hook": "hooks",
    "checkpoint_store": "checkpoint_stores",
    "embedder": "embedders",
    "agent": "agents",
    "benchmark": "benchmarks",
    "scorer": "scorers",
    "executor": "executors",
    "command": "commands",
}
"""The kinds of component that a plugin can offer."""

Spec = str | Mapping[str, Any]
"""A component by its name, by ``module:attr``, or as ``{"use": name, **options}``."""

hookimpl = pluggy.HookimplMarker("qitos")
"""The decorator that marks a plugin's function as a hook."""
_hookspec = pluggy.HookspecMarker("qitos")


class Register(Protocol):
    """The function that a plugin's hook is given, to offer a component by name."""

    def __call__(
        self,
        name: str,
        target: Any,
        summary: str = "",
        *,
        requires: Sequence[str] = (),
        extra: str | None = None,
    ) -> None:
        """Offer ``target``, an object or a ``module:attr`` string imported on first use.

        ``requires`` names the optional modules that it needs, and ``extra`` installs them.
        """


def hook_name(kind: str) -> str:
    return f"qitos_register_{KINDS[kind]}"


class HookSpecs:
    """Every hook has the same shape, so they are made from ``KINDS``."""


def _make_spec() -> Any:
    def spec(register: Register) -> None:
        """Call ``register`` once for each component of this kind."""

    return staticmethod(_hookspec(spec))


for _kind in KINDS:
    setattr(HookSpecs, hook_name(_kind), _make_spec())
