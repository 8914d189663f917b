"""What every model behind an HTTP API shares: its settings, its profile and how it is called."""

# No postponed annotations: the subclasses borrow this constructor's, from another module.
import inspect
import math
import os
from collections.abc import Callable, Mapping
from functools import cached_property
from typing import Any, ClassVar, Literal, TypeVar

from qitos.harness.defaults import DEFAULT_MAX_TOKENS, DEFAULT_TEMPERATURE, DEFAULT_TIMEOUT
from qitos.harness.families import GENERIC
from qitos.harness.policy import build_harness_policy
from qitos.harness.preset import FamilyPreset, check_choice
from qitos.models.address import NO_KEY, Address, register_secrets
from qitos.models.adjustments import Adjustment
from qitos.models.body import TOOL_FIELDS, Toolboxes
from qitos.models.dialect import OUTPUT_LIMITS, Dialect, Json
from qitos.models.exchange import Exchange
from qitos.models.failures import NoSuchModelError, ServerError
from qitos.models.lessons import Lessons
from qitos.models.prices import Prices, given_prices, listed_prices
from qitos.sdk import (
    REDACTED,
    ConfigError,
    Messages,
    Model,
    ModelProfile,
    ModelResponse,
    check_model_calls_allowed,
    is_secret_name,
    to_data,
    wants_stream,
)

Init = TypeVar("Init", bound=Callable[..., None])

_OPTIONAL_FIELDS = ("top_p", "seed", "reasoning_effort", "top_logprobs")
# Settings that change how a reply arrives, or whether a request is made, and not the reply.
_DELIVERY = {
    *("api_key", "timeout", "stream", "max_retries", "requests_per_minute"),
    *("context_window", "harness_policy", "profile"),
}
_SWITCHES = ("logprobs", "return_token_ids")


class Transport(Model):
    """The base of the built-in backends. ``OpenAICompatibleModel`` describes the options."""

    dialects: ClassVar[Mapping[str, Dialect]]
    """The APIs that this backend speaks, by ``api_mode``."""
    default_model: ClassVar[str] = "default"
    key_variables: ClassVar[tuple[str, ...]] = ("OPENAI_API_KEY",)
    address_advice: ClassVar[str] = "base_url, which usually ends in /v1"
    overflows_silently = False
    """Whether an empty reply is this server's way to say that the prompt does not fit."""

    _defaulted: frozenset[str] = frozenset()  # the settings that the user has left to us

    def __init__(
        self,
        model: str = "default",
        api_key: str | None = None,
        base_url: str | None = None,
        system_prompt: str | None = None,
        temperature: float | None = DEFAULT_TEMPERATURE,
        max_tokens: int | None = DEFAULT_MAX_TOKENS,
        timeout: float = DEFAULT_TIMEOUT,
        *,
        top_p: float | None = None,
        seed: int | None = None,
        reasoning_effort: str | None = None,
        extra_body: Mapping[str, Any] | None = None,
        extra_headers: Mapping[str, str] | None = None,
        family: Any = None,
        protocol: str | None = None,
        tool_delivery: Literal["api_parameter", "prompt_injection"] | None = None,
        constrained: bool = False,
        api_mode: Literal["chat", "responses"] = "chat",
        stream: bool | None = None,
        context_window: int | None = None,
        takes_images: bool = True,
        input_price: float | None = None,
        output_price: float | None = None,
        cached_price: float | None = None,
        cache_write_price: float | None = None,
        logprobs: bool = False,
        top_logprobs: int | None = None,
        return_token_ids: bool = False,
        max_retries: int = 4,
        requests_per_minute: float | None = None,
    ) -> None:
        check_choice("api_mode", api_mode, self.dialects)
        check_positive(timeout=timeout, max_tokens=max_tokens, context_window=context_window)
        check_positive(requests_per_minute=requests_per_minute)
        self.model = model
        self.base_url, self.api_key = self._locate(base_url, api_key)
        self.extra_headers = dict(extra_headers or {})
        register_secrets(self.base_url, self.api_key, self.extra_headers)
        if constrained:  # a schema for the whole reply leaves no room for a native call
            protocol, tool_delivery = protocol or "json_decision_v1", "prompt_injection"
        self.harness_policy = build_harness_policy(
            model_name=model, family_id=family, protocol=protocol, tool_delivery=tool_delivery
        )
        self._set_sampling(temperature, max_tokens, timeout)
        self.extra_body = dict(extra_body or {})
        self.logprobs, self.top_logprobs = logprobs or bool(top_logprobs), top_logprobs
        self.return_token_ids = return_token_ids
        self.top_p, self.seed, self.reasoning_effort = top_p, seed, reasoning_effort
        self.system_prompt = system_prompt
        self.constrained = constrained
        self.api_mode: str = api_mode
        self.stream = stream
        context = self.harness_policy.context_policy
        self.context_window = (
            context_window or context.context_window_hint or context.fallback_context_window
        )
        self.takes_images = takes_images
        self.prices = given_prices(input_price, output_price, cached_price, cache_write_price)
        self._has_write_price = cache_write_price is not None
        self.max_retries = max_retries
        self.requests_per_minute = requests_per_minute
        self._lessons = Lessons()
        self._toolboxes = Toolboxes()

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.model!r})"

    def __setattr__(self, name: str, value: Any) -> None:
        super().__setattr__(name, value)
        if not name.startswith("_"):  # the manifest must show the settings that are in force
            vars(self).pop("profile", None)
            self._defaulted -= {name}

    @property
    def address(self) -> Address:
        return self.address_for(self._routes())

    @property
    def preset(self) -> FamilyPreset:
        return self.harness_policy.family_preset

    @property
    def adjustments(self) -> tuple[Adjustment, ...]:
        """The changes that the server has asked for so far."""
        return self._lessons.adjustments

    @cached_property
    def profile(self) -> ModelProfile:
        policy, settings = self.harness_policy, self._fields({})
        del settings["model"]
        prices, lacks = self.prices_for(settings), self.dialects[self.api_mode].lacks
        is_generic = policy.family_preset.id == GENERIC.id
        is_neutral = is_generic and policy.protocol_id == GENERIC.default_protocol
        delivery = policy.tool_policy.primary_delivery
        return ModelProfile(
            self.model,
            family=None if is_generic else policy.family_preset.id,
            context_window=self.context_window,
            max_output_tokens=next(filter(None, map(settings.get, OUTPUT_LIMITS)), None),
            takes_tools=delivery == "api_parameter",
            takes_images=self.takes_images,
            protocol=None if is_neutral else policy.protocol_id,
            fallback_protocols=policy.fallback_protocols,
            tool_delivery=None if is_neutral else delivery,
            history="compact" if policy.context_policy.use_compact_history else None,
            constrained=self.constrained,
            structured_output=self._structured_output(),
            priced=prices is not None,
            seed=None if "seed" in lacks else settings.get("seed"),
            details={
                "harness": policy.to_dict(),
                "request": {
                    name: REDACTED if is_secret_name(name) else value
                    for name, value in to_data(settings).items()
                },
                "system_prompt": to_data(self.system_prompt),
                "api_mode": self.api_mode,
                "prices": to_data(prices),
            },
        )

    def generate(self, messages: Messages, **options: Any) -> ModelResponse:
        """Reply to ``messages``. ``options`` are request fields, and outrank the model's own."""
        check_model_calls_allowed(self.model)
        if isinstance(messages, str):
            messages = [{"role": "user", "content": messages}]
        options = {**(options.pop("extra_body", None) or {}), **options}
        fields = self._routes() | self._fields(options)
        asked = self._asked(fields, options)
        timeout = fields.pop("timeout", None) or self.timeout
        if (stream := (wants_stream() or None) if self.stream is None else self.stream) is not None:
            fields.setdefault("stream", stream)
        if not (tools := list(fields.pop("tools", ()))):  # servers refuse these without tools
            fields = {name: value for name, value in fields.items() if name not in TOOL_FIELDS}
        known = (self, self._lessons, self._toolboxes)
        return Exchange(*known, messages, tools, fields, asked, timeout).run()

    def reply_settings(self) -> Any:
        """The server, the model and all that is sent with a request. A key is no part of it."""
        own = {k: v for k, v in vars(self).items() if k not in _DELIVERY and k[0] != "_"}
        settings = to_data([type(self).__name__, self.preset.id, self._fields({}), own])
        if type(self).__module__.startswith("qitos.models."):
            return settings
        return (spec := super().reply_settings()) and [
            spec,
            settings,
        ]  # it may keep more in private

    def address_for(self, fields: Json) -> Address:
        """Where a request with these fields goes."""
        raise NotImplementedError

    def prices_for(self, fields: Json) -> Prices | None:
        """The user's prices, or else the listed ones."""
        if self.prices and self._has_write_price:
            return self.prices
        listed = listed_prices(self.model, self.base_url, self.preset.seller, fields)
        if self.prices and listed and listed.input:
            return self.prices.with_markup_of(listed)
        return self.prices or listed

    def advice_on(self, error: ServerError) -> str:
        """Which setting to change, after an error that no other request would mend."""
        if not isinstance(error, NoSuchModelError):
            return ""
        if self.model == self.default_model:
            return (
                f'"{self.model}" is only the default name, and its model may have been shut down. '
                f"Give model, or set QITOS_MODEL. Check {self.address_advice}, too."
            )
        return f"Check the model's name (model, or QITOS_MODEL), and {self.address_advice}."

    def _locate(self, base_url: str | None, api_key: str | None) -> tuple[str | None, str]:
        """The server and the key, with the environment's where none is given."""
        raise NotImplementedError

    def _routes(self) -> Json:
        return {"api_mode": self.api_mode}

    def _asked(self, fields: Json, options: Json) -> frozenset[str]:
        """The names of the settings that the user chose."""
        ours = self._defaulted.union(self._family_fields, ["stream", "cache_control"])
        if "max_tokens" in ours:
            ours |= {self._limit_name}
        return (frozenset((*fields, "timeout")) - ours).union(self.extra_body, options)

    def _structured_output(self) -> str | None:
        return self.preset.structured_output

    def _set_sampling(
        self, temperature: float | None, max_tokens: int | None, timeout: float
    ) -> None:
        """The user's values outrank the family's, which outrank our defaults."""
        fields = dict(self.preset.request_defaults)
        self._limit_name = next((name for name in OUTPUT_LIMITS if name in fields), "max_tokens")
        usual_temperature = fields.pop("temperature", float(DEFAULT_TEMPERATURE))
        usual_limit = fields.pop(self._limit_name, int(DEFAULT_MAX_TOKENS))
        self._family_fields = fields
        self.temperature, self.max_tokens, self.timeout = temperature, max_tokens, timeout
        if temperature is DEFAULT_TEMPERATURE:
            self._set_default("temperature", usual_temperature)
        if max_tokens is DEFAULT_MAX_TOKENS:
            self._set_default("max_tokens", usual_limit)
        if timeout is DEFAULT_TIMEOUT:
            self._set_default("timeout", self.preset.timeout or int(DEFAULT_TIMEOUT))

    def _set_default(self, name: str, value: Any) -> None:
        setattr(self, name, value)
        self._defaulted |= {name}

    def _fields(self, options: Json) -> Json:
        """The request's fields in the Chat Completions format. None is never sent."""
        fields = {"model": self.model, **self._family_fields, "temperature": self.temperature}
        fields[self._limit_name] = self.max_tokens
        fields |= {name: v for name in _OPTIONAL_FIELDS if (v := getattr(self, name)) is not None}
        fields |= {name: True for name in _SWITCHES if getattr(self, name)}
        for layer in (self.extra_body, options):
            if not layer.keys().isdisjoint(OUTPUT_LIMITS):  # one limit, under whichever name
                fields = {k: v for k, v in fields.items() if k not in OUTPUT_LIMITS}
            fields.update(layer)
        if self._limit_name != "max_tokens" and "max_tokens" in fields:
            fields.setdefault(self._limit_name, fields.pop("max_tokens"))
        return {name: value for name, value in fields.items() if value is not None}


def with_shared_options(*but: str) -> Callable[[Init], Init]:
    """Show what ``**options`` stands for, so that a config is checked and ``help`` lists it."""

    def decorate(init: Init) -> Init:
        own = list(inspect.signature(init).parameters.values())[:-1]
        shared = inspect.signature(Transport).parameters.values()
        options = [p for p in shared if p.kind is p.KEYWORD_ONLY and p.name not in but]
        vars(init)["__signature__"] = inspect.Signature([*own, *options])
        return init

    return decorate


def variable(name: str) -> str | None:
    """An environment variable, where blank counts as not set."""
    return os.environ.get(name, "").strip() or None


def key_or(api_key: str | None, *names: str) -> str:
    return (api_key or "").strip() or next(filter(None, map(variable, names)), NO_KEY)


def check_positive(**values: float | None) -> None:
    for name, value in values.items():
        if value is not None and not 0 < value < math.inf:
            raise ConfigError(f"{name} must be more than 0, not {value}.")
