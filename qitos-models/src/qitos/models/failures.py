"""What a server's refusal means. Servers agree on little, so this mostly reads their wording."""

from __future__ import annotations

import json
import re
import time
from collections.abc import Mapping
from typing import Any

from qitos.sdk import (
    ContextOverflowError,
    ModelError,
    ModelFormatError,
    ToolsRefusedError,
    as_text,
    clean_text,
    shorten,
)


def any_of(*patterns: str) -> re.Pattern[str]:
    return re.compile("|".join(patterns), re.IGNORECASE)


# Not "too many tokens": that is how Bedrock words throttling.
_OVERFLOW = any_of(
    r"context_length_exceeded|exceed_context_size",
    r"maximum (?:context|model|prompt) length|model's context length",
    r"(?:exceeds?|exceeded|(?:greater|longer|larger) than) (?:[\w']+ ){0,4}context",
    r"context (?:size|length|window) (?:has been |is |was )?exceed",
    r"trying to keep the first \d+ tokens",
    r"exceeded model token limit",
    r"range of input length should be",
    r"(?:prompt|input) (?:is )?too long|prompt exceeds max length",
    r"input token count .{0,20}exceeds the maximum",
    r"reduce the length of the messages",
    r"prompt token count of [\d,]+ exceeds the limit",
    r"exceeds the maximum allowed input length",
    r"but the configured context size is",
    r"inputs.? tokens \+ .?max_new_tokens|inputs.? must have less than \d+ tokens",
    r"too large for model with \d+ maximum context",
)
_WINDOW = any_of(
    r"(?:context|model|prompt) (?:length|size|window)(?: is| of)?(?: only)? \(?(\d{3,9})",
    r"n_ctx: ?(\d{3,9})|token limit:? (\d{3,9})|should be \[\d+, ?(\d{3,9})\]",
    r"> (\d{3,9}) maximum|tokens allowed \((\d{3,9})",
    r"(?:exceeds the limit of|allowed input length of|must be <=|must have less than) (\d{3,9})",
    r"context limit: \d+ \+ \d+ > (\d{3,9})",
)
_PROMPT_TOKENS = any_of(
    r"(\d{1,9}) (?:in the messages|input tokens)|resulted in (\d{1,9}) tokens",
    r"request \((\d{1,9}) tokens|too long: (\d{1,9}) tokens|token count \((\d{1,9})",
    r"(?:token count of|prompt has|given:|input length|context limit:) (\d{1,9})",
)
_UNPARSED_CALL = any_of(
    r"(?:error parsing|failed to parse) (?:the )?tool.call",
    r"failed to parse input|tool_use_failed",
)
_NO_TOOLS = any_of(
    r"(?:not|n't|no endpoints found that) support(?:ed)?:? "
    r"['\"`]?(?:tool(?!_choice)|function.call)",
    r"(?:tools|tool use|tool.call(?:s|ing)?|function.call(?:s|ing)?)['\"`]? "
    r"(?:is |are )?(?:not |un)(?:supported|enabled|available|allowed)",
    r"(?:unsupported|unknown|unrecognized) [\w ]{0,30}:? ['\"`]?tools\b",
    r"enable-auto-tool-choice|tools param requires",
)
_NO_CREDIT = any_of(
    r"insufficient[_ ](?:quota|balance|credit|funds)|exceeded_current_quota",
    r"credit balance is too low|billing_(?:hard_limit|not_active)",
)
_BAD_KEY = any_of(r"invalid_api_key|(?:invalid|incorrect) api.key|api.key not valid")
NO_IMAGES = any_of(
    r"unknown variant .image_url|image_url.? is (?:only|not) supported|at most 0 image",
    r"(?:image|vision|multi-?modal)s?(?: inputs?| content)? (?:is|are) not (?:support|enabled)",
    r"(?:not|n't|no endpoints found that) support (?:image|vision|multi-?modal)",
    r"not a (?:multi-?modal|vision|vlm)|required for image input|image input modality is not",
)
_NO_MODEL = any_of(
    r"model_(?:not_found|decommissioned)|(?:invalid|unknown|no such) model|model not exist",
    r"model .{0,80}(?:does not exist|has been (?:deprecated|retired|decommissioned|shut down))",
)
_WAIT = any_of(r"(?:retry|try again) (?:in|after) ((?:\d+(?:\.\d+)? ?(?:ms|[hms]) ?)+)")
_SPAN = any_of(r"(\d+(?:\.\d+)?) ?(ms|[hms])")
_SECONDS_IN = {"ms": 0.001, "s": 1, "m": 60, "h": 3600}
_THOUSANDS_MARK = re.compile(r"(?<=\d),(?=\d{3}\b)")
_lenient_json = json.JSONDecoder(strict=False)
_MAX_MESSAGE_CHARS = 4000


class ServerError(ModelError):
    """A failed request. It is ``transient`` if the same request may succeed later."""

    def __init__(
        self,
        message: str,
        *,
        transient: bool = False,
        status: int | None = None,
        retry_after: float | None = None,
        reason: str = "",
        param: str | None = None,
    ) -> None:
        super().__init__(clean_text(message))
        self.transient = transient
        self.status = status
        self.retry_after = retry_after
        self.reason = reason  # the server's own words
        self.param = param

    def advise(self, advice: str) -> None:
        """Add what the user can do about it."""
        self.args = (f"{self} {advice}".rstrip(),)


class NoSuchModelError(ServerError):
    """The server has no model of this name, or nothing at all at this address."""


class UnknownShapeError(ServerError):
    """The reply is JSON, but not of this API."""


class TimedOutError(ServerError):
    """The server took longer than the model's ``timeout``."""


class UnreachableError(ServerError):
    """No connection could be made."""


class BadKeyError(ServerError):
    """The server does not accept the API key."""


def raise_reported_error(url: str, body: Any) -> None:
    """Raise the error inside a reply or stream event that came with status 200, if any."""
    if not isinstance(body, dict):
        raise ServerError(f"{url} sent JSON that is not an object: {shorten(as_text(body), 200)}")
    if body.get("error") or body.get("object") == "error" or body.get("type") == "error":
        raise interpret(url, None, body, {})
    status = body.get("base_resp")  # MiniMax
    if isinstance(status, dict) and status.get("status_code"):
        code = {1002: 429, 1004: 401, 1008: 402, 2013: 400}.get(status["status_code"], 500)
        raise interpret(url, code, {"message": status.get("status_msg")}, {})


def interpret(url: str, status: int | None, body: Any, headers: Mapping[str, str]) -> ModelError:
    """The typed error for a refusal. ``status`` is None for one that came inside a reply."""
    error = _error_object(body)
    reason = clean_text(as_text(error.get("message") or error))[:_MAX_MESSAGE_CHARS]
    words = f"{error.get('type')} {error.get('code')} {reason}"
    status = status or _implied_status(error)
    message = f"{url} answered {status}: {shorten(reason, 600).rstrip('. ')}."
    param = error.get("param") if isinstance(error.get("param"), str) else None
    # First, because these quote the model's output, which may hold any words at all.
    if _UNPARSED_CALL.search(words):
        return ModelFormatError(shorten(reason, 600))  # the model reads this, so no address
    if status == 402 or _NO_CREDIT.search(words):
        return ServerError(f"{message} The account has no credit left.", status=status)
    if status == 401 or _BAD_KEY.search(words):
        return BadKeyError(f"{message} Check the API key.", status=status)
    if status == 413 or (status != 429 and _OVERFLOW.search(words)):
        figures = _THOUSANDS_MARK.sub("", reason)
        window = _number(error.get("n_ctx"), _WINDOW, figures)
        prompt_tokens = _number(error.get("n_prompt_tokens"), _PROMPT_TOKENS, figures)
        return ContextOverflowError(message, window, prompt_tokens)
    if param == "tools" or (param != "reasoning_effort" and _NO_TOOLS.search(reason)):
        return ToolsRefusedError(message)
    if "location" in headers and 300 <= status < 400:
        message += f" It redirects to {headers['location']}. Change base_url if you trust that."
    if any("PerDay" in str(broken.get("quotaId")) for broken in _details(error, "violations")):
        return ServerError(f"{message} The quota for today is used up.", status=status)
    wait = _retry_after(headers)
    return (NoSuchModelError if status == 404 or _NO_MODEL.search(words) else ServerError)(
        message,
        transient=_is_transient(status, headers) and not NO_IMAGES.search(reason),
        status=status,
        retry_after=_wait_in_body(error, reason) if wait is None else wait,
        reason=reason,
        param=param,
    )


def _error_object(body: Any) -> dict[str, Any]:
    if isinstance(body, list) and body:  # Gemini
        body = body[0]
    if not isinstance(body, dict):
        return {"message": body or "(no body)"}
    inner = body.get("error") or body.get("detail") or body
    if isinstance(inner, list):  # FastAPI's validation errors
        inner = inner[0]
    if not isinstance(inner, dict):
        return {**body, "message": body.get("message") or inner}
    if isinstance(inner.get("loc"), list):
        place = ".".join(str(part) for part in inner["loc"] if part != "body")
        return {"message": f"{place}: {inner.get('msg')}", "param": place}
    metadata = inner.get("metadata")
    if isinstance(metadata, dict) and metadata.get("raw"):  # a router quoting its provider
        return {**inner, "message": f"{inner.get('message')}: {as_text(metadata['raw'])}"}
    return inner


def _implied_status(error: Mapping[str, Any]) -> int:
    code = str(error.get("code"))
    if re.fullmatch(r"[45]\d\d", code):
        return int(code)
    kind = f"{error.get('type')} {code}".lower()
    return 429 if "rate_limit" in kind else 400 if "invalid" in kind else 500


def _number(given: Any, pattern: re.Pattern[str], text: str) -> int | None:
    if type(given) is int:
        return given
    found = pattern.search(text)
    return int(found[found.lastindex or 0]) if found else None


def _is_transient(status: int, headers: Mapping[str, str]) -> bool:
    if (advice := headers.get("x-should-retry")) in ("true", "false"):
        return advice == "true"
    return status in (408, 409, 429) or (status >= 500 and status != 501)


def _retry_after(headers: Mapping[str, str]) -> float | None:
    for name, unit in (("retry-after-ms", 0.001), ("retry-after", 1.0)):
        if re.fullmatch(r"\d+(\.\d+)?", value := headers.get(name, "").strip()):
            return min(float(value) * unit, 1e9)
    from email.utils import mktime_tz, parsedate_tz

    date = parsedate_tz(headers.get("retry-after", ""))
    return max(mktime_tz(date) - time.time(), 0.0) if date and date[0] <= 9999 else None


def _wait_in_body(error: Mapping[str, Any], reason: str) -> float | None:
    stated = [str(detail["retryDelay"]) for detail in _details(error) if "retryDelay" in detail]
    spans = _SPAN.findall(next(iter(stated + _WAIT.findall(reason)), ""))
    seconds = sum(float(amount) * _SECONDS_IN[unit.lower()] for amount, unit in spans)
    return min(seconds, 1e9) if spans else None


def _details(error: Mapping[str, Any], inner: str | None = None) -> list[dict[str, Any]]:
    """The entries of a Google error's ``details``, or those under ``inner`` in them."""

    def objects(found: Any) -> list[dict[str, Any]]:
        return [item for item in found if isinstance(item, dict)] if type(found) is list else []

    details = objects(error.get("details"))
    return [item for entry in details for item in objects(entry.get(inner))] if inner else details


def read_json(url: str, data: bytes) -> Any:
    """The JSON in a reply that claims success."""
    text = data.decode("utf-8", "replace").removeprefix("\ufeff")
    try:
        return _lenient_json.decode(text)
    except (ValueError, RecursionError):
        is_page = text.lstrip().startswith("<")
        hint = " Check base_url, which usually ends in /v1." if is_page else ""
        message = f"{url} did not send JSON: {shorten(clean_text(text), 200)!r}.{hint}"
        raise ServerError(message, transient=not is_page) from None


def read_error_body(data: bytes) -> Any:
    text = data.decode("utf-8", "replace")
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        return text.strip()
