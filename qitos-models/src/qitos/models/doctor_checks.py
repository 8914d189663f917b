"""The checks that ``qitos doctor`` makes."""

from __future__ import annotations

import copy
import re
from collections.abc import Iterator
from typing import Any, Literal, NamedTuple

import importlib_metadata

from qitos import sdk
from qitos.harness.defaults import DEFAULT_MAX_TOKENS
from qitos.models.address import NO_KEY
from qitos.models.failures import BadKeyError, ServerError, UnreachableError
from qitos.models.pool import endpoint_at
from qitos.models.transport import Transport
from qitos.sdk import (
    ConfigError,
    Model,
    ModelError,
    ModelFormatError,
    ModelResponse,
    ToolsRefusedError,
    check_model_calls_allowed,
    did_you_mean,
    load_config,
)

_GREETING = [{"role": "user", "content": "Say hello in one word."}]
_QUESTION = [{"role": "user", "content": "Use the add tool to add 17 and 25."}]
_NUMBERS = {name: {"type": "integer"} for name in ("a", "b")}
_ADD = {
    "type": "function",
    "function": {
        "name": "add",
        "description": "Add two numbers.",
        "parameters": {"type": "object", "properties": _NUMBERS, "required": ["a", "b"]},
    },
}
_WINDOW_KEYS = ("max_model_len", "context_length", "max_input_tokens", "inputTokenLimit")
_LISTING_SECONDS = 10
_REPLY_TOKENS = 512
_NAMES_SHOWN = 8


class Finding(NamedTuple):
    status: Literal["ok", "warn", "fail", "skip"]
    subject: str
    text: str


def check_everything(config_path: str | None) -> Iterator[Finding]:
    config = load_config(config_path)
    yield _check_package()
    yield from _check_plugins()
    try:
        model = config.build_model()
        if isinstance(model, Transport):
            yield from _check_server(model)
        else:
            yield _check_other_model(model)
    except ConfigError as error:
        if config_path is not None:
            raise
        yield Finding("fail", "model", str(error))


def _check_package() -> Finding:
    other = next(iter(importlib_metadata.distributions(name="qitos")), None)
    if other is None:
        return Finding("ok", "package", "No other distribution claims the name qitos.")
    return Finding(
        "fail",
        "package",
        f'The distribution "qitos" {other.version} is another project, and overwrites files of '
        "this one. Run: pip uninstall qitos && pip install --force-reinstall ./qitos-core",
    )


def _check_plugins() -> Iterator[Finding]:
    components = list(sdk.catalog())
    problems = [(c, problem) for c in components if (problem := _problem_of(c))]
    for component, problem in problems:
        yield Finding(
            "fail",
            "plugins",
            f'{component.distribution} ({component.kind} "{component.name}"): {problem} '
            f"Mend or uninstall it, or set QITOS_DISABLE_PLUGINS={component.distribution}.",
        )
    if not problems:
        yield Finding("ok", "plugins", f"{len(components)} components, none broken.")


def _problem_of(component: sdk.Component) -> str | None:
    status, problem = component.status()
    if status == "ok" and not component.requires:  # an extra may take many seconds to import
        try:
            component.load()
        except ConfigError as error:
            return str(error.__cause__ or error)
    return problem if status == "broken" else None


def _check_other_model(model: Model) -> Finding:
    try:
        model.generate(_GREETING)
    except ModelError as error:
        return Finding("fail", "model", str(error))
    return Finding("ok", "model", f"{model.profile.name} replies. It has no endpoint to check.")


def _check_server(original: Transport) -> Iterator[Finding]:
    model = copy.copy(original)
    model.max_retries = 0
    model.stream = False if model.stream is False else None  # a server may still insist on one
    if (model.max_tokens or 0) <= DEFAULT_MAX_TOKENS and not getattr(model, "thinking", None):
        model.max_tokens = min(model.max_tokens or _REPLY_TOKENS, _REPLY_TOKENS)
    served: list[dict[str, Any]] = []
    try:
        served = _list_models(model)
        reply = model.generate(_GREETING)
    except ModelError as error:
        yield from _explain_failure(model, error, served)
        yield Finding("skip", "the rest", "Tool calls, streaming and usage need a reply first.")
        return
    yield Finding("ok", "endpoint", f"{model.base_url} replies.")
    yield Finding("ok", "key", "None is needed." if model.api_key == NO_KEY else "Accepted.")
    yield _check_name(model, served)
    yield from _check_window(model, served)
    yield _check_tools(model)
    yield _check_streaming(model)
    yield _check_usage(model, reply)
    for adjustment in model.adjustments:
        yield Finding(
            "warn",
            "request",
            f"QitOS adjusts {adjustment.parameter} for this server "
            f"({adjustment.action}): {adjustment.reason}",
        )


def _list_models(model: Transport) -> list[dict[str, Any]]:
    """The server's list of models. Many have none, so only silence is an error."""
    check_model_calls_allowed(model.model)
    timeout = min(model.timeout, _LISTING_SECONDS)
    dialect = model.dialects[model.api_mode]
    try:
        with endpoint_at(model.address).request(dialect.listing_path, None, timeout) as reply:
            return dialect.listed(reply.json())
    except UnreachableError:
        raise
    except ModelError:
        return []


def _explain_failure(
    model: Transport, error: ModelError, served: list[dict[str, Any]]
) -> Iterator[Finding]:
    status = error.status if isinstance(error, ServerError) else None
    if isinstance(error, BadKeyError) or status == 403:
        yield Finding("ok", "endpoint", f"{model.base_url} replies.")
        name = " or ".join(model.key_variables)
        yield Finding("fail", "key", f"{error} Set {name}, or the model's api_key.")
    elif status in (400, 404) and served and _listed(model, served) is None:
        yield Finding("ok", "endpoint", f"{model.base_url} replies.")
        yield Finding("fail", "model", f"{error} {_suggest_name(model, served)}")
    else:
        yield Finding("fail", "endpoint", str(error))


def _listed(model: Transport, served: list[dict[str, Any]]) -> dict[str, Any] | None:
    name = re.escape(model.model.removeprefix("models/"))
    spellings = re.compile(rf"(?:models/)?{name}(?::latest|-\d{{8}})?")
    return next((row for row in served if spellings.fullmatch(str(row["id"]))), None)


def _suggest_name(model: Transport, served: list[dict[str, Any]]) -> str:
    names = [str(row["id"]) for row in served]
    listing = ", ".join(names[:_NAMES_SHOWN]) + (", ..." if len(names) > _NAMES_SHOWN else "")
    return (
        f'The server does not list "{model.model}".{did_you_mean(model.model, names)} '
        f"Set model, or QITOS_MODEL, to one of: {listing}"
    )


def _check_name(model: Transport, served: list[dict[str, Any]]) -> Finding:
    if served and _listed(model, served) is None:
        return Finding("warn", "model", _suggest_name(model, served))
    policy = model.harness_policy
    family, protocol = policy.family_preset.id, policy.protocol_id
    return Finding("ok", "model", f"{model.model}, family {family}, protocol {protocol}.")


def _check_window(model: Transport, served: list[dict[str, Any]]) -> Iterator[Finding]:
    row = _listed(model, served) or {}
    meta = row["meta"] if isinstance(row.get("meta"), dict) else {}
    window = next(filter(None, map(row.get, _WINDOW_KEYS)), meta.get("n_ctx"))
    if isinstance(window, int) and model.context_window and window < model.context_window:
        yield Finding(
            "warn",
            "window",
            f"The server's window is {window} tokens, and QitOS assumes {model.context_window}. "
            f"Set context_window: {window}.",
        )


def _check_tools(model: Transport) -> Finding:
    if not model.profile.takes_tools:
        return Finding("skip", "tool calls", "The config puts the tools in the prompt.")
    advice = "To put the tools in the prompt from the start, set tool_delivery: prompt_injection."
    try:
        reply = model.generate(_QUESTION, tools=[_ADD])
    except ToolsRefusedError as error:
        return Finding("warn", "tool calls", f"{error} Runs fall back to text. {advice}")
    except ModelFormatError as error:
        problem = f'The server could not parse its model\'s call: "{error}".'
        return Finding("warn", "tool calls", f"{problem} {advice}")
    except ModelError as error:
        return Finding("fail", "tool calls", f"{error} {advice}")
    if reply.tool_calls:
        return Finding("ok", "tool calls", "The model made a native call.")
    if reply.finish_reason == "length":
        return Finding("warn", "tool calls", f"None came within {model.max_tokens} tokens.")
    return Finding(
        "warn",
        "tool calls",
        f"The server took the tools, but sent no call. Check its tool-call parser. {advice}",
    )


def _check_streaming(model: Transport) -> Finding:
    if model.stream is False:
        return Finding("skip", "streaming", "The config turns it off.")
    try:
        reply = model.generate(_GREETING, stream=True)
    except ModelError as error:
        return Finding("fail", "streaming", f"{error} Set stream: false.")
    if any((a.parameter, a.action) == ("stream", "drop") for a in model.adjustments):
        return Finding("warn", "streaming", "The server refuses it. Set stream: false.")
    if (reply.usage or {}).get("estimated"):
        return Finding("warn", "streaming", "Works, but without usage, which is then estimated.")
    return Finding("ok", "streaming", "Works, with usage.")


def _check_usage(model: Transport, reply: ModelResponse) -> Finding:
    if (reply.usage or {}).get("estimated"):
        return Finding("warn", "usage", "Not reported, so token counts and cost are estimates.")
    if prices := model.profile.details["prices"]:
        return Finding("ok", "usage", f"Reported. Prices: {prices['source']}.")
    return Finding("ok", "usage", "Reported. For cost, set input_price and output_price.")
