"""The model for any server that speaks the OpenAI API."""

from __future__ import annotations

from collections.abc import Mapping
from typing import ClassVar

from qitos.models.address import Address
from qitos.models.chat import ChatCompletions
from qitos.models.dialect import Dialect, Json
from qitos.models.responses import Responses
from qitos.models.transport import Transport, key_or, variable
from qitos.sdk import ConfigError


class OpenAICompatibleModel(Transport):
    """A model on any server that speaks the OpenAI API.

    Args:
        model: The name sent to the server. It also chooses the family preset.
        api_key: Defaults to OPENAI_API_KEY.
        base_url: Defaults to OPENAI_BASE_URL. Usually ends in /v1.
        system_prompt: Goes before the messages of every call.
        temperature: None leaves it out. A family preset may replace the default.
        max_tokens: The longest reply. None leaves it out. A preset may replace the default.
        timeout: Seconds to wait for a reply, or for the next piece of a streamed one. A preset
            may replace the default.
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
        input_price: The price of a million prompt tokens, in place of the listed one.
        output_price: The price of a million reply tokens.
        cached_price: The price of a million cached prompt tokens. Defaults to input_price.
        cache_write_price: The price of a million tokens written to the cache. Defaults to
            input_price, with the maker's markup where that is listed.
        logprobs: Record the log probability of each token of a reply.
        top_logprobs: Record so many of the likeliest tokens at each position too.
        return_token_ids: Record the ids of the prompt's and the reply's tokens, as vLLM gives them.
        max_retries: How often to send a request again after a passing failure.
        requests_per_minute: A limit shared by this process's models on the same server.
    """

    dialects: ClassVar[Mapping[str, Dialect]] = {
        "chat": ChatCompletions(),
        "responses": Responses(),
    }

    def address_for(self, fields: Json) -> Address:
        if not self.base_url:
            raise ConfigError(
                f'The model "{self.model}" has no server. Give base_url, or set OPENAI_BASE_URL.'
            )
        return Address(self.base_url, self.api_key, tuple(self.extra_headers.items()))

    def _locate(self, base_url: str | None, api_key: str | None) -> tuple[str | None, str]:
        return base_url or variable("OPENAI_BASE_URL"), key_or(api_key, *self.key_variables)
