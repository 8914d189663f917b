"""A model answers messages. Its constructor connects to nothing, because a rerun builds it too.

One that talks to a server itself first calls ``qitos.core.model.check_model_calls_allowed``.
"""

import logging
from typing import Any

from qitos import Model, ModelResponse
from qitos.sdk import (
    ContextOverflowError,
    Messages,
    ModelError,
    ModelFormatError,
    ModelProfile,
    ToolsRefusedError,
    create,
)

log = logging.getLogger(__name__)


class FallbackModel(Model):
    """Keeps a long run going when a server is down, by asking the next one.

    Args:
        models: Model specs, best first. All are sent the request that suits the first.
    """

    def __init__(self, models: list[Any]) -> None:
        if not models:
            raise ValueError("models needs at least one model.")
        self.models: list[Model] = [create("model", spec) for spec in models]

    @property
    def profile(self) -> ModelProfile:
        return self.models[0].profile

    def generate(self, messages: Messages, **options: Any) -> ModelResponse:
        for model in self.models[:-1]:
            try:
                return model.generate(messages, **options)
            except (ContextOverflowError, ModelFormatError, ToolsRefusedError):
                raise  # the server is up, and the engine mends these by itself
            except ModelError as error:
                log.warning("%s failed, so the next model is asked: %s", model.profile.name, error)
        return self.models[-1].generate(messages, **options)
