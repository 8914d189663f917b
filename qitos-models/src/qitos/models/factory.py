"""Models by name, and from the environment."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeVar

from qitos import sdk
from qitos.harness.policy import resolve_family_preset
from qitos.models.native import AnthropicModel, GeminiModel
from qitos.models.providers import AzureOpenAIModel
from qitos.models.transport import Transport, variable
from qitos.sdk import ConfigError, Model

Factory = TypeVar("Factory", bound=Callable[..., Any])

_NATIVE: dict[str, type[Transport]] = {"anthropic": AnthropicModel, "gemini": GeminiModel}
_WITH_OWN_KEY: dict[str, type[Transport]] = {**_NATIVE, "azure": AzureOpenAIModel}
_NOTHING_SET = (
    "no model is configured. Set OPENAI_BASE_URL and QITOS_MODEL for any OpenAI-compatible server "
    "(and OPENAI_API_KEY or QITOS_API_KEY if it needs a key), OPENAI_API_KEY alone for OpenAI, "
    "ANTHROPIC_API_KEY for Claude, GEMINI_API_KEY for Gemini, "
    "QITOS_MODEL=ollama:NAME for Ollama, or AZURE_OPENAI_ENDPOINT, AZURE_OPENAI_API_KEY and "
    "AZURE_OPENAI_DEPLOYMENT for Azure."
)


def from_env(model: str | None = None, family: Any = None, **options: Any) -> Model:
    """The model that the environment describes. Other options go to the chosen backend.

    Args:
        model: In place of QITOS_MODEL: a model's name, a backend's name, or BACKEND:MODEL.
        family: A family preset, or its name or spec, where the model's name does not show it.
    """
    backend, name = _split(model or variable("QITOS_MODEL") or "")
    backend = backend or _choose_backend(name, options)
    if name:
        options["model"] = name
    spec = {"use": backend, **options}
    api_key = None if _has_key(backend) else variable("QITOS_API_KEY")
    built: Model = sdk.create("model", spec, family=family, api_key=api_key)
    return built


def _split(choice: str) -> tuple[str | None, str]:
    """A colon alone proves nothing, since Ollama's own names have one: ``qwen3:8b``."""
    backend, _, name = choice.partition(":")
    if backend.lower() != "auto" and backend in sdk.catalog()["model"]:
        return backend, name
    return None, choice


def _has_key(backend: str) -> bool:
    return any(map(variable, _WITH_OWN_KEY.get(backend.lower(), Transport).key_variables))


def _choose_backend(name: str, options: dict[str, Any]) -> str:
    if options.get("base_url") or variable("OPENAI_BASE_URL"):
        return "openai-compatible"
    is_azure = variable("AZURE_OPENAI_ENDPOINT")
    if is_azure and (variable("AZURE_OPENAI_API_KEY") or not variable("OPENAI_API_KEY")):
        return "azure"
    family = resolve_family_preset(name).id
    if family in _NATIVE and _has_key(family):
        return family
    if options.get("api_key") or variable("OPENAI_API_KEY") or variable("QITOS_API_KEY"):
        return "openai"
    if not name and (keyed := next(filter(_has_key, _NATIVE), None)):
        return keyed
    raise ConfigError(_NOTHING_SET)


class ModelFactory:
    """A face on the registry of ``model`` plugins."""

    from_env = staticmethod(from_env)

    @staticmethod
    def create(name: str, /, **options: Any) -> Model:
        model: Model = sdk.create("model", {"use": name, **options})
        return model

    @staticmethod
    def register(name: str) -> Callable[[Factory], Factory]:
        """A decorator that offers a model class under ``name``, in this process."""

        def decorate(factory: Factory) -> Factory:
            summary = (factory.__doc__ or "").strip().partition("\n")[0]
            sdk.register("model", name, factory, summary)
            return factory

        return decorate
