"""What every family preset must do."""

from __future__ import annotations

import re
from typing import Any

from qitos.plugins._factory import find_component
from qitos.testing._base import Conformance, assert_is_data


class FamilyConformance(Conformance):
    """The rules of ``FamilyPreset``. It needs qitos-models, and all that the preset names."""

    kind = "family"

    def test_it_is_a_preset_that_can_be_recorded(self) -> None:
        preset = self.make()
        bases = [base.__name__ for base in type(preset).__mro__]  # core cannot import the class
        assert "FamilyPreset" in bases, f"It is a {bases[0]}, not a qitos.harness.FamilyPreset."
        assert_is_data(dict(preset.request_defaults), "request_defaults")

    def test_all_that_it_names_is_installed(self) -> None:
        for preset in self._with_variants():
            find_component("model", preset.adapter_kind).load()
            for protocol in (preset.default_protocol, *preset.fallback_protocols):
                find_component("protocol", protocol).load()

    def test_its_windows_are_usable(self) -> None:
        for preset in self._with_variants():
            policy = preset.context_policy
            for window in (policy.context_window_hint, policy.fallback_context_window):
                is_usable = window is None or (isinstance(window, int) and window > 0)
                assert is_usable, (
                    f"A window is None or a positive number of tokens, not {window!r}."
                )

    def test_it_matches_its_own_models_and_not_all_others(self) -> None:
        preset = self.make()
        for name in preset.recommended_models if preset.model_matchers else ():
            assert preset.match(name), f"No matcher fits its recommended model {name}."
        for name in ("unheard-of/unheard-of-7b-instruct", "unheard-of-chat:latest"):
            assert not preset.match(name), f"A matcher is so wide that it claims {name}."

    def _with_variants(self) -> list[Any]:
        preset = self.make()
        for pattern in preset.variants:
            re.compile(pattern)
        return [preset, *(preset.override(**fields) for fields in preset.variants.values())]
