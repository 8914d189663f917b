"""Turns a journal's events into steps."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from typing import Any

from qitos.qita.journal import DAMAGE
from qitos.qita.reading import MISSHAPEN, Json
from qitos.qita.step import ModelCall, Step, images_in
from qitos.sdk import Change, Event, RunFolder, as_text, changes_under, is_error, shorten

ACTION = re.compile(r"\d+/act\.(\d+)/tool\.0")
USER_PHASES = ("opening", "user")
"""Where the model calls of a simulated user are."""

_BRIEF_CHARS = 300
_QUIET = ("run_start", "run_end", "options", "compaction_start")
_WARNINGS = ("warning", "recover", "model_retry", "protocol_fallback", "compaction_warning")


def build_steps(events: Iterable[Event], first: int = 0) -> Iterator[Step]:
    """What happens between two steps is told with the later one, if there is one."""
    builder, last = _StepBuilder(Step(first)), None
    for event in events:
        if event["step"] is not None and event["step"] > builder.step.step:
            yield from filter(None, [last])
            last, builder = builder.step, builder.next(event["step"])
        builder.add(event)
        if builder.step.finished:
            yield from filter(None, [last])
            last, builder = builder.step, builder.next(builder.step.step + 1)
    if last and not builder.has_begun:
        last.notes += builder.step.notes
        for note in builder.step.notes:
            note.early = False
    yield from filter(None, [last])
    if builder.has_begun or (builder.step.notes and not last):
        yield builder.step


def is_routine(state_change: Change) -> bool:
    return bool(state_change[1] == ["current_step"])


class _StepBuilder:
    def __init__(self, step: Step, elapsed: float = 0.0, seen: Iterable[str] = ()) -> None:
        self.step = step
        self.has_begun = False
        self._elapsed = elapsed
        self._seen = set(seen)
        self._intents: dict[str, Event] = {}
        self._model_calls: dict[str, ModelCall] = {}
        self._children: dict[str, Json] = {}

    def next(self, step: int) -> _StepBuilder:
        return _StepBuilder(Step(step), self._elapsed, self.step.images)

    def add(self, event: Event) -> None:
        try:
            self._add(event["type"], event)
        except MISSHAPEN as error:
            where = f"{RunFolder.EVENTS}:{event['seq'] + 1}"
            self.step.note("Damage", f"{where}: damaged: {type(error).__name__}: {error}", "bad")

    def _add(self, kind: str, event: Event) -> None:
        step = self.step
        if kind == "intent":
            self._begin_effect(event)
        elif kind == "result":
            self._end_effect(event)
        elif kind == "decision":
            self.has_begun = True
            step.decide(event["data"])
        elif kind == "critic":
            step.critics.append(dict(event["data"]))
        elif kind == "user_turn":
            said = event["data"]
            step.turns.append({**said, "user": as_text(said["user"])})
        elif kind == "message":
            self._add_images(None if step.mode else event["message"])
        elif kind == "snapshot":
            self._elapsed = event["meter"]["elapsed"]
        elif kind == "step_end":
            step.finished, elapsed = True, event["meter"]["elapsed"]
            step.seconds, self._elapsed = round(max(elapsed - self._elapsed, 0), 4), elapsed
            step.changes_state = any(
                not is_routine(c) for c in changes_under("state", event["changes"])
            )
        elif kind == "run_resume":
            step.note("Resumed", as_text(event.get("notice") or ""))
        elif kind == DAMAGE:
            step.note("Damage", event["data"], "bad")
        elif kind not in _QUIET:
            step.note(*_describe(kind, event["data"]))

    def _begin_effect(self, intent: Event) -> None:
        path, request = intent["path"], intent.get("request")
        self._intents[path] = intent
        self.has_begun |= intent["step"] is not None and "/check_stop/" not in path
        if intent["kind"] == "model":
            spans = [[int(first), int(end)] for first, end in intent["request"]["messages"]]
            phase, options = path.split("/")[1], intent["request"]["options"]
            self._model_calls[path] = ModelCall(phase, intent["name"], spans, options)
            calls = self._model_calls.values()
            self.step.model_calls = [call for call in calls if call.phase not in USER_PHASES]
            self.step.user_calls = [call for call in calls if call.phase in USER_PHASES]
        elif action := ACTION.fullmatch(path):
            self.step.calls[int(action[1])].started = True
        elif intent["kind"] == "agent":
            folder = RunFolder.child_folder(path)
            self._children[path] = {"agent": intent["name"], "folder": folder, **(request or {})}
            self.step.children = list(self._children.values())

    def _end_effect(self, result: Event) -> None:
        path, value, step = result["path"], result.get("value"), self.step
        error = as_text(result["error"].get("message")) if "error" in result else None
        intent = self._intents.get(path, {})
        self._add_images(value)
        if result.get("edited"):
            what = "reply" if intent.get("kind") == "model" else "result"
            step.note("Edited", f"This {what} was given by hand when the run was forked.", "warn")
        if model_call := self._model_calls.get(path):
            model_call.reply, model_call.error = value, error
            model_call.usage, model_call.seconds = result.get("usage", {}), result.get("seconds")
            if model_call.phase == "decide" and not error:
                step.context_tokens = model_call.usage.get("prompt_tokens")
        elif path in self._children:
            self._children[path] |= value or {}
        elif action := ACTION.fullmatch(path):
            call = step.calls[int(action[1])]
            call.finished, call.result, call.seconds = True, value, result.get("seconds")
            call.error = error or (as_text(result["value"]["error"]) if is_error(value) else None)
            return
        elif intent.get("kind") == "tool":  # made by the agent's own code, such as a tree search
            text = f"{intent['name']} {shorten(as_text(intent['request']), _BRIEF_CHARS)}"
            step.note("Tool", text, "bad" if is_error(value) else "calm", value)
        elif intent.get("kind") in ("env", "approval") and value not in (None, {}):
            label = "Environment" if intent["kind"] == "env" else "Approval"
            step.note(label, as_text(intent["name"]), "calm", value)
        if error:
            step.note(f"{intent.get('kind', 'effect').capitalize()} error", error, "bad")

    def _add_images(self, value: Any) -> None:
        """A screenshot that ends one step is not shown again at the start of the next."""
        step = self.step
        shown, seen = (step.images, ()) if step.mode else (step.images_before, self._seen)
        shown += [i for i in dict.fromkeys(images_in(value)) if i not in shown and i not in seen]


def _describe(kind: str, data: Json) -> tuple[str, str, str, Any]:
    """The label, text, tone and detail of a note."""
    label = kind.replace("_", " ").capitalize()
    if kind == "compaction_warning" and data.get("reason") == "threshold":
        return "Context", f"{data['tokens']:,} of {data['budget']:,} tokens", "warn", None
    if kind == "shared_reply":
        return label, f"paid for by the arm {data['arm']}", "calm", None
    if kind == "handoff":
        text = f"from {data['from_agent']} to {data['to_agent']}"
        return label, f"{text}, with {data['context_strategy']} context", "info", None
    if kind == "compaction" and "tokens_before" in data:
        text = f"{data['tokens_before']:,} → {data['tokens_after']:,} tokens"
        text += f", {data['dropped']} messages dropped" if data.get("dropped") else ""
        text += f" ({data['stage']})" if data.get("stage") else ""
        gone = "\n".join(f"{m['role']}: {m['text']}" for m in data.get("messages") or ())
        detail = {"summary": data.get("summary"), "error": data.get("error"), "what went": gone}
        return label, text, "info", {key: value for key, value in detail.items() if value} or None
    brief = {key: value for key, value in data.items() if len(as_text(value)) <= _BRIEF_CHARS}
    text = ", ".join(
        as_text(value) if key == "message" else f"{key}: {as_text(value)}"
        for key, value in brief.items()
        if value not in (None, [], {})
    )
    long = {key: value for key, value in data.items() if len(as_text(value)) > _BRIEF_CHARS}
    return label, text, "warn" if kind in _WARNINGS else "info", long or None
