"""The numbers that MLflow and W&B get, and the processor that both are made from."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

from qitos.qita.reading import Json, number
from qitos.qita.trackers.outbox import Outbox
from qitos.sdk import Span, TraceInfo, TraceProcessor, as_text

Metrics = dict[str, float]

_TOKENS = ("prompt_tokens", "completion_tokens", "total_tokens")


@dataclass
class _Tracked:
    """One run. ``handle`` is the tracker's own name for it, once it has been opened there."""

    handle: Any = None
    step: Metrics = field(default_factory=dict)
    scores: list[float] = field(default_factory=list)


class MetricsProcessor(TraceProcessor, ABC):
    """Each run is a run of its own in the tracker. The abstract methods run in the background."""

    def __init__(self, flush_timeout: float) -> None:
        self.flush_timeout = flush_timeout
        self._runs: dict[str, _Tracked] = {}

    @property
    @abstractmethod
    def _outbox(self) -> Outbox: ...
    @abstractmethod
    def _open(self, manifest: Json, params: Json) -> Any: ...
    @abstractmethod
    def _log(self, handle: Any, step: int, metrics: Metrics, when: float) -> None: ...
    @abstractmethod
    def _close(self, handle: Any, manifest: Json, totals: Metrics) -> None: ...

    def on_trace_start(self, trace: TraceInfo) -> None:
        run = self._runs[trace.trace_id] = _Tracked()
        manifest, run_dir = trace.manifest, trace.run_dir

        def send() -> None:
            run.handle = self._open(manifest, _params(manifest, run_dir))

        self._outbox.put(send, self.flush_timeout)

    def on_span_end(self, span: Span) -> None:
        run, usage = self._runs[span.trace_id], span.data.get("usage") or {}
        counted = {name: usage[name] for name in (*_TOKENS, "cost") if name in usage}
        if span.kind == "tool":
            counted |= {"tool_calls": 1, "tool_errors": span.error is not None}
        for name, amount in counted.items():
            run.step[f"step/{name}"] = run.step.get(f"step/{name}", 0) + amount
        if span.kind == "step":
            self._end_step(run, span)

    def on_trace_end(self, trace: TraceInfo) -> None:
        run, manifest = self._runs.pop(trace.trace_id), trace.manifest
        totals = _totals(manifest["summary"], run.scores)
        self._outbox.put(
            lambda: run.handle is None or self._close(run.handle, manifest, totals),
            self.flush_timeout,
        )

    def force_flush(self) -> None:
        self._outbox.flush()

    def shutdown(self) -> None:
        self.force_flush()

    def _end_step(self, run: _Tracked, span: Span) -> None:
        ended, step = span.ended_at or span.started_at, span.step_id or 0
        given = (number(critic.get("score")) for critic in span.data["critics"])
        scores = [score for score in given if score is not None]
        metrics = {"step/tool_calls": 0, "step/tool_errors": 0, **run.step}
        metrics["step/seconds"] = ended - span.started_at
        if scores:
            metrics["critic/score"] = sum(scores) / len(scores)
        run.step, run.scores = {}, run.scores + scores
        self._outbox.put(
            lambda: run.handle is None or self._log(run.handle, step, metrics, ended),
            self.flush_timeout,
            droppable=True,
        )


def _totals(summary: Json, scores: list[float]) -> Metrics:
    totals = {name: summary["usage"].get(name, 0) for name in _TOKENS}
    totals |= {"total_steps": summary["steps"], "success": int(summary["success"])}
    totals |= {n: summary[n] for n in ("tool_calls", "tool_errors", "cost", "runtime_seconds")}
    totals["parser_errors"] = summary["parser"]["errors"]
    if scores:
        totals["critic/avg_score"] = sum(scores) / len(scores)
        totals |= {"critic/min_score": min(scores), "critic/max_score": max(scores)}
    return {name: value for name, value in totals.items() if value is not None}


def _params(manifest: Json, run_dir: str | None) -> Json:
    spec = manifest["run_spec"]
    params = {
        "run_id": manifest["run_id"],
        "run_dir": run_dir,
        "agent": manifest["agent"],
        "task_id": manifest["task"]["id"],
        "parent_run_id": (manifest["parent"] or {}).get("run_id"),
        **{name: spec.get(name) for name in ("model_name", "prompt_protocol", "seed", "git_sha")},
        **dict(_flatten(manifest["budget"], "budget")),
        **dict(_flatten(manifest["config"], "config")),
        **dict(_flatten(manifest["experiment_spec"], "experiment")),
    }
    return {name: value for name, value in params.items() if value is not None}


def _flatten(value: Any, path: str) -> Iterator[tuple[str, Any]]:
    if isinstance(value, Mapping):
        for key, item in value.items():
            yield from _flatten(item, f"{path}.{key}")
    else:
        yield path, as_text(value) if isinstance(value, list) else value
