"""A history decides what goes back to the model. The engine then makes it fit the window."""

import dataclasses
from collections.abc import Mapping
from typing import Any

from qitos import History
from qitos.sdk import HistoryMessage

HIDDEN = "(An earlier result, no longer shown.)"


class MaskingHistory(History):
    """Keeps all that the agent said and did, and hides old results, which take most of the room.

    Args:
        keep: How many of the latest steps keep their results.
    """

    def __init__(self, keep: int = 3) -> None:
        if keep < 1:
            raise ValueError(f"keep must be 1 or more, not {keep}.")
        self.keep = keep

    def retrieve(
        self, query: Mapping[str, Any] | None = None, state: Any = None, observation: Any = None
    ) -> list[HistoryMessage]:
        replies = [i for i, message in enumerate(self.messages) if message.role == "assistant"]
        recent = replies[-self.keep] if len(replies) > self.keep else 0
        return [*map(_masked, self.messages[:recent]), *self.messages[recent:]]


def _masked(message: HistoryMessage) -> HistoryMessage:
    """Results come in tool messages or, with a text protocol, in user turns. Tasks are pinned."""
    is_result = message.role in ("tool", "user") and not message.metadata.get("pinned")
    return dataclasses.replace(message, content=HIDDEN) if is_result else message
