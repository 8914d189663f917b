"""From a model's name to its family, protocol, parser and transport."""

from __future__ import annotations

import dataclasses
import functools
import warnings
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

from qitos import sdk
from qitos.harness.defaults import DEFAULT_MAX_TOKENS, DEFAULT_TEMPERATURE
from qitos.harness.families import GENERIC
from qitos.harness.preset import (
    DELIVERIES,
    NATIVE,
    ContextPolicy,
    FamilyPreset,
    ToolPolicy,
    check_choice,
)
from qitos.sdk import ConfigError, normalize_name

if TYPE_CHECKING:
    from qitos.sdk import BaseParser, Model, PromptProtocol

FamilySpec = str | Mapping[str, Any] | FamilyPreset


@dataclass(frozen=True)
class HarnessPolicy:
    """A preset as it applies to one model. Only ``protocol`` and the parser need qitos-kit."""

    family_preset: FamilyPreset
    protocol_id: str
    tool_policy: ToolPolicy
    context_policy: ContextPolicy
    model_name: str | None = None
    resolution_source: str = "default"
    given_protocol: PromptProtocol | None = None

    @cached_property
    def protocol(self) -> PromptProtocol:
        built: PromptProtocol = sdk.create("protocol", self.given_protocol or self.protocol_id)
        return built

    @cached_property
    def parser(self) -> BaseParser[Any]:
        return self.protocol.parser()

    @property
    def parser_name(self) -> str:
        return type(self.parser).__name__

    @property
    def fallback_protocols(self) -> tuple[str, ...]:
        chain = self.family_preset.fallback_protocols
        return tuple(name for name in chain if name != self.protocol_id)

    def to_dict(self) -> dict[str, Any]:
        known = self.given_protocol or self.protocol_id in sdk.catalog()["protocol"]
        return {
            "family_preset": self.family_preset.id,
            "model_name": self.model_name,
            "adapter_kind": self.family_preset.adapter_kind,
            "protocol": self.protocol_id,
            "fallback_protocols": list(self.fallback_protocols),
            "parser": self.parser_name if known else None,
            "tool_policy": self.tool_policy.to_dict(),
            "context_policy": self.context_policy.to_dict(),
            "reasoning": self.family_preset.reasoning,
            "resolution_source": self.resolution_source,
        }


def resolve_family_preset(id_or_model_name: FamilySpec | None) -> FamilyPreset:
    """The preset with this id, or the one that fits this model name, or else the neutral one."""
    if id_or_model_name is None:
        return GENERIC
    if isinstance(id_or_model_name, str) and id_or_model_name not in sdk.catalog()["family"]:
        return _by_model_name(id_or_model_name)
    return _by_id(id_or_model_name)


def build_harness_policy(
    *,
    model_name: str | None = None,
    family_id: FamilySpec | None = None,
    protocol: str | PromptProtocol | None = None,
    tool_delivery: str | None = None,
    resolution_source: str | None = None,
) -> HarnessPolicy:
    """Resolve a model's policy. ``family_id`` outranks the name, and may be a preset or a spec."""
    preset = _by_id(family_id) if family_id else resolve_family_preset(model_name)
    found_by = "family_id" if family_id else "default" if preset is GENERIC else "model_name"
    preset = preset.for_model(model_name or "")
    named = protocol if isinstance(protocol, str | None) else protocol.id
    protocol_id, delivery = _pair(preset, named, tool_delivery)
    return HarnessPolicy(
        preset,
        protocol_id,
        dataclasses.replace(preset.tool_policy, primary_delivery=delivery),
        preset.context_policy,
        model_name,
        resolution_source or found_by,
        None if isinstance(protocol, str) else protocol,
    )


def _pair(preset: FamilyPreset, protocol: str | None, delivery: str | None) -> tuple[str, str]:
    """The protocol and the tool delivery. Where only one is given, the other follows it."""
    if delivery is not None:
        check_choice("tool_delivery", delivery, DELIVERIES)
    if protocol and normalize_name(protocol) == normalize_name(NATIVE):
        if delivery == "prompt_injection":
            raise ConfigError(f"{NATIVE} needs the tools in the request. Choose a text protocol.")
        return NATIVE, "api_parameter"
    if protocol and normalize_name(protocol) != normalize_name(preset.default_protocol):
        return protocol, delivery or "prompt_injection"
    delivery = delivery or preset.tool_policy.primary_delivery
    if preset.default_protocol == NATIVE and delivery == "prompt_injection":
        return next(iter(preset.fallback_protocols), "react_text_v1"), delivery
    return preset.default_protocol, delivery


def build_model_for_preset(
    *,
    model_name: str,
    family_id: FamilySpec | None = None,
    api_key: str | None = None,
    base_url: str | None = None,
    protocol: str | None = None,
    tool_delivery: str | None = None,
    temperature: float | None = DEFAULT_TEMPERATURE,
    max_tokens: int | None = DEFAULT_MAX_TOKENS,
    timeout: float | None = None,
    **options: Any,
) -> Model:
    """Build the family's transport for ``model_name``. ``options`` go to the transport."""
    policy = build_harness_policy(model_name=model_name, family_id=family_id)
    given = {
        "api_key": api_key,
        "base_url": base_url,
        "protocol": protocol,
        "tool_delivery": tool_delivery,
        "timeout": timeout,
    }
    options |= {name: value for name, value in given.items() if value is not None}
    if temperature is not DEFAULT_TEMPERATURE:
        options["temperature"] = temperature
    if max_tokens is not DEFAULT_MAX_TOKENS:
        options["max_tokens"] = max_tokens
    spec = {"use": policy.family_preset.adapter_kind, "model": model_name, **options}
    model: Model = sdk.create("model", spec, family=family_id)
    return model


def _by_id(spec: FamilySpec) -> FamilyPreset:
    preset = sdk.create("family", spec)
    if not isinstance(preset, FamilyPreset):
        raise ConfigError(f"A family must be a FamilyPreset, not {type(preset).__name__}.")
    return preset


def _by_model_name(model_name: str) -> FamilyPreset:
    fits = [
        ((rank, is_ours), preset)  # at a tie, somebody's own preset beats the built-in one
        for preset, is_ours in _installed_presets()
        if (rank := preset.match(model_name))
    ]
    return min(fits, key=lambda fit: fit[0])[1] if fits else GENERIC


def _installed_presets() -> Iterator[tuple[FamilyPreset, bool]]:
    for component in list(sdk.catalog()["family"]):
        is_ours = component.distribution == "qitos-models"
        load = _built_in if is_ours else _by_id
        try:
            preset = load(f"{component.distribution}/{component.name}")
        except ConfigError as error:  # a broken plugin costs only its own family
            warnings.warn(f"A family preset was left out: {error}", stacklevel=2)
        else:
            yield preset, is_ours


_built_in = functools.cache(_by_id)
