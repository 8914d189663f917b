"""One model call, from the first request to a reply that can be trusted."""

from __future__ import annotations

import warnings
from collections import OrderedDict
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from qitos.core.data import as_text, shorten
from qitos.core.effects import current_scope, emit, stream_text, token_counter
from qitos.core.errors import ContextOverflowError, ModelError, ToolsRefusedError, describe_error
from qitos.core.message import content_text
from qitos.core.model import Messages, ModelResponse
from qitos.models.adjustments import Adjustment, adjustment_for
from qitos.models.body import MessageWriter, Toolbox, join_body
from qitos.models.dialect import REASONING_KEYS, Dialect, Json
from qitos.models.endpoint import Reply, endpoint_at
from qitos.models.failures import ServerError
from qitos.models.retry import wait_for_turn, with_retries
from qitos.models.usage import complete_usage, read_usage

if TYPE_CHECKING:
    from qitos.models.compatible import OpenAICompatibleModel

_BYTES_PER_TOKEN = 4
_TRUNCATED_BELOW = 0.6  # Ollama cuts a prompt to about half of a window that it has passed
_SMALLEST_WINDOW = 1000
_MAX_NOTICES = 4096
_STREAM_FIELDS = ("stream", "stream_options")
_WHOLE_BODIES = ("application/json", "text/html")


class Lessons:
    """What one model has learnt of its server, and what each run has been told of it."""

    def __init__(self) -> None:
        self.adjustments: tuple[Adjustment, ...] = ()
        self._told: OrderedDict[tuple[Any, ...], None] = OrderedDict()

    def has_told(self, *topic: str) -> bool:
        return self._key(topic) in self._told

    def is_news(self, *topic: str) -> bool:
        """True once for each topic and run."""
        if self.has_told(*topic):
            return False
        self._told[self._key(topic)] = None
        if len(self._told) > _MAX_NOTICES:
            self._told.popitem(last=False)
        return True

    def _key(self, topic: tuple[str, ...]) -> tuple[Any, ...]:
        scope = current_scope()
        return (scope and (scope.run.run_id, id(scope.run)), *topic)


@dataclass
class Exchange:
    model: OpenAICompatibleModel
    lessons: Lessons
    dialect: Dialect
    messages: Messages
    toolbox: Toolbox
    fields: Json
    timeout: float
    body_size: int = 0
    skips_stream: bool = False  # for the next request alone

    def run(self) -> ModelResponse:
        response = self._send_until_accepted()
        for call in response.tool_calls or ():
            call["function"]["name"] = self.toolbox.aliases.incoming(call["function"]["name"])
        response.tool_aliases = dict(self.toolbox.aliases.real)
        response.model_name = str(response.model_name or self.model.model)
        self._warn_of_truncation(response)
        self._warn_of_spent_limit(response)
        response.usage = complete_usage(response, self._estimate_prompt, self.model.prices)
        return response

    def _send_until_accepted(self) -> ModelResponse:
        """Adjust the request as the server asks. Only changes that led to a reply are kept."""
        has_tools = bool(self.toolbox.tools)
        made = [a for a in self.lessons.adjustments if a.apply(self.fields, has_tools)]
        for adjustment in made:
            self._record(adjustment, remembered=True)
        while True:
            try:
                response = with_retries(lambda: self._send(made), self.model.max_retries)
            except ModelError as error:
                if isinstance(error, ToolsRefusedError) and not self._may_fall_back():
                    raise ServerError(str(error)) from error
                if not (new := adjustment_for(error, self.fields, has_tools, made)):
                    raise
                new.apply(self.fields, has_tools)
                made.append(new)
                self._record(new, remembered=False)
            else:
                known = self.lessons.adjustments
                self.lessons.adjustments = (*known, *(a for a in made if a not in known))
                return response

    def _may_fall_back(self) -> bool:
        fallback = self.model.harness_policy.tool_policy.fallback_delivery
        return bool(self.toolbox.tools) and fallback == "prompt_injection"

    def _record(self, adjustment: Adjustment, remembered: bool) -> None:
        """Every run that an adjustment touches has it in its trace, not only the first."""
        if not self.lessons.is_news(adjustment.parameter, adjustment.action):
            return
        name = self.model.model
        emit("model_adjusted", model=name, remembered=remembered, **adjustment.describe())
        if adjustment.only_with_tools:
            _warn(
                f"{name} takes no reasoning_effort beside tools on this API, so its reasoning is "
                'changed or off. Use api_mode="responses" to keep it.'
            )

    def _send(self, made: list[Adjustment]) -> ModelResponse:
        address = self.model.address
        fields = _without_stream(self.fields) if self.skips_stream else self.fields
        endpoint, body = endpoint_at(address), self._body(fields, made)
        self.skips_stream = False
        self.body_size = len(body)
        wait_for_turn(address.base_url, self.model.requests_per_minute)
        with endpoint.request(self.dialect.path, body, self.timeout) as reply:
            response = self._read(reply, bool(fields.get("stream")))
        if not (response.text or response.tool_calls or _has_reasoning(response)):
            self._check_empty(response, reply.url)
        if response.finish_reason == "error":
            raise ServerError(f"{reply.url} failed part of the way through.", transient=True)
        return response

    def _body(self, fields: Json, made: list[Adjustment]) -> bytes:
        is_forced = any(adjustment.action == "fill" for adjustment in made)
        writer = MessageWriter(
            self.dialect,
            self.toolbox.aliases,
            "forced" if is_forced else self.model.harness_policy.family_preset.reasoning,
            tuple(adjustment.parameter for adjustment in made if adjustment.action == "strip"),
        )
        messages = writer.write(self.messages, self.model.system_prompt)
        return join_body(fields, self.toolbox, self.dialect.messages_key, messages)

    def _read(self, reply: Reply, asked_to_stream: bool) -> ModelResponse:
        is_stream = "event-stream" in reply.content_type or (
            asked_to_stream and not reply.content_type.startswith(_WHOLE_BODIES)
        )
        body = None
        try:
            body = self.dialect.collect(reply.events()) if is_stream else reply.json()
            response = None if body is None else self.dialect.read(body)
        except (AttributeError, LookupError, TypeError) as error:
            sample = shorten(as_text(body), 300) if body is not None else describe_error(error)
            raise ServerError(f"{reply.url} sent a reply of an unknown shape: {sample}") from error
        if response is None:
            # Ollama does this when it cannot parse a call, and says so only when not streaming.
            self.skips_stream = asked_to_stream and bool(self.toolbox.tools)
            raise ServerError(f"{reply.url} ended its stream early.", transient=True)
        if not is_stream and response.text and self.fields.get("stream"):
            stream_text(response.text)
        response.usage = read_usage(response.usage)
        return response

    def _check_empty(self, response: ModelResponse, url: str) -> None:
        if response.finish_reason == "content_filter":
            raise ServerError(f"The content filter of {url} withheld the reply.")
        usage = response.usage or {}
        if not usage.get("completion_tokens") and (
            self.model.overflows_silently
            or (usage.get("prompt_tokens") == 0 and self._estimate_prompt() > _SMALLEST_WINDOW)
        ):
            raise ContextOverflowError(
                f"{url} sent an empty reply, as LM Studio does when the prompt does not fit."
            )
        if response.finish_reason is None and not usage.get("completion_tokens"):
            raise ServerError(f"{url} sent an empty reply.", transient=True)

    def _estimate_prompt(self) -> int:
        counter = token_counter()
        rest = self.toolbox.encoded.decode() + (self.model.system_prompt or "")
        return counter.count_messages(self.messages) + counter.count(rest)

    def _warn_of_truncation(self, response: ModelResponse) -> None:
        seen = (response.usage or {}).get("prompt_tokens")
        at_most = self.body_size / _BYTES_PER_TOKEN
        if not seen or not _is_far_below(seen, at_most) or self.lessons.has_told("truncation"):
            return
        # Text alone: images, and reasoning that a template may drop, would raise false alarms.
        size = sum(len(content_text(message.get("content"))) for message in self.messages)
        sent = size // _BYTES_PER_TOKEN
        if _is_far_below(seen, sent) and self.lessons.is_news("truncation"):
            _warn(
                f"The server counted {seen} prompt tokens of about {sent} sent, so it has probably "
                "truncated the prompt. Raise its window (for Ollama, OLLAMA_CONTEXT_LENGTH), or "
                "set the model's context_window so that the history is trimmed to fit."
            )

    def _warn_of_spent_limit(self, response: ModelResponse) -> None:
        has_answer = response.text.strip() or response.tool_calls
        is_spent = response.finish_reason == "length" and not has_answer
        if is_spent and self.lessons.is_news("spent"):
            _warn(f"{self.model.model} used its whole output limit on thinking. Raise max_tokens.")


def _without_stream(fields: Json) -> Json:
    return {name: value for name, value in fields.items() if name not in _STREAM_FIELDS}


def _is_far_below(seen: int, sent: float) -> bool:
    is_a_window = seen > _SMALLEST_WINDOW and seen.bit_count() == 1  # cut to 4096 exactly, say
    return sent > _SMALLEST_WINDOW and seen < sent * (1 if is_a_window else _TRUNCATED_BELOW)


def _has_reasoning(response: ModelResponse) -> bool:
    return any(map(response.extra.get, REASONING_KEYS))


def _warn(message: str) -> None:
    if current_scope():
        emit("warning", message=message)
    else:
        warnings.warn(message, stacklevel=2)
