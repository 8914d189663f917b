"""For testing agents and plugins: a scripted model, and a conformance suite for each kind."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from qitos.core.scripted import ScriptedModel as ScriptedModel
    from qitos.testing.envs import EnvConformance as EnvConformance
else:
    from qitos._lazy import lazy_exports

    __getattr__, __dir__ = lazy_exports(__name__)
