"""A family holds what is known of some models. It is found by its id or by a model's name."""

from qitos.harness import ContextPolicy, FamilyPreset

SMOLLM2 = FamilyPreset(
    id="my-plugin-smollm2",
    display_name="SmolLM2",
    model_matchers=("smollm2",),
    default_protocol="react_text_v1",
    fallback_protocols=("json_decision_v1",),
    context_policy=ContextPolicy(context_window_hint=8192),
    recommended_models=("HuggingFaceTB/SmolLM2-1.7B-Instruct",),
    notes="Small models with a short window, given their tools in the prompt.",
)
