"""Models behind the APIs of OpenAI, Anthropic and Google."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from qitos.core.model import Model as Model
    from qitos.core.model import ModelResponse as ModelResponse
    from qitos.models.compatible import OpenAICompatibleModel as OpenAICompatibleModel
    from qitos.models.embedder import OpenAICompatibleEmbedder as OpenAICompatibleEmbedder
    from qitos.models.factory import ModelFactory as ModelFactory
    from qitos.models.native import AnthropicModel as AnthropicModel
    from qitos.models.native import GeminiModel as GeminiModel
    from qitos.models.providers import AzureOpenAIModel as AzureOpenAIModel
    from qitos.models.providers import LMStudioModel as LMStudioModel
    from qitos.models.providers import OllamaModel as OllamaModel
    from qitos.models.providers import OpenAIModel as OpenAIModel
    from qitos.models.providers import VLLMModel as VLLMModel
else:
    from qitos._lazy import lazy_exports

    __getattr__, __dir__ = lazy_exports(__name__)
