"""Trace processors get a live run as a tree of spans, made from its events."""

from __future__ import annotations

import atexit
import logging
import threading
import weakref
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

from qitos.core.errors import describe_error
from qitos.core.secrets import redact
from qitos.plugins import create
from qitos.tracing._files import Event
from qitos.tracing._trace import action_path

log = logging.getLogger("qitos")


@dataclass
class TraceInfo:
    """The run that a processor is told of. ``trace_id`` is random, as a ``run_id`` may recur.

    ``manifest["summary"]`` is there by ``on_trace_end``.
    """

    trace_id: str
    name: str
    manifest: dict[str, Any]
    run_dir: str | None = None

    @property
    def run_id(self) -> str:
        return str(self.manifest["run_id"])


@dataclass
class Span:
    """A ``step``, or an effect in one: ``model``, ``tool``, ``env``, ``agent`` and so on.

    An effect's ``data`` has ``request``, then ``value`` and ``usage``, and a tool's has the
    model's ``call_id`` if there is one. A step's has ``decision``, ``critics`` and, at its end, the
    run's totals as ``meter``. Times are seconds since 1970.
    """

    trace_id: str
    span_id: str
    parent_id: str | None
    kind: str
    name: str
    step_id: int | None
    started_at: float
    ended_at: float | None = None
    data: dict[str, Any] = field(default_factory=dict)
    error: str | None = None


class TraceProcessor:
    """The base class of what is sent the spans of runs, such as a tracker.

    Override what you need. Concurrent runs call in from their own threads, so return quickly.

    A failure is reported and does not end the run. A replay calls nothing.
    """

    def on_trace_start(self, trace: TraceInfo) -> None: ...
    def on_trace_end(self, trace: TraceInfo) -> None: ...
    def on_span_start(self, span: Span) -> None: ...
    def on_span_end(self, span: Span) -> None: ...
    def force_flush(self) -> None: ...
    def shutdown(self) -> None:
        """Called once, when the process exits."""


_lock = threading.Lock()
_global_processors: list[TraceProcessor] = []
_used: weakref.WeakValueDictionary[int, TraceProcessor] = weakref.WeakValueDictionary()


def add_trace_processor(processor: Any) -> None:
    """Send every later run of this process to ``processor``, an object or a spec."""
    built = create("trace_processor", processor)
    with _lock:
        _global_processors.append(built)


def set_trace_processors(processors: Iterable[Any]) -> None:
    """Replace all the processors that get every run."""
    built = [create("trace_processor", processor) for processor in processors]
    with _lock:
        _global_processors[:] = built


@atexit.register
def _shut_down() -> None:
    for processor in list(_used.values()):
        _call(processor, "force_flush")
        _call(processor, "shutdown")


def _call(processor: TraceProcessor, method: str, *arguments: Any) -> bool:
    try:
        if hasattr(processor, method):
            getattr(processor, method)(*arguments)
    except Exception as error:
        name = type(processor).__name__
        log.warning("%s.%s failed: %s", name, method, redact(describe_error(error)))
        return False
    return True


class SpanStream:
    """Turns one run's events into calls on its processors."""

    def __init__(self, trace: TraceInfo, processors: Iterable[TraceProcessor]) -> None:
        self._trace = trace
        self._processors = [*_global_processors, *processors]
        self._failed: set[tuple[int, str]] = set()
        self._open: dict[str, Span] = {}
        for processor in self._processors:
            _used[id(processor)] = processor
        self._send("on_trace_start", trace)

    def add(self, event: Event) -> None:
        if not self._processors:
            return
        kind, step_id = event["type"], event["step"]
        step = None if step_id is None else f"step.{step_id}"
        if step and step not in self._open and kind in ("intent", "decision"):
            self._start(step, None, "step", f"step {step_id}", event, {"critics": []})
        if kind == "intent":
            request = {"request": event.get("request")}
            request |= self._call_id(step, event)
            self._start(event["path"], step, event["kind"], event["name"], event, request)
        elif kind == "result":
            value = event.get("value")
            failure = event.get("error", {}).get("message") or (
                value.get("error") if isinstance(value, dict) else None
            )
            data = {"value": value, "usage": event.get("usage")}
            self._end(event["path"], event["t"], data, str(failure) if failure else None)
        elif kind == "decision" and step in self._open:
            self._open[step].data["decision"] = event["data"]
        elif kind == "critic" and step in self._open:
            self._open[step].data["critics"].append(event["data"])
        elif kind == "step_end" and step:
            self._end(step, event["t"], {"meter": event["meter"]})

    def close(self, manifest: dict[str, Any], now: float) -> None:
        for span_id in reversed(list(self._open)):
            self._end(span_id, now, {}, "the run ended first")
        self._trace.manifest = manifest
        self._send("on_trace_end", self._trace)

    def _call_id(self, step: str | None, intent: Event) -> dict[str, str]:
        """The id that the model gave its call, if this effect is that call."""
        if intent["kind"] != "tool" or step not in self._open:
            return {}
        actions = self._open[step].data.get("decision", {}).get("actions", ())
        for index, action in enumerate(actions):
            is_this_one = intent["path"] == f"{action_path(intent['step'], index)}/tool.0"
            if is_this_one and action.get("action_id"):
                return {"call_id": action["action_id"]}
        return {}

    def _start(
        self, span_id: str, parent: str | None, kind: str, name: str, event: Event, data: Any
    ) -> None:
        span = Span(self._trace.trace_id, span_id, parent, kind, name, event["step"], event["t"])
        span.data = data
        self._open[span_id] = span
        self._send("on_span_start", span)

    def _end(self, span_id: str, now: float, data: Any, error: str | None = None) -> None:
        if span := self._open.pop(span_id, None):
            span.ended_at, span.error = now, error
            span.data |= data
            self._send("on_span_end", span)

    def _send(self, method: str, argument: Any) -> None:
        for processor in self._processors:
            key = (id(processor), method)  # a method that has failed once would flood the log
            if key not in self._failed and not _call(processor, method, argument):
                self._failed.add(key)
