"""Magentic-One's progress ledger: the questions, and reading a model's answers to them."""

from __future__ import annotations

import json
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from qitos.sdk import as_short_text

QUESTIONS = """\
You direct a team. Judge its progress. Reply with one JSON object and nothing else:
{"reason": "<what the latest reports show>",
"is_request_satisfied": <true only if the task is fully done>,
"is_in_loop": <true if the team repeats itself>,
"is_progress_being_made": <true at the start, or if the latest report helped>,
"next_speaker": "<a member's name>",
"instruction_or_question": "<what that member should do now>"}"""

_MAX_CHARS = 20_000
_MAX_OBJECTS = 20
_TRUTH = {"true": True, "yes": True, "false": False, "no": False}


@dataclass
class ProgressLedger:
    reason: str = ""
    is_request_satisfied: bool = False
    is_in_loop: bool = False
    is_progress_being_made: bool = True
    next_speaker: str = ""
    instruction_or_question: str = ""


def read_ledger(reply: str, members: Sequence[str]) -> ProgressLedger:
    """Raises ``ValueError``, with a sentence for the model. A field may be ``{"answer": ...}``."""
    fields = {k: v.get("answer") if isinstance(v, dict) else v for k, v in _object(reply).items()}
    ledger = ProgressLedger(_text(fields.get("reason")))
    for name in ("is_request_satisfied", "is_in_loop", "is_progress_being_made"):
        if (value := _TRUTH.get(str(fields.get(name, getattr(ledger, name))).lower())) is None:
            raise ValueError(f"{name} must be true or false.")
        setattr(ledger, name, value)
    if ledger.is_request_satisfied:
        return ledger
    by_name = {name.lower(): name for name in members}
    speaker = by_name.get(_text(fields.get("next_speaker")).lower())
    if speaker is None and len(members) > 1:
        raise ValueError(f"next_speaker must be one of {', '.join(members)}.")
    ledger.next_speaker = speaker or members[0]
    ledger.instruction_or_question = _text(fields.get("instruction_or_question"))
    if not ledger.instruction_or_question:
        raise ValueError("instruction_or_question is missing.")
    return ledger


def _object(reply: str) -> dict[str, Any]:
    reply = reply[-_MAX_CHARS:]
    for brace in list(re.finditer(r"\{", reply))[:_MAX_OBJECTS]:
        try:
            found = json.JSONDecoder(strict=False).raw_decode(reply, brace.start())[0]
        except (ValueError, RecursionError):  # a brace in prose; the ledger may follow
            continue
        if "is_request_satisfied" in found:
            return dict(found)
    raise ValueError("It held no JSON object with is_request_satisfied.")


def _text(value: Any) -> str:
    return "" if value is None else as_short_text(value, _MAX_CHARS).strip()
