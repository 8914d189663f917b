"""Reads the traces of QitOS 0.6 (schema "v1"), which repeat every request in full."""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from datetime import datetime
from functools import cached_property

from qitos.qita.reading import Json, damage_named, number, parse_object
from qitos.qita.source import Point, Pool
from qitos.qita.step import ModelCall, Step
from qitos.sdk import RunFolder, as_text, dumps

_OPENING_EVENTS = 5


def legacy_task(run_dir: str) -> str | None:
    """The manifest does not have it."""
    with open(f"{run_dir}/{RunFolder.EVENTS}", "rb") as stream:
        for line in itertools.islice(stream, _OPENING_EVENTS):
            if b'"INIT"' in line and line.endswith(b"\n"):
                with damage_named(RunFolder.EVENTS):
                    return as_text(parse_object(line)["payload"].get("task"))
    return None


class LegacySource:
    def __init__(self, run_dir: str, model: str) -> None:
        self._path, self._model = f"{run_dir}/{RunFolder.EVENTS}", model
        self._pool = Pool(options={0: {}})
        self._message_ids: dict[str, int] = {}
        self._changes: dict[int, list[Json]] = {}

    def step_count(self) -> int:
        return max(self._steps, default=-1) + 1

    def steps(self, first: int = 0, end: int | None = None) -> Iterator[Step]:
        return (s for n, s in self._steps.items() if n >= first and (end is None or n < end))

    def points(self) -> list[Point]:
        return [Point(s.step, s.context_tokens, s.seconds, _mark(s)) for s in self.steps()]

    def pool(self, end: int | None = None) -> Pool:
        return self._pool if self._steps else Pool()

    def changes(self, end: int | None = None) -> dict[int, list[Json]]:
        return self._changes if self._steps else {}

    def start(self) -> Json:
        return {}

    def adjustments(self, end: int | None = None) -> list[tuple[int, Json]]:
        return []

    def traceback(self) -> str | None:
        return None

    def workspaces(self) -> list[str]:
        return []

    @cached_property
    def _steps(self) -> dict[int, Step]:
        steps: dict[int, Step] = {}
        began: dict[int, datetime] = {}
        step = None
        with open(self._path, "rb") as stream:
            for index, line in enumerate(stream):
                try:
                    event = parse_object(line)
                except ValueError:
                    if line.endswith(b"\n") and line.strip():
                        step = step or steps.setdefault(0, Step(0))
                        where = f"{RunFolder.EVENTS}:{index + 1}"
                        step.note("Damage", f"{where}: damaged: the line is not JSON.", "bad")
                    continue
                if event["phase"].isupper() and event["phase"] not in ("INIT", "END"):
                    n, now = int(event["step_id"]), datetime.fromisoformat(event["ts"])
                    step = steps.setdefault(n, Step(n))
                    step.seconds = (now - began.setdefault(n, now)).total_seconds()
                    self._add(step, event)
        return steps

    def _add(self, step: Step, event: Json) -> None:
        payload = event.get("payload") or {}
        stage, context = payload.get("stage"), payload.get("context") or {}
        if stage == "model_input":
            spans = [[n, n + 1] for n in map(self._message_id, payload["messages"])]
            step.model_calls.append(ModelCall("decide", self._model, spans, 0))
            step.context_tokens = context.get("input_tokens_total")
        elif stage == "model_output" and step.model_calls:
            call, written = step.model_calls[-1], context.get("output_tokens") or 0
            read = step.context_tokens or 0
            call.reply = {"text": payload.get("raw_output")}
            call.usage = {"prompt_tokens": read, "completion_tokens": written}
            call.usage["total_tokens"] = read + written
        elif stage == "context_history" and context.get("saved_tokens"):
            step.note(
                "Compaction", f"{context['before_tokens']} → {context['after_tokens']} tokens"
            )
        elif stage == "parser_result":
            _add_parsing(step, payload)
        elif stage == "decision_ready":
            diagnosis = step.parser_error, step.repairs
            step.decide(payload)
            step.parser_error, step.repairs = diagnosis
        elif stage == "action_results":
            _add_results(step, payload["action_results"])
        elif stage == "state_reduced":
            step.finished, step.changes_state = True, bool(payload["state_diff"])
            self._changes[step.step] = [
                {"path": path, "verb": "set", **change}
                for path, change in payload["state_diff"].items()
            ]
        elif stage == "outputs":
            step.critics = list(payload["critic_outputs"])
        if event.get("error"):
            step.note(event["phase"].replace("_", " ").capitalize(), as_text(event["error"]), "bad")

    def _message_id(self, message: Json) -> int:
        index = self._message_ids.setdefault(dumps(message), len(self._message_ids))
        self._pool.messages[index] = message
        return index


def _add_parsing(step: Step, payload: Json) -> None:
    if payload.get("severity") == "error":
        step.parser_error = "The parser could not read the reply."
    elif payload.get("salvage_applied"):
        step.repairs.append("salvaged")
    if payload.get("fallback_used"):
        step.repairs.append(f"read by the fallback {payload.get('selected_parser')}")


def _add_results(step: Step, results: list[Json]) -> None:
    for call, result in zip(step.calls, results, strict=False):
        call.started, call.finished, call.result = True, True, result.get("output")
        call.error = as_text(result["error"]) if result.get("error") else None
        milliseconds = number((result.get("metadata") or {}).get("latency_ms"))
        call.seconds = milliseconds and milliseconds / 1000


def _mark(step: Step) -> str | None:
    if step.parser_error or any(call.error for call in step.calls):
        return "error"
    return "retry" if any(c.get("action") != "continue" for c in step.critics) else None
