"""Family presets, and the policy that one of them gives for a model."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from qitos.harness.policy import HarnessPolicy as HarnessPolicy
    from qitos.harness.policy import build_harness_policy as build_harness_policy
    from qitos.harness.policy import build_model_for_preset as build_model_for_preset
    from qitos.harness.policy import resolve_family_preset as resolve_family_preset
    from qitos.harness.preset import ContextPolicy as ContextPolicy
    from qitos.harness.preset import FamilyPreset as FamilyPreset
    from qitos.harness.preset import ToolPolicy as ToolPolicy
else:
    from qitos.sdk import lazy_exports

    __getattr__, __dir__ = lazy_exports(__name__)
