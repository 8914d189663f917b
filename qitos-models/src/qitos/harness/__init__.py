"""Family presets, and the policy that one of them gives for a model."""

from qitos.harness.policy import (
    HarnessPolicy,
    build_harness_policy,
    build_model_for_preset,
    resolve_family_preset,
)
from qitos.harness.preset import ContextPolicy, FamilyPreset, ToolPolicy

__all__ = [
    "ContextPolicy",
    "FamilyPreset",
    "HarnessPolicy",
    "ToolPolicy",
    "build_harness_policy",
    "build_model_for_preset",
    "resolve_family_preset",
]
