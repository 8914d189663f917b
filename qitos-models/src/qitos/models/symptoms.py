"""Signs in an accepted reply that something is set wrong."""

from __future__ import annotations

import math
import re

from qitos.models.dialect import Json, limit_name
from qitos.models.endings import LENGTH
from qitos.models.lessons import Lessons
from qitos.models.style import REASONING_KEYS
from qitos.sdk import Messages, ModelResponse, content_text

SMALLEST_WINDOW = 1000
_BYTES_PER_TOKEN = 4
_TRUNCATED_BELOW = 0.6  # Ollama cuts a prompt to about half of a window that it has passed
_THOUGHT = re.compile(r"</?think>|<\|channel>thought|<\|channel\|>analysis")


def has_thought(response: ModelResponse) -> bool:
    counted = (response.usage or {}).get("reasoning_tokens")
    return bool(counted or any(map(response.extra.get, REASONING_KEYS)))


def is_starved(response: ModelResponse, fields: Json) -> bool:
    """Whether thinking left the reply too little of the output limit in ``fields``."""
    if response.finish_reason != LENGTH:
        return False
    if not (response.text.strip() or response.tool_calls):
        return True
    written = (response.usage or {}).get("completion_tokens", math.inf)
    is_at_limit = 2 * written > fields.get(limit_name(fields) or "", math.inf)
    return is_at_limit and (has_thought(response) or bool(_THOUGHT.search(response.text)))


def warn_of_symptoms(name: str, fields: Json, response: ModelResponse, lessons: Lessons) -> None:
    warn = lessons.warn_once
    if is_starved(response, fields):
        warn("spent", f"{name} used its whole output limit on thinking. Raise max_tokens.")
    if fields.get("logprobs") and response.text and not response.logprobs:
        warn("logprobs", f"{name} was asked for logprobs, and its server sent none.")
    if fields.get("return_token_ids") and response.text and not response.token_ids:
        advice = "" if fields.get("logprobs") else " Some send them only with logprobs=True."
        warn("token ids", f"{name} was asked for token ids, and its server sent none.{advice}")


def warn_of_truncation(
    messages: Messages, body_size: int, response: ModelResponse, lessons: Lessons
) -> None:
    seen, at_most = (response.usage or {}).get("prompt_tokens"), body_size / _BYTES_PER_TOKEN
    if not seen or not _is_far_below(seen, at_most) or lessons.has_told("truncation"):
        return
    # Text alone: images, and reasoning that a template may drop, would raise false alarms.
    size = sum(len(content_text(message.get("content"))) for message in messages)
    if _is_far_below(seen, sent := size // _BYTES_PER_TOKEN):
        lessons.warn_once(
            "truncation",
            f"The server counted {seen} prompt tokens of about {sent} sent, so it has probably "
            "truncated the prompt. Raise its window (for Ollama, OLLAMA_CONTEXT_LENGTH), or "
            "set the model's context_window so that the history is trimmed to fit.",
        )


def _is_far_below(seen: int, sent: float) -> bool:
    is_a_window = seen > SMALLEST_WINDOW and seen.bit_count() == 1  # cut to 4096 exactly, say
    return sent > SMALLEST_WINDOW and seen < sent * (1 if is_a_window else _TRUNCATED_BELOW)
