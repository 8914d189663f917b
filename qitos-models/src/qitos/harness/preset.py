"""What is known of a family of models."""

from __future__ import annotations

import dataclasses
import functools
import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from typing import Any

from qitos.sdk import ConfigError, did_you_mean, to_data

NATIVE = "native_tools_v1"
DELIVERIES = ("api_parameter", "prompt_injection")
REASONING_RULES = ("keep", "required", "until_answer", "until_user")

_LISTS = ("model_matchers", "fallback_protocols", "recommended_models", "reserved_tool_names")


def check_choice(name: str, value: Any, choices: Collection[str]) -> None:
    if value not in choices:
        raise ConfigError(f"{name} is {value!r}. It must be one of: {', '.join(choices)}.")


class _Record:
    def to_dict(self) -> dict[str, Any]:
        return dict(to_data(self))


@dataclass(frozen=True)
class ToolPolicy(_Record):
    """Whether tools go in the request's ``tools`` field or in the system prompt.

    If a server refuses them, a run falls back to the prompt, unless ``fallback_delivery`` is
    ``api_parameter`` too. ``native_tool_call_preferred`` only describes the family: a native call
    is always read.
    """

    primary_delivery: str = "api_parameter"
    fallback_delivery: str = "prompt_injection"
    native_tool_call_preferred: bool = True

    def __post_init__(self) -> None:
        check_choice("primary_delivery", self.primary_delivery, DELIVERIES)
        check_choice("fallback_delivery", self.fallback_delivery, DELIVERIES)


_BY_PROTOCOL = ToolPolicy()


@dataclass(frozen=True)
class ContextPolicy(_Record):
    """What a family of models is known to have for a context window.

    ``fallback_context_window`` counts where there is no hint. With neither it is unknown.
    """

    context_window_hint: int | None = None
    fallback_context_window: int | None = None
    use_compact_history: bool = False


@dataclass(frozen=True)
class FamilyPreset(_Record):
    """How to talk to one family of models.

    A matcher is text that starts a word of the model's name, in any case; ``^`` ties it to the
    start of the name. ``adapter_kind`` names a model plugin. ``recommended_*`` is never applied.
    Without a ``tool_policy``, a text protocol has its tools in the prompt.
    ``request_defaults`` are request fields that the family's servers need, where None leaves a
    field out. ``reasoning`` says how long a reply's reasoning is sent back. ``variants`` maps a
    regular expression for some of the family's models to the fields that differ for them.
    ``timeout`` replaces the default one. ``structured_output`` is as in ``ModelProfile``.
    ``seller`` is the ``genai-prices`` provider whose prices hold at any gateway, for models that
    nobody else can run.
    """

    id: str
    display_name: str = ""
    model_matchers: tuple[str, ...] = ()
    adapter_kind: str = "openai-compatible"
    default_protocol: str = NATIVE
    fallback_protocols: tuple[str, ...] = ()
    tool_policy: ToolPolicy = _BY_PROTOCOL
    context_policy: ContextPolicy = field(default_factory=ContextPolicy)
    notes: str = ""
    recommended_models: tuple[str, ...] = ()
    recommended_max_steps: int | None = None
    recommended_max_tokens: int | None = None
    recommended_retry_budget: int | None = None
    recommended_temperature: float | None = None
    request_defaults: Mapping[str, Any] = field(default_factory=dict, hash=False)
    reasoning: str = "keep"
    reserved_tool_names: tuple[str, ...] = ()
    variants: Mapping[str, Mapping[str, Any]] = field(default_factory=dict, hash=False)
    timeout: float | None = None
    structured_output: str | None = "alone"
    seller: str | None = None

    def __post_init__(self) -> None:
        check_choice("reasoning", self.reasoning, REASONING_RULES)
        if self.structured_output is not None:
            check_choice("structured_output", self.structured_output, ("alone", "with_tools"))
        if self.tool_policy is _BY_PROTOCOL and self.default_protocol != NATIVE:
            in_prompt = ToolPolicy("prompt_injection", native_tool_call_preferred=False)
            object.__setattr__(self, "tool_policy", in_prompt)
        for name in _LISTS:
            value = getattr(self, name)
            object.__setattr__(self, name, (value,) if isinstance(value, str) else tuple(value))

    def override(self, **changes: Any) -> FamilyPreset:
        """A copy with ``changes``, which hold for every variant too.

        A mapping given for ``tool_policy`` or ``context_policy`` changes only the fields it names.
        """
        variants = {
            pattern: {name: value for name, value in fields.items() if name not in changes}
            for pattern, fields in self.variants.items()
        }
        preset: FamilyPreset = _replace(self, {"variants": variants, **changes})
        return preset

    def for_model(self, model_name: str) -> FamilyPreset:
        """This preset with each variant that matches ``model_name`` applied, in order."""
        preset, name = self, _spelling(model_name).rpartition("/")[2]
        for pattern, fields in self.variants.items():
            if re.search(pattern, name):
                preset = _replace(preset, fields)
        return preset

    def match(self, model_name: str) -> tuple[bool, int, int] | None:
        """How well ``model_name`` fits, where less is better.

        The name counts before its owner, then the earliest word, then the longest matcher.
        """
        return _best_match(tuple(self.model_matchers), model_name)


@functools.lru_cache(maxsize=1024)
def _best_match(matchers: tuple[str, ...], model_name: str) -> tuple[bool, int, int] | None:
    owner, _, name = _spelling(model_name).rpartition("/")
    ranks = []
    for matcher in map(_spelling, matchers):
        start = "^" if matcher.startswith("^") else "(?<![a-z0-9])"
        pattern = re.compile(start + re.escape(matcher.removeprefix("^")))
        for is_owner, text in ((False, name), (True, f"{owner}/{name}")):
            if found := pattern.search(text):
                ranks.append((is_owner, found.start(), -len(matcher)))
    return min(ranks, default=None)


def _spelling(name: str) -> str:
    return name.strip().lower().replace("_", "-").replace(" ", "-")


def _replace(record: Any, changes: Mapping[str, Any]) -> Any:
    names = [item.name for item in dataclasses.fields(record)]
    values = dict(changes)
    for name, value in changes.items():
        if name not in names:
            kind = type(record).__name__
            raise ConfigError(f'{kind} has no field "{name}".{did_you_mean(name, names)}')
        if isinstance(value, Mapping) and dataclasses.is_dataclass(getattr(record, name)):
            values[name] = _replace(getattr(record, name), value)
    return dataclasses.replace(record, **values)
