"""A model that plays back given replies."""

from __future__ import annotations

import hashlib
import itertools
from collections.abc import Sequence
from typing import Any

from qitos.core._written_reply import as_response
from qitos.core.data import dumps, to_data
from qitos.core.effects import current_scope
from qitos.core.errors import ModelError
from qitos.core.model import Messages, Model, ModelProfile, ModelResponse

_ALWAYS_DIGESTED = (
    *("text", "raw", "usage", "finish_reason"),
    *("tool_calls", "model_name", "extra", "tool_aliases"),
)


class ScriptedModel(Model):
    """Plays back ``replies`` in order, from the first in every new conversation.

    A reply is text, a ``ModelResponse``, or a mapping with ``text`` and ``tool_calls``, each call
    being ``{"name": ..., "args": {...}}`` or in the OpenAI format. A resumed run goes on where
    it stopped.
    """

    def __init__(self, replies: Sequence[Any] = (), context_window: int | None = None) -> None:
        self.replies = [as_response(reply) for reply in replies]
        self._outside_runs = itertools.count()
        script = _digest(self.replies)
        self._profile = ModelProfile(
            f"scripted-{script}",  # a run counts calls by name, so each script has its own place
            context_window=context_window,
            takes_tools=any(reply.tool_calls for reply in self.replies),
            priced=any("cost" in (reply.usage or {}) for reply in self.replies),
        )

    @property
    def profile(self) -> ModelProfile:
        return self._profile

    def generate(self, messages: Messages, **options: Any) -> ModelResponse:
        scope = current_scope()
        index = scope.run.take_turn(self) if scope else next(self._outside_runs)
        if index >= len(self.replies):
            raise ModelError(f"The scripted model has used all {len(self.replies)} of its replies.")
        return self.replies[index]


def _digest(replies: Sequence[ModelResponse]) -> str:
    """Checkpoints and experiments store it, so a newer field counts only where it is set."""
    fields = [
        {name: value for name, value in reply.items() if name in _ALWAYS_DIGESTED or value}
        for reply in to_data(replies)
    ]
    return hashlib.sha256(dumps(fields).encode()).hexdigest()[:8]
