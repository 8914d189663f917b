"""The same transport at the addresses of particular servers."""

from __future__ import annotations

from typing import Any
from urllib.parse import quote, urlencode

from qitos.harness.defaults import DEFAULT_MAX_TOKENS, DEFAULT_TEMPERATURE, DEFAULT_TIMEOUT
from qitos.models.address import NO_KEY, Address
from qitos.models.compatible import OpenAICompatibleModel
from qitos.models.dialect import Json
from qitos.models.prices import Prices
from qitos.models.transport import key_or, variable, with_shared_options
from qitos.sdk import ConfigError

OPENAI_URL = "https://api.openai.com/v1"
AZURE_API_VERSION = "2024-02-15-preview"


class OpenAIModel(OpenAICompatibleModel):
    """OpenAI's own API, or the server at OPENAI_BASE_URL."""

    default_model = "gpt-4"

    @with_shared_options()
    def __init__(
        self,
        model: str = default_model,
        api_key: str | None = None,
        base_url: str | None = None,
        system_prompt: str | None = None,
        temperature: float | None = DEFAULT_TEMPERATURE,
        max_tokens: int | None = DEFAULT_MAX_TOKENS,
        timeout: float = DEFAULT_TIMEOUT,
        **options: Any,
    ) -> None:
        base_url = base_url or variable("OPENAI_BASE_URL") or OPENAI_URL
        sampling = (temperature, max_tokens)
        super().__init__(model, api_key, base_url, system_prompt, *sampling, timeout, **options)

    def address_for(self, fields: Json) -> Address:
        if self.base_url == OPENAI_URL and self.api_key == NO_KEY:
            raise ConfigError("OpenAI needs a key. Give api_key, or set OPENAI_API_KEY.")
        return super().address_for(fields)


class AzureOpenAIModel(OpenAICompatibleModel):
    """A deployment on Azure OpenAI.

    Args:
        deployment: Defaults to AZURE_OPENAI_DEPLOYMENT, and then to model.
        api_key: Defaults to AZURE_OPENAI_API_KEY.
        endpoint: Defaults to AZURE_OPENAI_ENDPOINT.
        api_version: Defaults to AZURE_OPENAI_API_VERSION, and then to 2024-02-15-preview or
            whichever later version the server asks for.
        model: The model behind the deployment, which chooses the family preset.
    """

    key_variables = ("AZURE_OPENAI_API_KEY",)
    address_advice = "deployment, endpoint and api_version"

    @with_shared_options()
    def __init__(
        self,
        deployment: str | None = None,
        api_key: str | None = None,
        endpoint: str | None = None,
        api_version: str | None = None,
        system_prompt: str | None = None,
        temperature: float | None = DEFAULT_TEMPERATURE,
        max_tokens: int | None = DEFAULT_MAX_TOKENS,
        timeout: float = DEFAULT_TIMEOUT,
        *,
        model: str | None = None,
        **options: Any,
    ) -> None:
        self.deployment = deployment or variable("AZURE_OPENAI_DEPLOYMENT") or model
        self.endpoint = endpoint or variable("AZURE_OPENAI_ENDPOINT")
        name, sampling = model or self.deployment or "default", (temperature, max_tokens)
        super().__init__(name, api_key, self.endpoint, system_prompt, *sampling, timeout, **options)
        self.api_version = api_version or variable("AZURE_OPENAI_API_VERSION")
        if not self.api_version:
            self._set_default("api_version", AZURE_API_VERSION)

    def address_for(self, fields: Json) -> Address:
        if not self.endpoint:
            raise ConfigError("Azure needs an endpoint. Give one, or set AZURE_OPENAI_ENDPOINT.")
        if not self.deployment:
            raise ConfigError("Azure needs a deployment. Give one, or set AZURE_OPENAI_DEPLOYMENT.")
        url = self.endpoint.rstrip("/")
        if not url.endswith("/openai/v1"):  # that API has neither versions nor deployment paths
            route = f"/deployments/{quote(self.deployment, safe='')}"
            url = url.removesuffix("/openai") + "/openai" + route * (fields["api_mode"] == "chat")
            url += "?" + urlencode({"api-version": fields["api_version"]})
        return Address(url, self.api_key, tuple(self.extra_headers.items()), key_header="api-key")

    def _locate(self, base_url: str | None, api_key: str | None) -> tuple[str | None, str]:
        return base_url, key_or(api_key, *self.key_variables)

    def _routes(self) -> Json:
        return {**super()._routes(), "api_version": self.api_version}

    def _fields(self, options: dict[str, Any]) -> dict[str, Any]:
        return {**super()._fields(options), "model": self.deployment}


class _LocalModel(OpenAICompatibleModel):
    default_url: str

    def prices_for(self, fields: Json) -> Prices | None:
        return self.prices  # whatever the model is called, nobody bills for it

    def _structured_output(self) -> str | None:
        return "alone"  # a grammar holds any model to a schema, and leaves no room for a call

    def _locate(self, base_url: str | None, api_key: str | None) -> tuple[str | None, str]:
        """OPENAI_API_KEY goes only to the server that OPENAI_BASE_URL names."""
        url = (base_url or self.default_url).rstrip("/")
        if url.count("/") == 2:  # these servers print their address without the path
            url += "/v1"
        if url == (variable("OPENAI_BASE_URL") or "").rstrip("/"):
            return url, key_or(api_key, "OPENAI_API_KEY")
        return url, (api_key or "").strip() or NO_KEY


class OllamaModel(_LocalModel):
    """A model that Ollama serves. Its window is set on the server, with OLLAMA_CONTEXT_LENGTH."""

    default_url = "http://localhost:11434/v1"


class LMStudioModel(_LocalModel):
    """A model that LM Studio serves."""

    default_url = "http://localhost:1234/v1"
    overflows_silently = True


class VLLMModel(_LocalModel):
    """A model on vLLM. Native calls need --enable-auto-tool-choice and --tool-call-parser."""

    default_url = "http://localhost:8000/v1"
