"""Models behind the APIs of OpenAI, Anthropic and Google."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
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
    from qitos.sdk import Model as Model
    from qitos.sdk import ModelResponse as ModelResponse
else:
    from qitos.sdk import lazy_exports

    __getattr__, __dir__ = lazy_exports(__name__)
