"""Inspect's model as a QitOS model, so that its calls are in both tools' records."""

from __future__ import annotations

import re
from typing import Any

from qitos.sdk import (
    ConfigError,
    ContextOverflowError,
    Messages,
    Model,
    ModelError,
    ModelFormatError,
    ModelProfile,
    ModelResponse,
    as_list,
    check_model_calls_allowed,
)

_OUTSIDE_INSPECT = (
    "The run was made under Inspect, whose model, tools and sandbox ended with the sample, so it "
    "cannot be resumed or forked. Replay it with `qitos rerun`, or run the sample anew with "
    "`inspect eval --sample-id ID`"
)

try:  # a trace names this module, and may be taken to a machine that has no Inspect
    from inspect_ai.model import GenerateConfig, ModelUsage, get_model, get_model_info
    from inspect_ai.tool import ToolFunction, ToolInfo, ToolParams

    from qitos.bridges._inspect.host import current_host
    from qitos.bridges._inspect.messages import Json, extra_of, to_inspect, tool_calls_of
except ModuleNotFoundError as error:
    raise ConfigError(_OUTSIDE_INSPECT) from error


class InspectModel(Model):
    """The model that Inspect is evaluating. It exists only inside a sample."""

    def __init__(self) -> None:
        if (host := current_host.get(None)) is None:
            raise ConfigError(f"{_OUTSIDE_INSPECT}.")
        self._host, self._model = host, get_model()
        self._tool_choice = host.request.tool_choice
        info = get_model_info(self._model)
        self._profile = ModelProfile(
            str(self._model), context_window=info and info.context_length, takes_tools=True
        )

    @property
    def profile(self) -> ModelProfile:
        return self._profile

    def generate(self, messages: Messages, **options: Any) -> ModelResponse:
        check_model_calls_allowed(self._profile.name)
        functions = [tool["function"] for tool in options.pop("tools", ())]
        sent_as = _legal_names([function["name"] for function in functions])
        tools = [self._tool(function, sent_as) for function in functions]
        choice = self._choice(options.pop("tool_choice", None)) if tools else None
        settings = self._host.request.settings.merge(_settings(options))
        conversation = list(to_inspect(messages, sent_as))
        output = self._host.call(
            lambda: self._model.generate(conversation, tools, choice, settings), ModelError
        )
        if output.empty:
            raise ModelError(output.error or "The model gave no reply.")
        if output.stop_reason == "model_length":
            raise ContextOverflowError(output.error or output.completion or "The window is full.")
        reply, is_cut_off = output.choices[0], output.stop_reason == "max_tokens"
        for call in () if is_cut_off else reply.message.tool_calls or ():
            if call.parse_error:
                raise ModelFormatError(call.parse_error)
        real = {alias: name for name, alias in sent_as.items()}
        calls = tool_calls_of(reply.message)
        for function in (call["function"] for call in calls):
            function["name"] = real.get(function["name"], function["name"])
        tokens = reply.logprobs.content if reply.logprobs else ()
        return ModelResponse(
            reply.message.text,
            usage=output.usage and _usage(output.usage),
            # For Inspect a filtered reply is a refusal, which is scored like any answer.
            finish_reason="length" if is_cut_off else "tool_calls" if calls else "stop",
            tool_calls=calls or None,
            model_name=output.model,
            extra=extra_of(reply.message),
            tool_aliases=real,
            logprobs=[token.model_dump(exclude_none=True) for token in tokens] or None,
        )

    def _tool(self, function: Json, sent_as: dict[str, str]) -> Any:
        """A task's tool goes as it is, since a provider may have its own version of it."""
        name = function["name"]
        return self._host.tools.get(name) or ToolInfo(
            name=sent_as.get(name, name),
            description=function["description"],
            parameters=ToolParams.model_validate(function["parameters"]),
        )

    def _choice(self, asked: Any) -> Any:
        """As in Inspect's own loop, a tool that the task forces is forced only once."""
        if isinstance(asked, dict):
            return ToolFunction(asked["function"]["name"])
        choice = self._tool_choice
        self._tool_choice = None if isinstance(choice, ToolFunction) else choice
        return {"required": "any"}.get(asked, asked) or (None if choice == "none" else choice)


def _legal_names(names: list[str]) -> dict[str, str]:
    """Servers refuse the dot in a name such as ``files.read``."""
    sent_as = {name: re.sub(r"[^A-Za-z0-9_-]", "_", name) for name in names}
    if len({*sent_as.values()}) < len(sent_as):
        raise ConfigError("Two tools' names differ only in punctuation. Rename one of them.")
    return {name: alias for name, alias in sent_as.items() if alias != name}


def _settings(options: Json) -> GenerateConfig:
    if "stop" in options:
        options["stop_seqs"] = as_list(options.pop("stop"))
    for name in options.keys() - GenerateConfig.model_fields.keys():
        raise ConfigError(f'Inspect\'s models have no setting "{name}".')
    return GenerateConfig(**options)


def _usage(usage: ModelUsage) -> Json:
    """Inspect counts cached tokens apart from the input, and QitOS among it."""
    cached, written = usage.input_tokens_cache_read, usage.input_tokens_cache_write
    counts = {
        "prompt_tokens": usage.input_tokens + (cached or 0) + (written or 0),
        "completion_tokens": usage.output_tokens,
        "total_tokens": usage.total_tokens,
        "cached_tokens": cached,
        "cache_write_tokens": written,
        "reasoning_tokens": usage.reasoning_tokens,
        "cost": usage.total_cost,
    }
    return {name: count for name, count in counts.items() if count is not None}
