"""What a replay allows for in steps that another version of QitOS recorded.

A new version may word a prompt, read an argument or store a value in another way. A rerun reports
that like any difference, and names both versions. A resume takes the recorded result all the same,
but only for what is plainly the same call.
"""

from __future__ import annotations

import html
import itertools
import logging
import re
from collections.abc import Iterator, Mapping
from typing import Any

from qitos import __version__
from qitos.core.message import content_text
from qitos.core.secrets import REDACTED
from qitos.tracing._trace import Trace

log = logging.getLogger("qitos")

VERSION_KEY = "qitos_version"

_FIRST_VERSION = "0.1.0"  # the only one that did not write its number
_NAMELESS_TOOL = "FunctionTool"  # its name for every partial and callable object


class Upgrade:
    """The steps of one record that other versions took part in.

    A child is followed whenever its ``parent`` is, even if it had finished and is only rerun.
    """

    def __init__(self, trace: Trace, resuming: bool, parent: Upgrade | None = None) -> None:
        self.notice: str | None = None
        """What the user is told, once the record has been followed past a difference."""
        self._run_id = trace.start["run_id"]
        self._root: Upgrade = parent._root if parent else self
        self._is_resume: bool = resuming or bool(parent and parent._is_resume)
        self._has_warned = False
        self._versions = dict(_steps_of_other_versions(trace))

    def explain(self, step: int) -> str | None:
        """What a difference at ``step`` may be due to, other than the user's code."""
        if step not in self._versions:
            return None
        return (
            f"QitOS itself has changed since this was recorded, from {self._versions[step]} to "
            f"{__version__}, which may be the cause."
        )

    def follows(self, step: int) -> bool:
        return self._is_resume and step in self._versions

    def pass_over(self, step: int, kind: str) -> None:
        self.notice = self.notice or (
            f"Step {step} of {self._run_id} differs from the record ({kind}). {self.explain(step)} "
            "The resume follows the record, and repeats no finished call."
        )
        if not self._root._has_warned:
            self._root._has_warned = True
            log.warning("%s", self.notice)


def _steps_of_other_versions(trace: Trace) -> Iterator[tuple[int, str]]:
    if all(event.get(VERSION_KEY) == __version__ for event in (trace.start, *trace.resumes)):
        return
    step, version = trace.first_step, _FIRST_VERSION
    for event in trace.events:
        if event["type"] in ("run_start", "run_resume"):
            version = event.get(VERSION_KEY, _FIRST_VERSION)
        elif version != __version__ and (event["type"] != "run_end" or event is trace.end):
            yield step, version
        if event["type"] == "step_end":
            step = event["step"] + 1


def is_of_another_version(trace: Trace) -> bool:
    return trace.start.get(VERSION_KEY) != __version__


def former_name_of_script(trace: Trace, model: Any) -> str | None:
    """A scripted model is named after its redacted replies, so an upgrade can rename it."""
    name = (trace.start["settings"]["model"] or {}).get("name")
    if not is_of_another_version(trace) or name == model.profile.name:
        return None
    results = (e.result or {} for e in trace.effects.values() if e.intent["name"] == name)
    given = [result["value"] for result in results if "value" in result]
    is_same = all(
        is_same_value([old.get("text", ""), old.get("tool_calls")], [new.text, new.tool_calls])
        for old, new in zip(given, model.replies, strict=False)
    )
    return str(name) if is_same and len(given) <= len(model.replies) else None


def is_same_question(recorded: Mapping[str, Any], now: Mapping[str, Any]) -> bool:
    """Whether two model requests have one purpose.

    A longer prompt can bring a summary forward, and it must not be given a decision's reply.
    """
    old, new = recorded["messages"], now["messages"]
    if (recorded.get("tools") and now.get("tools")) or is_same_value(old[-1:], new[-1:]):
        return True
    before, after = _opening_phrases(old), _opening_phrases(new)
    return 2 * len(before & after) > min(len(before), len(after))


def _opening_phrases(messages: list[Mapping[str, Any]]) -> set[tuple[str, str]]:
    text = content_text(messages[0].get("content")) if messages else ""
    return set(itertools.pairwise(re.findall(r"\w+", text)))


def is_same_name(recorded: str, now: str) -> bool:
    return recorded in (now, _NAMELESS_TOOL)


def is_same_value(old: Any, new: Any) -> bool:
    """Whether they are equal but for what was redacted, or what one left as text and one read."""
    if old == new:
        return True
    if isinstance(old, dict) and isinstance(new, dict):
        return old.keys() == new.keys() and all(is_same_value(old[key], new[key]) for key in old)
    if isinstance(old, list) and isinstance(new, list):
        return len(old) == len(new) and all(map(is_same_value, old, new))
    return _stands_for(old, new) or _stands_for(new, old)


def _stands_for(text: Any, value: Any) -> bool:
    if not isinstance(text, str):
        return False
    if isinstance(value, str):
        return REDACTED in text and _fills_gaps(text.split(REDACTED), value)
    if isinstance(value, dict | list):
        return _words(value) == _words(re.sub(r"</?[\w:.-]+\s*/?>", " ", text))
    if value is None or isinstance(value, bool):
        return text.strip().lower() in (str(value).lower(), *["null"] * (value is None))
    try:
        return bool(float(text) == value)
    except ValueError:
        return False


def _fills_gaps(pieces: list[str], text: str) -> bool:
    first, *middle, last = pieces
    if not text.startswith(first):
        return False
    rest = text[len(first) :]
    for piece in middle:
        if piece not in rest:
            return False
        rest = rest[rest.index(piece) + len(piece) :]
    return rest.endswith(last)


def _words(value: Any) -> list[str]:
    """What is left of a value, or of its markup, without the structure."""
    if isinstance(value, dict | list):
        items = value.values() if isinstance(value, dict) else value
        return [word for item in items for word in _words(item)]
    return re.findall(r"[\w.-]+", html.unescape(str(value)).lower())
