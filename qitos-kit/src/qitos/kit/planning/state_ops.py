"""Small helpers for ``reduce``."""

from __future__ import annotations

import hashlib
import json
from collections.abc import Mapping
from typing import Any

from qitos.sdk import Action, Decision, StateSchema, StopReason, to_data


def append_log(
    state: Any, message: Any, *, field: str = "log", max_items: int | None = None
) -> None:
    """Add to the list ``state.log``, creating it if absent."""
    if getattr(state, field, None) is None:
        setattr(state, field, [])
    log = getattr(state, field)
    log.append(message)
    if max_items is not None:
        del log[: max(len(log) - max_items, 0)]


def format_action(action: Any) -> str:
    """An ``Action``, or one given as a dict, as in ``search(query='foo')``."""
    if not isinstance(action, Action | Mapping):
        return str(action)
    args = ", ".join(f"{key}={value!r}" for key, value in to_data(action.get("args") or {}).items())
    return f"{action.get('name') or 'action'}({args})"


def set_final(state: StateSchema, result: Any, reason: StopReason | str = StopReason.FINAL) -> None:
    """End the run after this step, with ``result`` as its answer."""
    state.set_stop(reason)
    state.final_result = result


def set_if_empty(state: Any, field: str, value: Any) -> None:
    """Set a field unless it has a value that is true."""
    if not getattr(state, field, None):
        setattr(state, field, value)


def fingerprint(decision: Decision[Any], *context: Any) -> str:
    """The same for decisions that do the same, whatever their ids, scores and wording."""
    calls = [(action.name, action.args) for action in map(Action.of, decision.actions)]
    # A wait or a handoff has no content but its rationale and meta.
    is_bare = not calls and decision.final_answer is None
    about = [decision.rationale, decision.meta] if is_bare else decision.final_answer
    text = json.dumps(to_data([decision.mode, calls, about, *context]), sort_keys=True)
    return hashlib.blake2b(text.encode(), digest_size=8).hexdigest()
