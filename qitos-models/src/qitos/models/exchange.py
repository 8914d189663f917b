"""One model call, from the first request to a reply that can be trusted."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, ClassVar, Protocol

from qitos.harness.policy import HarnessPolicy
from qitos.harness.preset import FamilyPreset
from qitos.models.address import Address
from qitos.models.adjustments import Adjustment, Request
from qitos.models.body import Toolbox, Toolboxes, body_in_pieces
from qitos.models.dialect import Dialect, Json
from qitos.models.endings import PAUSED, error_of
from qitos.models.failures import ServerError, TimedOutError, UnknownShapeError
from qitos.models.lessons import Lessons
from qitos.models.pool import endpoint_at
from qitos.models.prices import Prices
from qitos.models.remedies import as_stream, more_room, remedy_for
from qitos.models.retry import wait_for_turn, with_retries
from qitos.models.style import NATIVE_KEYS, Style
from qitos.models.symptoms import (
    SMALLEST_WINDOW,
    has_thought,
    is_starved,
    warn_of_symptoms,
    warn_of_truncation,
)
from qitos.models.usage import complete_usage, with_earlier
from qitos.sdk import (
    ContextOverflowError,
    Messages,
    ModelError,
    ModelResponse,
    ToolsRefusedError,
    as_text,
    describe_error,
    shorten,
    stream_text,
    token_counter,
)

if TYPE_CHECKING:
    from qitos.models.endpoint import Reply

_MAX_CHANGES = 16
_MAX_PAUSES = 8
_WHOLE_BODIES = ("application/json", "text/html")


class Backend(Protocol):
    """What a call needs of its model."""

    dialects: ClassVar[Mapping[str, Dialect]]
    model: str
    system_prompt: str | None
    context_window: int | None
    max_retries: int
    requests_per_minute: float | None
    harness_policy: HarnessPolicy

    @property
    def preset(self) -> FamilyPreset: ...
    @property
    def overflows_silently(self) -> bool: ...
    def address_for(self, fields: Json) -> Address: ...
    def prices_for(self, fields: Json) -> Prices | None: ...
    def advice_on(self, error: ServerError) -> str: ...


@dataclass
class Exchange:
    """``asked`` names the fields that the user chose, and ``timeout`` if that was chosen too."""

    model: Backend
    lessons: Lessons
    toolboxes: Toolboxes
    messages: Messages
    tools: list[Json]
    fields: Json
    asked: frozenset[str]
    timeout: float
    made: list[Adjustment] = field(default_factory=list)
    tried: set[tuple[str, ...]] = field(default_factory=set)
    usages: list[Json] = field(default_factory=list)
    skips_stream: bool = False  # for the next request alone

    def run(self) -> ModelResponse:
        self._adjust()
        response = self._send_until_accepted()
        while is_starved(response, self.request.fields):
            if not self._try(more_room(self.request, self.model.context_window)):
                break
            response = self._send_until_accepted()
        response = self._past_pauses(response)
        self.lessons.remember(self.request.adjustments)  # only changes that led to a reply
        aliases = self.toolbox.aliases
        for call in response.tool_calls or ():
            call["function"]["name"] = aliases.incoming(call["function"]["name"])
        response.tool_aliases = dict(aliases.real)
        response.model_name = str(response.model_name or self.model.model)
        if (tokens := response.logprobs) and all("id" in token for token in tokens):
            response.token_ids = response.token_ids or [token["id"] for token in tokens]
        warn_of_truncation(self.messages, self.body_size, response, self.lessons)
        warn_of_symptoms(self.model.model, self.request.fields, response, self.lessons)
        *earlier, usage = self.usages
        response.usage = with_earlier(usage, earlier) if earlier else usage
        return response

    def _adjusted(self, name: str) -> bool:
        return any(adjustment.parameter == name for adjustment in self.request.adjustments)

    def _adjust(self) -> None:
        """Work out the request as it now stands."""
        changes = (*self.lessons.adjustments, *self.made)
        dialects, reserved = self.model.dialects, self.model.preset.reserved_tool_names
        self.request = Request(self.fields, self.asked, bool(self.tools), dialects, changes)
        self.toolbox: Toolbox = self.toolboxes.get(self.tools, self.request.dialect, reserved)
        for adjustment in self.request.adjustments:
            self.tried.add(adjustment.change)
            self.lessons.record(self.model.model, adjustment)

    def _try(self, *changes: Adjustment | None) -> bool:
        """Make the first of ``changes`` that has not been made yet."""
        new = next((c for c in changes if c and c.change not in self.tried), None)
        if new is None or len(self.made) >= _MAX_CHANGES:
            return False
        self.tried.add(new.change)
        self.made.append(new)
        self._adjust()
        return True

    def _send_until_accepted(self) -> ModelResponse:
        """Adjust the request as the server asks."""
        while True:
            try:
                return with_retries(self._send, self.model.max_retries)
            except ModelError as error:
                if isinstance(error, ToolsRefusedError) and not self._may_fall_back():
                    raise ServerError(str(error)) from error
                if self._withdraw_move(error):
                    continue
                changes, advice = remedy_for(error, self.request)
                if not self._try(*changes):
                    if isinstance(error, ServerError):
                        error.advise(advice or self.model.advice_on(error))
                    raise

    def _withdraw_move(self, error: ModelError) -> bool:
        """A gateway may pass on OpenAI's advice to use the Responses API, and not serve that."""
        move = next((made for made in self.made if made.parameter == "api_mode"), None)
        is_absent = isinstance(error, ServerError) and error.status in (404, 405, 501)
        if not (move and (is_absent or isinstance(error, UnknownShapeError))):
            return False
        self.made.remove(move)
        self._adjust()
        return True

    def _may_fall_back(self) -> bool:
        fallback = self.model.harness_policy.tool_policy.fallback_delivery
        return bool(self.tools) and fallback == "prompt_injection"

    def _past_pauses(self, response: ModelResponse) -> ModelResponse:
        """Send a paused reply back until the model has finished it."""
        conversation = self.messages
        for _ in range(_MAX_PAUSES):
            if response.finish_reason != PAUSED:
                return response
            so_far = {"role": "assistant", "content": response.text, **response.extra}
            self.messages = [*conversation, so_far]
            response = _joined(response, self._send_until_accepted())
        if response.finish_reason == PAUSED:
            raise ServerError(f"{self.model.model} paused {_MAX_PAUSES} times without an answer.")
        return response

    def _send(self) -> ModelResponse:
        dialect, fields = self.request.dialect, self.request.sent_fields
        if self.skips_stream:
            fields = {k: v for k, v in fields.items() if k not in ("stream", "stream_options")}
            self.skips_stream = False
        address = self.model.address_for(self.request.fields)
        endpoint, body = endpoint_at(address), self._body(fields)
        self.body_size = sum(map(len, body))
        wait_for_turn(address.base_url, self.model.requests_per_minute)
        path, headers = dialect.path(fields), dialect.headers(fields)
        try:
            with endpoint.request(path, body, self.timeout, headers) as reply:
                response = self._read(reply, dialect, bool(fields.get("stream")))
        except TimedOutError as error:
            is_open = "stream" not in self.fields and not self._adjusted("stream")
            if is_open and "timeout" not in self.asked:
                self._try(as_stream(str(error)))  # so that a long thought shows signs of life
            raise
        self._check(response, reply.url)
        return response

    def _body(self, fields: Json) -> list[bytes]:
        request, dialect = self.request, self.request.dialect
        style = Style(
            self.toolbox.aliases,
            self.model.preset.reasoning,
            request.message_fields("strip"),
            request.message_fields("fill"),
        )
        conversation = dialect.write(self.messages, self.model.system_prompt, style, fields)
        sent = dialect.fields(self.toolbox.aliased(fields))
        return body_in_pieces(sent, self.toolbox, conversation)

    def _read(self, reply: Reply, dialect: Dialect, asked_to_stream: bool) -> ModelResponse:
        is_stream = "event-stream" in reply.content_type or (
            asked_to_stream and not reply.content_type.startswith(_WHOLE_BODIES)
        )
        body = None
        try:
            body = dialect.collect(reply.events()) if is_stream else reply.json()
            response = None if body is None else dialect.read(body)
        except (AttributeError, LookupError, TypeError) as error:
            sample = shorten(as_text(body), 300) if body is not None else describe_error(error)
            message = f"{reply.url} sent a reply of an unknown shape: {sample}"
            raise UnknownShapeError(message) from error
        if response is None:
            # Ollama does this when it cannot parse a call, and says so only when not streaming.
            self.skips_stream = bool(self.tools) and not self._adjusted("stream")
            raise ServerError(f"{reply.url} ended its stream early.", transient=True)
        if not is_stream and response.text and self.fields.get("stream"):
            stream_text(response.text)
        return response

    def _check(self, response: ModelResponse, url: str) -> None:
        """Count what a reply cost, and raise if it is not one to go on with."""
        error = error_of(response.finish_reason, url)
        if not (error or response.text or response.tool_calls or has_thought(response)):
            self._check_empty(response, url)
        if response.usage or not error:
            prices = self.model.prices_for(self.request.fields)
            self.usages.append(complete_usage(response, self._estimate_prompt, prices))
        if error:
            raise error

    def _check_empty(self, response: ModelResponse, url: str) -> None:
        usage = response.usage or {}
        if not usage.get("completion_tokens") and (
            self.model.overflows_silently
            or (usage.get("prompt_tokens") == 0 and self._estimate_prompt() > SMALLEST_WINDOW)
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


def _joined(paused: ModelResponse, rest: ModelResponse) -> ModelResponse:
    earlier = {key: paused.extra[key] for key in NATIVE_KEYS if key in paused.extra}
    extra = rest.extra | {key: kept + rest.extra.get(key, []) for key, kept in earlier.items()}
    return replace(rest, text=paused.text + rest.text, extra=extra)
