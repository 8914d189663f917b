"""The request body. Each list of tools is encoded once, then only joined to the rest."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from qitos.models.aliases import Aliases
from qitos.models.dialect import Dialect, Json
from qitos.sdk import ConfigError, dumps, to_data

TOOL_FIELDS = ("tool_choice", "parallel_tool_calls")
_TOOLBOXES_KEPT = 8


@dataclass(frozen=True)
class Toolbox:
    """A list of tools, ready to send on one API."""

    tools: list[Json]
    api: type[Dialect]
    aliases: Aliases
    encoded: bytes

    @classmethod
    def of(cls, tools: Sequence[Json], dialect: Dialect, reserved: Sequence[str]) -> Toolbox:
        copy: list[Json] = to_data(tools)
        names = (tool["function"]["name"] for tool in copy if "function" in tool)
        aliases = Aliases(names, reserved, dialect.names_start_with_letter)
        sent = dialect.tools([_with_alias(tool, aliases) for tool in copy])
        encoded = b'"tools":' + dumps(sent).encode() + b"," if sent else b""
        return cls(copy, type(dialect), aliases, encoded)

    def aliased(self, fields: Json) -> Json:
        if "tool_choice" not in fields:
            return fields
        return {**fields, "tool_choice": _with_alias(fields["tool_choice"], self.aliases)}


class Toolboxes:
    """The lists that one model was last sent."""

    def __init__(self) -> None:
        self._kept: tuple[Toolbox, ...] = ()

    def get(self, tools: list[Json], dialect: Dialect, reserved: Sequence[str]) -> Toolbox:
        """Found by equality, since a caller may change a list and pass it again."""
        for toolbox in self._kept:
            if toolbox.api is type(dialect) and toolbox.tools == tools:
                return toolbox
        toolbox = Toolbox.of(tools, dialect, reserved)
        self._kept = (toolbox, *self._kept[: _TOOLBOXES_KEPT - 1])
        return toolbox


def _with_alias(holder: Any, aliases: Aliases) -> Any:
    """A tool or a ``tool_choice``, under the name used on the wire."""
    if not (isinstance(holder, Mapping) and "function" in holder):
        return holder
    function = holder["function"]
    return {**holder, "function": {**function, "name": aliases.outgoing(function["name"])}}


def body_in_pieces(fields: Json, toolbox: Toolbox, conversation: list[bytes]) -> list[bytes]:
    try:
        opening = dumps(fields)[:-1].encode()
    except (TypeError, ValueError) as error:
        raise ConfigError(f"A request field is not JSON data: {error}.") from error
    return [opening, b",", toolbox.encoded, *conversation, b"}"]
