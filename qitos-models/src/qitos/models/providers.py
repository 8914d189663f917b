"""The same transport at the addresses of particular servers."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from typing import Any, TypeVar
from urllib.parse import quote, urlencode

from qitos.core.errors import ConfigError
from qitos.harness.defaults import DEFAULT_MAX_TOKENS, DEFAULT_TEMPERATURE
from qitos.models.compatible import OpenAICompatibleModel, key_or, variable
from qitos.models.endpoint import NO_KEY, Address

OPENAI_URL = "https://api.openai.com/v1"
AZURE_API_VERSION = "2024-02-15-preview"

Init = TypeVar("Init", bound=Callable[..., None])


def _with_shared_options(init: Init) -> Init:
    """Show what ``**options`` stands for, so that a config is checked and ``help`` lists it."""
    own = list(inspect.signature(init).parameters.values())[:-1]
    shared = inspect.signature(OpenAICompatibleModel).parameters.values()
    options = [option for option in shared if option.kind is option.KEYWORD_ONLY]
    vars(init)["__signature__"] = inspect.Signature([*own, *options])
    return init


class OpenAIModel(OpenAICompatibleModel):
    """OpenAI's own API, or the server at OPENAI_BASE_URL."""

    @_with_shared_options
    def __init__(
        self,
        model: str = "gpt-4",
        api_key: str | None = None,
        base_url: str | None = None,
        system_prompt: str | None = None,
        temperature: float | None = DEFAULT_TEMPERATURE,
        max_tokens: int | None = DEFAULT_MAX_TOKENS,
        timeout: float = 60,
        **options: Any,
    ) -> None:
        base_url = base_url or variable("OPENAI_BASE_URL") or OPENAI_URL
        sampling = (temperature, max_tokens)
        super().__init__(model, api_key, base_url, system_prompt, *sampling, timeout, **options)

    @property
    def address(self) -> Address:
        if self.base_url == OPENAI_URL and self.api_key == NO_KEY:
            raise ConfigError("OpenAI needs a key. Give api_key, or set OPENAI_API_KEY.")
        return super().address


class AzureOpenAIModel(OpenAICompatibleModel):
    """A deployment on Azure OpenAI.

    Args:
        deployment: Defaults to AZURE_OPENAI_DEPLOYMENT, and then to model.
        api_key: Defaults to AZURE_OPENAI_API_KEY.
        endpoint: Defaults to AZURE_OPENAI_ENDPOINT.
        api_version: Defaults to AZURE_OPENAI_API_VERSION, and then to 2024-02-15-preview.
        model: The model behind the deployment, which chooses the family preset.
    """

    @_with_shared_options
    def __init__(
        self,
        deployment: str | None = None,
        api_key: str | None = None,
        endpoint: str | None = None,
        api_version: str | None = None,
        system_prompt: str | None = None,
        temperature: float | None = DEFAULT_TEMPERATURE,
        max_tokens: int | None = DEFAULT_MAX_TOKENS,
        timeout: float = 60,
        *,
        model: str | None = None,
        **options: Any,
    ) -> None:
        self.deployment = deployment or variable("AZURE_OPENAI_DEPLOYMENT") or model
        self.endpoint = endpoint or variable("AZURE_OPENAI_ENDPOINT")
        self.api_version = api_version or variable("AZURE_OPENAI_API_VERSION") or AZURE_API_VERSION
        name, sampling = model or self.deployment or "default", (temperature, max_tokens)
        super().__init__(name, api_key, self.endpoint, system_prompt, *sampling, timeout, **options)

    @property
    def address(self) -> Address:
        if not self.endpoint:
            raise ConfigError("Azure needs an endpoint. Give one, or set AZURE_OPENAI_ENDPOINT.")
        if not self.deployment:
            raise ConfigError("Azure needs a deployment. Give one, or set AZURE_OPENAI_DEPLOYMENT.")
        url = self.endpoint.rstrip("/")
        if not url.endswith("/openai/v1"):  # that API has neither versions nor deployment paths
            route = f"/deployments/{quote(self.deployment, safe='')}"
            url = url.removesuffix("/openai") + "/openai" + (route * (self.api_mode == "chat"))
            url += "?" + urlencode({"api-version": self.api_version})
        return Address(url, self.api_key, tuple(self.extra_headers.items()), key_header="api-key")

    def _locate(self, base_url: str | None, api_key: str | None) -> tuple[str | None, str]:
        return base_url, key_or(api_key, "AZURE_OPENAI_API_KEY")

    def _fields(self, options: dict[str, Any]) -> dict[str, Any]:
        return {**super()._fields(options), "model": self.deployment}


class _LocalModel(OpenAICompatibleModel):
    default_url: str

    def _locate(self, base_url: str | None, api_key: str | None) -> tuple[str | None, str]:
        """OPENAI_API_KEY goes only to the server that OPENAI_BASE_URL names."""
        url = (base_url or self.default_url).rstrip("/")
        if url.count("/") == 2:  # these servers print their address without the path
            url += "/v1"
        if url == (variable("OPENAI_BASE_URL") or "").rstrip("/"):
            return url, key_or(api_key, "OPENAI_API_KEY")
        return url, (api_key or "").strip() or NO_KEY


class OllamaModel(_LocalModel):
    """Ollama. Its window is set on the server, with OLLAMA_CONTEXT_LENGTH."""

    default_url = "http://localhost:11434/v1"


class LMStudioModel(_LocalModel):
    """LM Studio."""

    default_url = "http://localhost:1234/v1"
    overflows_silently = True


class VLLMModel(_LocalModel):
    """vLLM. For native calls, start it with --enable-auto-tool-choice and --tool-call-parser."""

    default_url = "http://localhost:8000/v1"
