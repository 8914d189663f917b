"""Claude and Gemini on their makers' own APIs, which keep their thinking and their caches."""

# No postponed annotations: these constructors borrow the options of another module's.
import re
from collections.abc import Mapping
from dataclasses import replace
from typing import Any, ClassVar, Literal

from qitos.harness.defaults import DEFAULT_MAX_TOKENS, DEFAULT_TIMEOUT, ROOM_TO_THINK
from qitos.harness.preset import check_choice
from qitos.models.address import NO_KEY, Address
from qitos.models.dialect import Dialect, Json, limit_name
from qitos.models.gemini_api import GenerateContent
from qitos.models.messages_api import VERSION, AnthropicMessages
from qitos.models.transport import Transport, key_or, variable, with_shared_options
from qitos.sdk import ConfigError

Thinking = bool | int | Mapping[str, Any] | None

_LONGEST_UNSTREAMED = 21_333  # a longer reply may outlast the ten minutes that Anthropic allows
_LEAST_BUDGET = 1024


class _NativeModel(Transport):
    default_url: ClassVar[str]
    url_variable: ClassVar[str]
    key_header: ClassVar[str]
    thinking: Thinking

    def address_for(self, fields: Json) -> Address:
        if self.base_url == self.default_url and self.api_key == NO_KEY:
            raise ConfigError(
                f"{self.model} needs a key. Give api_key, or set {' or '.join(self.key_variables)}."
            )
        headers = tuple(self.extra_headers.items())
        return Address(self.base_url or "", self.api_key, headers, self.key_header, is_openai=False)

    def _locate(self, base_url: str | None, api_key: str | None) -> tuple[str | None, str]:
        """The makers' SDKs take an address without the version, so that is optional here."""
        url = (base_url or variable(self.url_variable) or self.default_url).strip()
        folder, mark, query = url.partition("?")
        if not re.search(r"/v\d\w*$|/publishers/\w+$", folder := folder.rstrip("/")):
            folder += "/" + self.default_url.rpartition("/")[2]
        return folder + mark + query, key_or(api_key, *self.key_variables)

    def _fields(self, options: Json) -> Json:
        thinking = options.get("thinking", self.thinking)
        if isinstance(thinking, int):
            thinking = self._thinking_field(thinking)
        if thinking is None and "thinking" not in options:
            return super()._fields(options)
        return super()._fields({**options, "thinking": thinking})

    def _thinking_field(self, thinking: bool | int) -> Json:
        raise NotImplementedError

    def _set_thinking(self, thinking: Thinking) -> None:
        self.thinking = thinking
        if type(thinking) is int and "max_tokens" in self._defaulted:  # the budget counts in it
            self._set_default("max_tokens", max(thinking, 0) + ROOM_TO_THINK)


class AnthropicModel(_NativeModel):
    """Claude, or any other model behind Anthropic's Messages API.

    The other options are those of ``OpenAICompatibleModel``.

    Args:
        api_key: Defaults to ANTHROPIC_API_KEY, and then to the bearer token ANTHROPIC_AUTH_TOKEN.
        base_url: Defaults to ANTHROPIC_BASE_URL, and then to Anthropic.
        temperature: Sent if given. Anthropic itself refuses it.
        thinking: True lets the model decide how much to think, a number is a budget in tokens, and
            False turns it off. A mapping is sent as it is. By default the model's habit holds.
        prompt_cache: How long the server keeps the prompt for the next call, or false for no cache.
    """

    dialects: ClassVar[Mapping[str, Dialect]] = {"messages": AnthropicMessages()}
    default_model = "claude-sonnet-5-6"
    default_url = "https://api.anthropic.com/v1"
    url_variable = "ANTHROPIC_BASE_URL"
    key_variables = ("ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN")
    key_header = "x-api-key"
    address_advice = "base_url"

    @with_shared_options("api_mode")
    def __init__(
        self,
        model: str = default_model,
        api_key: str | None = None,
        base_url: str | None = None,
        system_prompt: str | None = None,
        temperature: float | None = None,
        max_tokens: int | None = DEFAULT_MAX_TOKENS,
        timeout: float = DEFAULT_TIMEOUT,
        *,
        thinking: Thinking = None,
        prompt_cache: bool | Literal["5m", "1h"] = True,
        **options: Any,
    ) -> None:
        settings = (model, api_key, base_url, system_prompt, temperature, max_tokens, timeout)
        super().__init__(*settings, **{"api_mode": "messages", **options})
        if isinstance(prompt_cache, str):
            check_choice("prompt_cache", prompt_cache, ("5m", "1h"))
        self.prompt_cache = prompt_cache
        self._set_thinking(thinking)
        if type(thinking) is int and not _LEAST_BUDGET <= thinking < (self.max_tokens or 10**9):
            raise ConfigError(
                f"A thinking budget is at least {_LEAST_BUDGET} tokens and below max_tokens, "
                f"so it cannot be {thinking}. Change thinking or max_tokens."
            )
        token = variable("ANTHROPIC_AUTH_TOKEN")
        self._is_bearer = self.api_key == token != variable("ANTHROPIC_API_KEY")

    def address_for(self, fields: Json) -> Address:
        address = super().address_for(fields)
        headers = (("anthropic-version", VERSION), *address.headers)
        key_header = None if self._is_bearer else self.key_header
        return replace(address, headers=headers, key_header=key_header)

    def _fields(self, options: Json) -> Json:
        fields = super()._fields(options)
        if self.prompt_cache and "cache_control" not in {**self.extra_body, **options}:
            lasting = {"ttl": self.prompt_cache} if isinstance(self.prompt_cache, str) else {}
            fields["cache_control"] = {"type": "ephemeral", **lasting}
        if self.stream is None and fields.get(limit_name(fields) or "", 0) > _LONGEST_UNSTREAMED:
            fields.setdefault("stream", True)
        return fields

    def _thinking_field(self, thinking: bool | int) -> Json:
        if isinstance(thinking, bool):
            return {"type": "adaptive" if thinking else "disabled"}
        return {"type": "enabled", "budget_tokens": thinking}

    def _structured_output(self) -> str | None:
        if self.preset.id != "anthropic":  # other servers take the field and may ignore it
            return None
        return None if re.search(r"claude-(?:[23]|\w+-4-(?:0|20))", self.model) else "with_tools"


class GeminiModel(_NativeModel):
    """Gemini on Google's generateContent API. Google caches prompts without being asked.

    The other options are those of ``OpenAICompatibleModel``.

    Args:
        api_key: Defaults to GOOGLE_API_KEY, and then to GEMINI_API_KEY.
        base_url: Defaults to GOOGLE_GEMINI_BASE_URL, and then to Google.
        temperature: Sent if given.
        thinking: True asks for summaries of the thinking, a number is a budget in tokens too, and
            False turns it off. A mapping is sent as thinkingConfig.
    """

    dialects: ClassVar[Mapping[str, Dialect]] = {"generate_content": GenerateContent()}
    default_model = "gemini-3.8-flash"
    default_url = "https://generativelanguage.googleapis.com/v1beta"
    url_variable = "GOOGLE_GEMINI_BASE_URL"
    key_variables = ("GOOGLE_API_KEY", "GEMINI_API_KEY")
    key_header = "x-goog-api-key"
    address_advice = "base_url"

    @with_shared_options("api_mode")
    def __init__(
        self,
        model: str = default_model,
        api_key: str | None = None,
        base_url: str | None = None,
        system_prompt: str | None = None,
        temperature: float | None = None,
        max_tokens: int | None = DEFAULT_MAX_TOKENS,
        timeout: float = DEFAULT_TIMEOUT,
        *,
        thinking: Thinking = None,
        **options: Any,
    ) -> None:
        settings = (model, api_key, base_url, system_prompt, temperature, max_tokens, timeout)
        super().__init__(*settings, **{"api_mode": "generate_content", **options})
        self._set_thinking(thinking)

    def _thinking_field(self, thinking: bool | int) -> Json:
        budget = {} if thinking is True else {"thinkingBudget": int(thinking)}
        return budget | ({"includeThoughts": True} if thinking else {})
