"""A language model, as the engine sees it."""

from __future__ import annotations

import dataclasses
import functools
import inspect
import os
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

from qitos.core._endings import breakage_of
from qitos.core._relay import relayed
from qitos.core._snapshot import clone
from qitos.core.data import to_data
from qitos.core.effects import current_scope
from qitos.core.errors import (
    ConfigError,
    ContextOverflowError,
    CutOffError,
    ModelError,
    ModelFormatError,
)

FORBID_VARIABLE = "QITOS_FORBID_MODEL_CALLS"
SPEC = "_qitos_spec"  # the attribute in which a model that was built from a spec keeps it

_OUTPUT_LIMITS = ("max_tokens", "max_completion_tokens", "max_output_tokens")
_CUT_OFF = "The reply was cut off at the output limit. Raise the model's max_tokens."

Messages = Sequence[Mapping[str, Any]]
"""A conversation, as chat messages in the OpenAI format."""


@dataclass
class ModelResponse:
    """One reply of a model.

    ``usage`` has ``prompt_tokens``, ``completion_tokens`` and ``total_tokens``, and may have
    ``cached_tokens``, ``cache_write_tokens``, ``reasoning_tokens``, ``cost``, ``cost_reported`` and
    ``estimated``. A run estimates missing usage. ``logprobs`` has a ``token`` and its ``logprob``
    for each token of the reply; like the token ids, it is there only when asked for.
    ``tool_calls`` are in the OpenAI format. ``extra`` holds the other fields of the
    assistant message, such as ``reasoning_content``, which go back under the same keys.
    ``tool_aliases`` maps names used on the wire to real ones, for calls written in ``text``.
    ``raw`` is not recorded, so it is None inside a run. QitOS sets ``is_cut_off`` for a reply that
    the output limit ended, and raises an error in place of one that anything else broke off.
    """

    text: str = ""
    raw: Any = None
    usage: dict[str, Any] | None = None
    finish_reason: str | None = None
    tool_calls: list[dict[str, Any]] | None = None
    model_name: str | None = None
    extra: dict[str, Any] = field(default_factory=dict)
    tool_aliases: dict[str, str] = field(default_factory=dict)
    logprobs: list[dict[str, Any]] | None = None
    token_ids: list[int] | None = None
    prompt_token_ids: list[int] | None = None
    is_cut_off: bool = False

    def whole_text(self) -> str:
        """The text, or ``CutOffError`` if that is only the beginning of a reply."""
        if self.is_cut_off:
            raise CutOffError(_CUT_OFF)
        return self.text


@dataclass(frozen=True)
class ModelProfile:
    """All that the engine knows of a model. It is recorded, so it holds no secret.

    ``tool_delivery`` is ``api_parameter`` or ``prompt_injection``; by default the protocol decides.
    ``history`` names the history for an agent that has none. ``constrained`` asks for the
    protocol's JSON schema as ``response_format``. ``details`` is anything else for the manifest.
    ``structured_output`` says when the server holds a reply to the JSON schema in a call's
    ``response_format``: ``alone`` in a call without tools, ``with_tools`` in any call, or None.
    """

    name: str
    family: str | None = None
    context_window: int | None = None
    max_output_tokens: int | None = None
    takes_tools: bool = False
    takes_images: bool = True
    protocol: str | None = None
    fallback_protocols: tuple[str, ...] = ()
    tool_delivery: str | None = None
    history: str | None = None
    constrained: bool = False
    priced: bool = False
    seed: int | None = None
    details: dict[str, Any] = field(default_factory=dict)
    structured_output: str | None = None


class Model:
    """The base class of a model backend.

    Override ``generate``, and ``profile`` to say what the model can do.

    Inside a run, ``generate`` passes through the gate however it is called. A constructor must
    not connect to anything, because a rerun builds models and never calls them.
    """

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        if "generate" in vars(cls):
            cls.generate = _gated(vars(cls)["generate"])  # type: ignore[method-assign]

    @property
    def profile(self) -> ModelProfile:
        return ModelProfile(str(getattr(self, "model", type(self).__name__)))

    def generate(self, messages: Messages, **options: Any) -> ModelResponse:
        """Reply to ``messages``. ``options`` may hold ``tools`` and any other request field."""
        raise NotImplementedError(f"{type(self).__name__} must override generate().")

    def reply_settings(self) -> Any:
        """All besides a request that decides its reply, as JSON data, or None if that is unknown.

        Arms share replies only where this is equal. By default it is the spec that built the model,
        its profile, and the present value of each plain attribute that its constructor names.
        """
        if SPEC not in vars(self):
            return None
        named = inspect.signature(type(self)).parameters
        plain = {k: v for k, v in vars(self).items() if isinstance(v, str | int | float)}
        return to_data([vars(self)[SPEC], self.profile, {k: plain[k] for k in named if k in plain}])

    def __call__(self, messages: Messages, **options: Any) -> str:
        """The reply's text. In a run it is whole, unless this call sets its own output limit."""
        reply = self.generate(messages, **options)
        if not reply.is_cut_off or any(options.get(limit) for limit in _OUTPUT_LIMITS):
            return reply.text
        if current_scope() is not None:
            return reply.whole_text()
        warnings.warn(_CUT_OFF, RuntimeWarning, stacklevel=2)
        return reply.text


_runs_using: list[tuple[int, bool]] = []  # a model's id, and whether the run is a rerun


@contextmanager
def in_use(model: Model | None, is_rerun: bool) -> Iterator[None]:
    _runs_using.append(entry := (id(model), is_rerun))
    try:
        yield
    finally:
        _runs_using.remove(entry)


def is_in_use(model: Model | None) -> bool:
    return (id(model), False) in _runs_using or (id(model), True) in _runs_using


def _object_to_stray_call(model: Model) -> None:
    problem = (
        "The run's model was called from a thread that the run does not know, so the call is "
        "not in its journal. Start threads with qitos.core.effects.parallel."
    )
    if (id(model), True) in _runs_using:
        raise ModelError(problem)
    warnings.warn(problem, RuntimeWarning, stacklevel=3)


def _judged(reply: ModelResponse) -> ModelResponse:
    """Whether a reply is whole is decided here, and recorded with it, so a replay decides alike."""
    breakage = breakage_of(reply.finish_reason)
    if breakage is None:
        return reply
    if breakage == "length":
        return dataclasses.replace(reply, finish_reason="length", is_cut_off=True)
    kind = {"window": ContextOverflowError, "format": ModelFormatError}.get(breakage, ModelError)
    raise kind(f"The reply was broken off ({reply.finish_reason}).")


def _gated(generate: Callable[..., Any]) -> Callable[..., ModelResponse]:
    def respond(model: Model, messages: Messages, /, **options: Any) -> ModelResponse:
        reply = generate(model, messages, **options)
        if isinstance(reply, str | ModelResponse):
            return ModelResponse(reply) if isinstance(reply, str) else _judged(reply)
        raise ModelError(f"A model must return str or ModelResponse, not {type(reply).__name__}.")

    @functools.wraps(generate)
    def call(model: Model, /, messages: Messages, **options: Any) -> ModelResponse:
        scope = current_scope()
        if scope is None and is_in_use(model):
            _object_to_stray_call(model)
        if scope is None or (scope.leaf is not None and scope.leaf.kind == "model"):
            return respond(model, messages, **options)
        live = functools.partial(relayed, respond, model)
        return scope.run.call_model(model, live, messages, options)

    return call


class RecordedModel(Model):
    """Stands for a model in a rerun, where the gate answers for it."""

    def __init__(self, recorded: ModelProfile | None = None) -> None:
        self.recorded = recorded

    @property
    def profile(self) -> ModelProfile:
        return self.recorded or super().profile

    def generate(self, messages: Messages, **options: Any) -> ModelResponse:
        raise ConfigError("To go on from its record, the agent needs a model. Give it an llm.")


class CallableModel(Model):
    """A plain ``(messages, **kwargs) -> str | ModelResponse`` function, behind the gate."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self.function = function

    @property
    def profile(self) -> ModelProfile:
        return ModelProfile(getattr(self.function, "__name__", type(self.function).__name__))

    def generate(self, messages: Messages, **options: Any) -> ModelResponse:
        parameters = inspect.signature(self.function).parameters if options else {}
        if not any(p.kind is p.VAR_KEYWORD for p in parameters.values()):
            options = {name: value for name, value in options.items() if name in parameters}
        reply = self.function([clone(dict(message)) for message in messages], **options)
        if inspect.isawaitable(reply):
            from qitos.core._aio import run_coroutine

            reply = run_coroutine(reply)
        return reply  # type: ignore[no-any-return]  # the gate checks it

    def __getattr__(self, name: str) -> Any:
        """The callable's own attributes stay within reach of the agent."""
        if name == "function" or name.startswith("__"):
            raise AttributeError(name)
        return getattr(self.function, name)


def as_model(llm: Any) -> Model:
    """``llm`` as a ``Model``. For a spec, use ``qitos.plugins.create("model", spec)``."""
    if isinstance(llm, Model):
        return llm
    if callable(llm):
        return CallableModel(llm)
    raise ConfigError(f"An llm is a Model, a callable or a spec, not {type(llm).__name__}.")


def check_model_calls_allowed(model_name: str) -> None:
    """Raise if calls to real models are forbidden.

    A transport calls this before it contacts a server, so that tests can forbid it.
    """
    if os.environ.get(FORBID_VARIABLE, "") not in ("", "0"):
        raise ModelError(
            f'Refused to call the real model "{model_name}": {FORBID_VARIABLE} is set.'
        )
