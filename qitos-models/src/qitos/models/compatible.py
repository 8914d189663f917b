"""The one transport. The other models differ from it in little but their address."""

# No postponed annotations: the subclasses borrow this constructor's, from another module.
import math
import os
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any, Literal

from qitos.core.data import to_data
from qitos.core.effects import wants_stream
from qitos.core.errors import ConfigError
from qitos.core.model import Messages, Model, ModelProfile, ModelResponse, check_model_calls_allowed
from qitos.core.secrets import REDACTED, is_secret_name
from qitos.harness.defaults import DEFAULT_MAX_TOKENS, DEFAULT_TEMPERATURE
from qitos.harness.families import GENERIC
from qitos.harness.policy import build_harness_policy
from qitos.harness.preset import check_choice
from qitos.models.adjustments import OUTPUT_LIMITS, Adjustment
from qitos.models.body import Toolbox, with_alias
from qitos.models.chat import ChatCompletions
from qitos.models.dialect import Dialect, Json
from qitos.models.endpoint import NO_KEY, Address, register_secrets
from qitos.models.exchange import Exchange, Lessons
from qitos.models.responses import Responses
from qitos.models.usage import Prices

_DIALECTS: dict[str, Dialect] = {"chat": ChatCompletions(), "responses": Responses()}
_TOOL_FIELDS = ("tool_choice", "parallel_tool_calls")
_TOOLBOXES_KEPT = 8


class OpenAICompatibleModel(Model):
    """A model on any server that speaks the OpenAI API.

    Args:
        model: The name sent to the server. It also chooses the family preset.
        api_key: Defaults to OPENAI_API_KEY.
        base_url: Defaults to OPENAI_BASE_URL. Usually ends in /v1.
        system_prompt: Goes before the messages of every call.
        temperature: None leaves it out. A family preset may replace the default.
        max_tokens: The longest reply. None leaves it out. A preset may replace the default.
        timeout: Seconds to wait for a reply, or for the next piece of a streamed one.
        top_p: Sent if given.
        seed: Sent if given, and recorded.
        reasoning_effort: Sent if given.
        extra_body: Any other request fields. None as a value leaves that field out.
        extra_headers: Any other HTTP headers.
        family: A family preset, or its name or spec, where the model's name does not show it.
        protocol: The prompt protocol, in place of the family's.
        tool_delivery: Where the tools go, in place of the family's choice.
        constrained: Have the server hold each reply to a JSON schema made from the tools.
        api_mode: The Chat Completions API or the Responses API.
        stream: By default, a reply is streamed only when a hook would show it.
        context_window: The server's window in tokens, in place of the family's hint.
        takes_images: Set to false for a model that reads text alone.
        input_price: The price of a million prompt tokens.
        output_price: The price of a million reply tokens.
        cached_price: The price of a million cached prompt tokens. Defaults to input_price.
        max_retries: How often to send a request again after a passing failure.
        requests_per_minute: A limit shared by this process's models on the same server.
    """

    overflows_silently = False
    """Whether an empty reply is this server's way to say that the prompt does not fit."""

    def __init__(
        self,
        model: str = "default",
        api_key: str | None = None,
        base_url: str | None = None,
        system_prompt: str | None = None,
        temperature: float | None = DEFAULT_TEMPERATURE,
        max_tokens: int | None = DEFAULT_MAX_TOKENS,
        timeout: float = 60,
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
        max_retries: int = 4,
        requests_per_minute: float | None = None,
    ) -> None:
        check_choice("api_mode", api_mode, _DIALECTS)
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
        self._set_sampling(temperature, max_tokens, extra_body or {})
        self.top_p, self.seed, self.reasoning_effort = top_p, seed, reasoning_effort
        self.system_prompt = system_prompt
        self.timeout = timeout
        self.constrained = constrained
        self.api_mode = api_mode
        self.stream = stream
        context = self.harness_policy.context_policy
        self.context_window = (
            context_window or context.context_window_hint or context.fallback_context_window
        )
        self.takes_images = takes_images
        self.prices = _prices(input_price, output_price, cached_price)
        self.max_retries = max_retries
        self.requests_per_minute = requests_per_minute
        self._lessons = Lessons()
        self._toolboxes: tuple[Toolbox, ...] = ()

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.model!r})"

    def __setattr__(self, name: str, value: Any) -> None:
        super().__setattr__(name, value)
        if not name.startswith("_"):  # the manifest must show the settings that are in force
            vars(self).pop("profile", None)

    @property
    def address(self) -> Address:
        if not self.base_url:
            raise ConfigError(
                f'The model "{self.model}" has no server. Give base_url, or set OPENAI_BASE_URL.'
            )
        return Address(self.base_url, self.api_key, tuple(self.extra_headers.items()))

    @property
    def adjustments(self) -> tuple[Adjustment, ...]:
        """The changes that the server has asked for so far."""
        return self._lessons.adjustments

    @cached_property
    def profile(self) -> ModelProfile:
        policy, settings = self.harness_policy, self._fields({})
        del settings["model"]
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
            priced=self.prices is not None,
            seed=settings.get("seed"),
            details={
                "harness": policy.to_dict(),
                "request": {
                    name: REDACTED if is_secret_name(name) else value
                    for name, value in to_data(settings).items()
                },
                "system_prompt": to_data(self.system_prompt),
                "api_mode": self.api_mode,
                "prices": to_data(self.prices),
            },
        )

    def generate(self, messages: Messages, **options: Any) -> ModelResponse:
        """Reply to ``messages``. ``options`` are request fields, and outrank the model's own."""
        check_model_calls_allowed(self.model)
        if isinstance(messages, str):
            messages = [{"role": "user", "content": messages}]
        timeout = options.pop("timeout", None) or self.timeout
        wanted = wants_stream() if self.stream is None else self.stream
        fields = self._fields({**(options.pop("extra_body", None) or {}), **options})
        if fields.pop("stream", wanted):
            fields["stream"] = True
        toolbox = self._toolbox(fields.pop("tools", ()))
        for name in filter(fields.__contains__, _TOOL_FIELDS):
            fields[name] = with_alias(fields[name], toolbox.aliases)
            if not toolbox.tools:  # servers refuse these without tools
                del fields[name]
        dialect = _DIALECTS[self.api_mode]
        fields = dialect.fields(fields)
        return Exchange(self, self._lessons, dialect, messages, toolbox, fields, timeout).run()

    def _locate(self, base_url: str | None, api_key: str | None) -> tuple[str | None, str]:
        """The server and the key, with the environment's where none is given."""
        return base_url or variable("OPENAI_BASE_URL"), key_or(api_key, "OPENAI_API_KEY")

    def _set_sampling(
        self, temperature: float | None, max_tokens: int | None, extra_body: Mapping[str, Any]
    ) -> None:
        """The user's values outrank the family's, which outrank our defaults."""
        defaults = dict(self.harness_policy.family_preset.request_defaults)
        self._limit_name = next((name for name in OUTPUT_LIMITS if name in defaults), "max_tokens")
        usual_temperature = defaults.pop("temperature", float(DEFAULT_TEMPERATURE))
        usual_limit = defaults.pop(self._limit_name, int(DEFAULT_MAX_TOKENS))
        self.temperature = usual_temperature if temperature is DEFAULT_TEMPERATURE else temperature
        self.max_tokens = usual_limit if max_tokens is DEFAULT_MAX_TOKENS else max_tokens
        self._family_fields = defaults
        self.extra_body = dict(extra_body)

    def _fields(self, options: Json) -> Json:
        """The request's fields in the Chat Completions format. None is never sent."""
        fields = {"model": self.model, **self._family_fields, "temperature": self.temperature}
        fields[self._limit_name] = self.max_tokens
        for name in ("top_p", "seed", "reasoning_effort"):
            if (value := getattr(self, name)) is not None:
                fields[name] = value
        for layer in (self.extra_body, options):
            if not layer.keys().isdisjoint(OUTPUT_LIMITS):  # one limit, under whichever name
                fields = {k: v for k, v in fields.items() if k not in OUTPUT_LIMITS}
            fields.update(layer)
        if self._limit_name != "max_tokens" and "max_tokens" in fields:
            fields.setdefault(self._limit_name, fields.pop("max_tokens"))
        return {name: value for name, value in fields.items() if value is not None}

    def _toolbox(self, tools: Sequence[Json]) -> Toolbox:
        """Found by equality, since a caller may change a list and pass it again."""
        tools = list(tools)
        for toolbox in self._toolboxes:
            if toolbox.tools == tools:
                return toolbox
        reserved = self.harness_policy.family_preset.reserved_tool_names
        toolbox = Toolbox.of(tools, _DIALECTS[self.api_mode], reserved)
        self._toolboxes = (toolbox, *self._toolboxes[: _TOOLBOXES_KEPT - 1])
        return toolbox


def variable(name: str) -> str | None:
    """An environment variable, where blank counts as not set."""
    return os.environ.get(name, "").strip() or None


def key_or(api_key: str | None, name: str) -> str:
    return (api_key or "").strip() or variable(name) or NO_KEY


def check_positive(**values: float | None) -> None:
    for name, value in values.items():
        if value is not None and not 0 < value < math.inf:
            raise ConfigError(f"{name} must be more than 0, not {value}.")


def _prices(prompt: float | None, output: float | None, cached: float | None) -> Prices | None:
    given = [price for price in (prompt, output, cached) if price is not None]
    if not given:
        return None
    if prompt is None or output is None or not all(0 <= price < math.inf for price in given):
        raise ConfigError(
            "Give both input_price and output_price, for a million tokens each, and none below 0."
        )
    return Prices(prompt, output, prompt if cached is None else cached)
