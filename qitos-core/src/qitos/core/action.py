"""A tool call that the agent has chosen."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any


@dataclass
class Action:
    """One call of a tool, or of an env's action: its name and its arguments.

    ``timeout_s`` and ``max_retries``, when set, override the tool's own.
    """

    name: str
    args: dict[str, Any] = field(default_factory=dict)
    action_id: str | None = None
    timeout_s: float | None = None
    max_retries: int = 0
    metadata: dict[str, Any] = field(default_factory=dict)

    @classmethod
    def from_dict(cls, payload: Mapping[str, Any]) -> Action:
        name, args = payload.get("name"), payload.get("args") or {}
        if not isinstance(name, str) or not name or not isinstance(args, Mapping):
            raise ValueError(f'An action needs a "name" and a mapping of "args", got {payload!r}.')
        if "args" not in payload:
            for key in {"arguments", "parameters", "input"} & payload.keys():
                raise ValueError(f'An action has its arguments under "args", not "{key}".')
        return cls(
            name,
            dict(args),
            payload.get("action_id"),
            payload.get("timeout_s"),
            payload.get("max_retries") or 0,
            dict(payload.get("metadata") or {}),
        )

    @classmethod
    def of(cls, action: Action | Mapping[str, Any]) -> Action:
        """Agents and parsers may give an action as a dict; the engine works on ``Action``."""
        return action if isinstance(action, Action) else cls.from_dict(action)

    def to_dict(self) -> dict[str, Any]:
        """The name, the arguments, and whichever other fields are set."""
        return {"name": self.name, "args": self.args} | {k: v for k, v in vars(self).items() if v}

    def __getitem__(self, key: str) -> Any:
        """Code written for actions as dicts reads an ``Action`` just as well."""
        return vars(self)[key]

    def get(self, key: str, default: Any = None) -> Any:
        return vars(self).get(key, default)
