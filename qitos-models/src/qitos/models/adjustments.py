"""Changes to a request that its server has asked for, and the request that they lead to."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from qitos.models.dialect import OUTPUT_LIMITS, Dialect, Json

ROUTES = ("api_mode", "api_version")
"""Settings that travel with the fields, so that they can be adjusted, and are not sent."""
_DECIDED_FIRST = (*ROUTES, "stream")


@dataclass(frozen=True)
class Adjustment:
    """One change to a request.

    ``action`` is ``drop``, ``rename``, ``set`` or ``raise``; or for a message field, ``strip`` or
    ``fill``. It applies only while the field holds ``refused``: another value may well be accepted.
    ``loss`` says what the user asked for and does not get. One that is not ``lasting`` is about a
    conversation and not about the server, so the model does not remember it.
    """

    parameter: str
    action: str
    reason: str
    refused: Any = None
    to: Any = None
    only_with_tools: bool = False
    loss: str | None = None
    lasting: bool = True

    @property
    def change(self) -> tuple[str, str, str]:
        """What is done, whatever the reason."""
        return self.parameter, self.action, repr(self.to)

    def describe(self) -> Json:
        outcome = {} if self.to is None else {"to": self.to}
        return {
            "parameter": self.parameter,
            "action": self.action,
            **outcome,
            "reason": self.reason,
        }

    def apply(self, request: Request) -> bool:
        """Change the request's fields, and say whether this adjustment bears on it."""
        fields = request.fields
        if self.action in ("strip", "fill"):
            return True
        if self.action == "rename":
            if is_present := self.parameter in fields:
                fields[self.to] = fields.pop(self.parameter)
            return is_present
        if (
            fields.get(self.parameter) != self.refused
            or (self.only_with_tools and not request.has_tools)
            or (self.action == "raise" and request.was_asked(self.parameter))
        ):
            return False
        if self.action == "drop":
            fields.pop(self.parameter, None)
        else:
            fields[self.parameter] = self.to
        return True


class Request:
    """A call's fields under our names, after ``adjustments``.

    ``asked`` names the fields that the user chose. The others are our defaults or the family's.
    """

    def __init__(
        self,
        fields: Json,
        asked: frozenset[str],
        has_tools: bool,
        dialects: Mapping[str, Dialect],
        adjustments: Sequence[Adjustment],
    ) -> None:
        self.fields, self.has_tools, self._asked = dict(fields), has_tools, asked
        first = [a for a in adjustments if a.parameter in _DECIDED_FIRST and a.apply(self)]
        self.dialect = dialects[self.fields["api_mode"]]
        self.fields = self.dialect.defaults(self.fields) | self.fields
        rest = [a for a in adjustments if a.parameter not in _DECIDED_FIRST]
        rest += [
            self.without(name, "This API has no such field.", lasting=False)
            for name in self.dialect.lacks
            if name in self.fields
        ]
        self.adjustments = first + [a for a in rest if a.apply(self)]

    @property
    def sent_fields(self) -> Json:
        return {
            name: value
            for name, value in self.fields.items()
            if name not in ROUTES and (name != "stream" or value)
        }

    def was_asked(self, name: str) -> bool:
        return not self._asked.isdisjoint(OUTPUT_LIMITS if name in OUTPUT_LIMITS else (name,))

    def message_fields(self, action: str) -> tuple[str, ...]:
        return tuple(a.parameter for a in self.adjustments if a.action == action)

    def without(self, name: str, reason: str, **how: bool) -> Adjustment:
        """The adjustment that drops a field."""
        loss = f"takes no {name} here, so it is left out" if self.was_asked(name) else None
        if name == "response_format":
            loss = "refuses this response_format, so its replies are not constrained to the schema"
        return Adjustment(name, "drop", reason, self.fields[name], loss=loss, **how)
