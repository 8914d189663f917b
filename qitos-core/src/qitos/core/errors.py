"""Every error that QitOS raises on purpose."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING

from qitos._lazy import old_names

if not TYPE_CHECKING:
    __getattr__ = old_names(__name__)


class QitosRuntimeError(Exception):
    """Base of our errors. The message says what was wrong and what to do."""


class ConfigError(QitosRuntimeError, ValueError):
    """The error for a wrong config file, spec or argument. The command line exits with 2."""


class StateError(QitosRuntimeError, ValueError):
    """An agent's state breaks its own rules."""


class TraceError(QitosRuntimeError):
    """A stored run or checkpoint is missing, damaged, in use, or of a newer format."""


class ToolError(QitosRuntimeError):
    """A tool could not do its job. The model reads the message exactly as written."""


class EnvError(QitosRuntimeError):
    """An environment cannot start or has died."""


class UnknownOutcomeError(QitosRuntimeError):
    """An effect was cut off by a crash and may have happened, so it was not repeated."""


class ModelError(QitosRuntimeError):
    """A model call failed. Transports retry by themselves, so the engine does not."""


class ContextOverflowError(ModelError):
    """The request does not fit the model's window. The engine shrinks it and tries again."""

    def __init__(
        self, message: str, context_window: int | None = None, prompt_tokens: int | None = None
    ) -> None:
        super().__init__(message)
        self.context_window = context_window
        self.prompt_tokens = prompt_tokens


class ToolsRefusedError(ModelError):
    """The server does not take ``tools``. The engine falls back to a text protocol."""


class ModelFormatError(ModelError):
    """The server could not parse its own model's call. The model is told and tries again."""


class CutOffError(ModelFormatError):
    """The text of a reply was asked for, and the reply was cut off at the output limit."""


class RunHalt(BaseException):
    """Unwinds a run from wherever it is.

    Not an ``Exception``, so that an ``except Exception`` in a tool or an agent lets it pass.
    """


class Cancelled(RunHalt):
    """The run was cancelled, or this tool call has timed out."""


def describe_error(error: BaseException) -> str:
    """One line for a model or a person: our own messages as they are, others with their type."""
    if isinstance(error, QitosRuntimeError):
        return str(error)
    return f"{type(error).__name__}: {error}" if str(error) else type(error).__name__


def did_you_mean(name: str, choices: Iterable[str]) -> str:
    """A sentence, with a leading space, naming the choice nearest to ``name``; or nothing."""
    import difflib

    options, name = list(choices), name[:200]
    containing = [option for option in options if len(name) > 2 and name.lower() in option.lower()]
    near = difflib.get_close_matches(name, options, n=1) or sorted(containing, key=len)
    return f' Did you mean "{near[0]}"?' if near else ""
