"""What to change in a request that a server refuses, or else which setting the user must change."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import NamedTuple

from qitos.harness.defaults import DEFAULT_MAX_TOKENS, ROOM_TO_THINK
from qitos.models.adjustments import Adjustment, Request
from qitos.models.dialect import OUTPUT_LIMITS, limit_name
from qitos.models.failures import NO_IMAGES, ServerError, any_of
from qitos.models.style import ANTHROPIC_BLOCKS, GEMINI_PARTS
from qitos.sdk import ContextOverflowError, ModelError

_OTHER_NAME = {"max_tokens": "max_completion_tokens", "max_completion_tokens": "max_tokens"}
_MESSAGE_FIELDS = ("reasoning_content", "reasoning_details", "reasoning", "annotations", "refusal")
_SIGNED = {"messages": ANTHROPIC_BLOCKS, "generate_content": GEMINI_PARTS}
_LIMITS_FOR_THINKING = (ROOM_TO_THINK, 2 * ROOM_TO_THINK)
_LEAST_THINKING = 1024

_DEMAND = any_of(r"missing|must be (?:passed|returned|provided|sent)|required")
_BAD_VALUE = any_of(r"too large|at most|range|less than|exceed|above|<=")
_CEILING = any_of(r"(?:> |at most |less than or equal to |<= ?)(\d{3,9})")
_PLACE = re.compile(r"""['"]loc['"]: ?[(\[]['"]body['"], ?['"](\w+)""")
_LEADING_PATH = re.compile(r"(\w+)(?:[.\[][\w.\[\]]*)?: ")
_CONTENT = ("messages", "contents", "input", "tools", "system")
_NEEDS_STREAM = any_of(
    r"for non-stream|when .?stream.?=.?false|only (?:supports?|available in) stream",
    r"stream.? must be (?:set to )?.?true|streaming is required",
    r"(?:must|please) enable (?:the )?stream",
)
_NEEDS_VERSION = any_of(r"api.versions? (\d{4}-\d\d-\d\d(?:-preview)?) (?:and|or) later")
_NEEDS_RESPONSES = any_of(r"v1/responses|responses api")
_BAD_SIGNATURE = any_of(r"signature|thinking.{0,40} cannot be modified")
_NO_THINKING_FIRST = any_of(r"expected .thinking. or|must start with a thinking block")


class Remedy(NamedTuple):
    """Changes to try, the best first, and what to tell the user once none is left."""

    changes: Sequence[Adjustment] = ()
    advice: str = ""


def remedy_for(error: ModelError, request: Request) -> Remedy:
    if isinstance(error, ContextOverflowError):
        return _for_overflow(error, request)
    if not isinstance(error, ServerError):
        return Remedy()
    rules = [_for_version, _for_stream, _for_images, _for_api]
    if error.status in (400, 422):
        rules += [_for_signature, _for_message_field, _for_field]
    return next(filter(None, (rule(error, request) for rule in rules)), Remedy())


def more_room(request: Request, window: int | None) -> Adjustment | None:
    """A higher output limit for a model that has thought past one that the user did not set."""
    if not (name := limit_name(request.fields)) or request.was_asked(name):
        return None
    limit, most = request.fields[name], window // 2 if window else _LIMITS_FOR_THINKING[-1]
    higher = min(next((n for n in _LIMITS_FOR_THINKING if n > limit), limit), most)
    reason = f"Thinking used up the default limit of {limit} tokens."
    return Adjustment(name, "raise", reason, limit, higher) if higher > limit else None


def as_stream(reason: str) -> Adjustment:
    return Adjustment("stream", "set", reason, to=True)


def _for_overflow(error: ContextOverflowError, request: Request) -> Remedy:
    """vLLM counts the output limit as used, and without one gives the reply what is left."""
    name, window = limit_name(request.fields), error.context_window
    if not name or not window or name in request.dialect.essential:
        return Remedy()
    limit, left = request.fields[name], window - (error.prompt_tokens or 0)
    is_our_excess = not request.was_asked(name) and limit > DEFAULT_MAX_TOKENS <= left
    if is_our_excess or (limit >= window and left > 0):
        return Remedy([request.without(name, str(error))])
    return Remedy()


def _for_version(error: ServerError, request: Request) -> Remedy | None:
    if not (found := _NEEDS_VERSION.search(error.reason)):
        return None
    now, advice = request.fields.get("api_version"), f'Set api_version="{found[1]}".'
    if not now or request.was_asked("api_version") or found[1] <= now:
        return Remedy(advice=advice)
    return Remedy([Adjustment("api_version", "set", error.reason, now, found[1])], advice)


def _for_stream(error: ServerError, request: Request) -> Remedy | None:
    if request.fields.get("stream") or not _NEEDS_STREAM.search(error.reason):
        return None
    is_refused = request.fields.get("stream") is False
    return Remedy([] if is_refused else [as_stream(error.reason)], "Set stream=True.")


def _for_images(error: ServerError, request: Request) -> Remedy | None:
    if not NO_IMAGES.search(error.reason):
        return None
    loss = "takes no images, so it is not shown them. Set takes_images=False, or use another model"
    return Remedy([Adjustment("image_url", "strip", error.reason, loss=loss)])


def _for_api(error: ServerError, request: Request) -> Remedy | None:
    """OpenAI serves some models, and reasoning beside tools, only on the Responses API."""
    if request.fields["api_mode"] != "chat":
        return None
    reason, effort = error.reason, request.fields.get("reasoning_effort")
    is_about_effort = request.has_tools and "reasoning_effort" in f"{error.param} {reason}"
    clashes = is_about_effort and "tools" in reason.lower()
    move = Adjustment("api_mode", "set", reason, "chat", "responses", only_with_tools=clashes)
    changes = [move] if _NEEDS_RESPONSES.search(reason) else []
    if clashes:
        loss = (
            "takes no reasoning_effort beside tools on this API, so its reasoning is changed or "
            'off. Use api_mode="responses" to keep it'
        )
        action, to = ("drop", None) if effort else ("set", "none")
        changes.append(Adjustment("reasoning_effort", action, reason, effort, to, True, loss))
    has_given_way = any(adjustment.only_with_tools for adjustment in request.adjustments)
    if changes or (is_about_effort and has_given_way):
        return Remedy(changes, 'Set api_mode="responses", on a server that has that API.')
    return None


def _for_signature(error: ServerError, request: Request) -> Remedy | None:
    """Past thinking fails its check after a compaction, a changed prompt or a change of model."""
    reason, fields = error.reason, request.fields
    if "thinking" in fields and _NO_THINKING_FIRST.search(reason):  # another model began the turn
        return Remedy([request.without("thinking", reason, lasting=False)])
    if not _BAD_SIGNATURE.search(reason):
        return None
    if not (key := _SIGNED.get(fields["api_mode"])):
        is_missing = "thought_signature" in reason and _DEMAND.search(reason)
        return Remedy([Adjustment("thought_signature", "fill", reason)]) if is_missing else None
    loss = "refuses the signatures of its past thinking, so that thinking is left out"
    changes = [Adjustment(key, "strip", reason, loss=loss, lasting=False)]
    if "bound to a different conversation" in reason:
        changes.insert(0, Adjustment("prefix_mismatch_behavior", "set", reason, to="drop_block"))
    return Remedy(changes)


def _for_message_field(error: ServerError, request: Request) -> Remedy | None:
    words = f"{error.param or ''} {error.reason}"
    if "reasoning_content" in words and _DEMAND.search(words):
        return Remedy([Adjustment("reasoning_content", "fill", error.reason)])
    for name in _MESSAGE_FIELDS if "messages" in words else ():
        if re.search(rf"""[.'"`]{name}\b""", words):
            return Remedy([Adjustment(name, "strip", error.reason)])
    return None


def _for_field(error: ServerError, request: Request) -> Remedy | None:
    if (name := _named_field(error, request)) is None:
        return None
    reason, setting = error.reason, "max_tokens" if name in OUTPUT_LIMITS else name
    changes = _other_values(name, reason, request)
    if name not in request.dialect.essential:
        needs_tools = request.has_tools and bool(re.search(r"tool|function", reason, re.I))
        changes.append(request.without(name, reason, only_with_tools=needs_tools))
    return Remedy(changes, f"Change {setting}.")


def _other_values(name: str, reason: str, request: Request) -> list[Adjustment]:
    """Ways to keep a field, which come before dropping it."""
    value, mode = request.fields[name], request.fields["api_mode"]
    was_renamed = any(adjustment.action == "rename" for adjustment in request.adjustments)
    if mode == "chat" and name in _OTHER_NAME and not (was_renamed or _BAD_VALUE.search(reason)):
        return [Adjustment(name, "rename", reason, to=_OTHER_NAME[name])]
    if mode == "messages" and name in OUTPUT_LIMITS and (most := _CEILING.search(reason)):
        loss = f"writes at most {most[1]} tokens" if request.was_asked(name) else None
        return [Adjustment(name, "set", reason, value, int(most[1]), loss=loss)]
    if mode == "messages" and name == "thinking" and "support" in reason:
        # Each model takes one of the two kinds.
        budget = max(request.fields[limit_name(request.fields) or ""] // 2, _LEAST_THINKING)
        if value.get("type") == "adaptive":
            to = {**value, "type": "enabled", "budget_tokens": budget}
            return [Adjustment(name, "set", reason, value, to)]
        if value.get("type") == "enabled":
            loss = "takes no budget for its thinking, so it decides for itself how much to think"
            return [Adjustment(name, "set", reason, value, {"type": "adaptive"}, loss=loss)]
    return []


def _named_field(error: ServerError, request: Request) -> str | None:
    spellings = {
        spelling: name
        for name in reversed(request.sent_fields)
        for spelling in (name, *request.dialect.spellings.get(name, ()))
        if name != "model"
    }
    place = _PLACE.search(error.reason)
    if param := error.param or (place and place[1]):
        return spellings.get(param) or spellings.get(re.split(r"[.\[]", param)[0])
    if (path := _LEADING_PATH.match(error.reason)) and path[1] in _CONTENT:
        return None
    mentions = [
        (found.start(), -len(spelling), name)
        for spelling, name in spellings.items()
        if (found := _mention(spelling, error.reason))
    ]
    return min(mentions)[2] if mentions else None


def _mention(name: str, text: str) -> re.Match[str] | None:
    """A name that is an everyday word, such as ``stop``, counts only where it is marked as one."""
    word = re.escape(name).replace("_", "_?")  # in snake case or camel case
    if not name.isalpha() or name in ("temperature", "seed", "logprobs", "thinking"):
        return re.search(rf"\b{word}\b", text, re.IGNORECASE)
    marked = rf"""['"`]{word}['"`]|(?:param(?:eter)?|argument|field|supplied)s?:? {word}\b"""
    refused = rf"\b{word} (?:param|is not supported)|: {word}\.?$|^{word}: "
    return re.search(f"{marked}|{refused}", text, re.IGNORECASE)
