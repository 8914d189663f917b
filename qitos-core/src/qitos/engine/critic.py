"""Critics judge each step, and may ask for another try or end the run."""

from __future__ import annotations

import dataclasses
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, overload

from qitos.core._snapshot import Snapshotting
from qitos.core.decision import Decision
from qitos.core.errors import ConfigError


@dataclass
class CriticResult:
    """A critic's judgement of one step. ``action`` is ``continue``, ``retry`` or ``stop``.

    A retry withdraws the step's answer and tells the model the ``reason``. For the next step
    alone, ``modified_prompt`` replaces the agent's system prompt and ``instruction_patch`` is
    added to it. ``state_patch`` sets fields of the state; other keys go to ``state.metadata``.
    """

    action: str = "continue"
    reason: str = ""
    score: float | None = None
    instruction_patch: str | None = None
    state_patch: dict[str, Any] | None = None
    modified_prompt: str | None = None
    details: dict[str, Any] = field(default_factory=dict)

    def __post_init__(self) -> None:
        if self.action not in ("continue", "retry", "stop"):
            raise ConfigError(f"A critic's action is continue, retry or stop, not {self.action!r}.")

    def __getitem__(self, key: str) -> Any:
        """A verdict may be a dict, so code that reads one as such reads this too."""
        return vars(self)[key]

    def get(self, key: str, default: Any = None) -> Any:
        return vars(self).get(key, default)

    @classmethod
    def of(cls, verdict: CriticResult | Mapping[str, Any] | None) -> CriticResult:
        if isinstance(verdict, CriticResult):
            return verdict
        given = dict(verdict or {})
        known = {f.name: given.pop(f.name) for f in dataclasses.fields(cls) if f.name in given}
        return cls(**{**known, "details": {**given, **known.get("details", {})}})


class Critic(Snapshotting, ABC):
    """The base class of a critic, which judges each step and may retry or stop it."""

    @abstractmethod
    def evaluate(
        self, state: Any, decision: Decision[Any], results: list[Any]
    ) -> CriticResult | Mapping[str, Any]:
        """Judge a step after ``reduce``. ``results`` is the observation's ``action_results``."""


Judge = Callable[[Any, Any, list[Any]], str | tuple[Any, ...] | CriticResult | Mapping[str, Any]]


@overload
def critic(function: Judge, /) -> Critic: ...
@overload
def critic(*, name: str | None = None) -> Callable[[Judge], Critic]: ...
def critic(function: Judge | None = None, /, *, name: str | None = None) -> Any:
    """Make a critic of a function ``(state, decision, results)``.

    The function returns an action, a tuple of the action, a reason and perhaps an instruction
    patch, or a ``CriticResult``. In a trace the critic has the function's name, or ``name``.
    """

    def make(judge: Judge) -> Critic:
        title = name or getattr(judge, "__name__", type(judge).__name__)

        def evaluate(self: Critic, state: Any, decision: Any, results: list[Any]) -> CriticResult:
            match verdict := judge(state, decision, results):
                case str(action):
                    return CriticResult(action)
                case (str(action), str(reason)):
                    return CriticResult(action, reason)
                case (str(action), str(reason), str() | None as patch):
                    return CriticResult(action, reason, instruction_patch=patch)
                case CriticResult() | Mapping():
                    return CriticResult.of(verdict)
            raise ConfigError(
                f"The critic {title} returned {verdict!r:.200}. It must return an action, "
                "(action, reason), (action, reason, instruction_patch) or a CriticResult."
            )

        # A class of its own, since a run names and tells apart its critics by their classes.
        members = {"evaluate": evaluate, "__doc__": judge.__doc__, "__module__": judge.__module__}
        made: Critic = type(title, (Critic,), members)()
        return made

    return make if function is None else make(function)
