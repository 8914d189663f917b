"""Runs as OpenTelemetry spans, in the semantic conventions for generative AI."""

from __future__ import annotations

import functools
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from qitos.qita.reading import Json
from qitos.qita.trackers.outbox import Outbox, outbox_for, require
from qitos.sdk import Span, TraceInfo, TraceProcessor, as_text, shorten

_CONTENT_CHARS = 10_000
_USAGE = {
    "prompt_tokens": "gen_ai.usage.input_tokens",
    "completion_tokens": "gen_ai.usage.output_tokens",
    "cached_tokens": "gen_ai.usage.cache_read.input_tokens",
    "cache_write_tokens": "gen_ai.usage.cache_creation.input_tokens",
    "reasoning_tokens": "gen_ai.usage.reasoning.output_tokens",
    "cost": "qitos.cost",
}
_PROVIDERS = {"azure": "azure.ai.openai", "gemini": "gcp.gemini", "openai-compatible": "openai"}


@dataclass
class _OpenRun:
    """``spans`` are those that have begun, by id. The run's own is under None."""

    manifest: Json
    run_dir: str | None
    spans: dict[str | None, Any] = field(default_factory=dict)


class OtelTraceProcessor(TraceProcessor):
    """A run is an ``invoke_agent`` span with a span for each step, and in those ``chat`` and
    ``execute_tool`` spans.

    Args:
        endpoint: The URL for OTLP over HTTP, such as http://localhost:4318/v1/traces. By default
            the application's tracer provider is used, or else the OTEL_EXPORTER_OTLP variables.
        service_name: The name under which spans go to the endpoint.
        tracer_provider: A provider to use in place of all that.
        capture_content: Also send tools' arguments and results, which may be private.
        flush_timeout: The seconds that a flush, and so an exit, waits for a silent collector.
    """

    def __init__(
        self,
        endpoint: str | None = None,
        service_name: str = "qitos",
        tracer_provider: Any = None,
        capture_content: bool = False,
        flush_timeout: float = 10,
    ) -> None:
        require("opentelemetry", "otel")
        self.endpoint, self.service_name = endpoint, service_name
        self.tracer_provider, self.capture_content = tracer_provider, capture_content
        self.flush_timeout = flush_timeout
        self._runs: dict[str, _OpenRun] = {}

    def on_trace_start(self, trace: TraceInfo) -> None:
        from opentelemetry import context

        run = _OpenRun(trace.manifest, trace.run_dir)
        self._later(self._start_run, trace.trace_id, run, context.get_current(), time.time())

    def on_span_start(self, span: Span) -> None:
        if span.kind in ("step", "model", "tool"):
            self._later(self._start_span, span, droppable=True)

    def on_span_end(self, span: Span) -> None:
        if span.kind in ("step", "model", "tool"):
            self._later(self._end_span, span, droppable=True)

    def on_trace_end(self, trace: TraceInfo) -> None:
        self._later(self._end_run, trace.trace_id, trace.manifest, time.time())

    def force_flush(self) -> None:
        self._outbox.flush()

    def shutdown(self) -> None:
        self.force_flush()

    @property
    def _outbox(self) -> Outbox:
        return outbox_for("OpenTelemetry", self.tracer_provider or self.endpoint)

    def _later(self, job: Callable[..., None], *arguments: Any, droppable: bool = False) -> None:
        self._outbox.put(functools.partial(job, *arguments), self.flush_timeout, droppable)

    @functools.cached_property
    def _provider(self) -> Any:
        from opentelemetry import trace

        if self.tracer_provider is not None:
            return self.tracer_provider
        current = trace.get_tracer_provider()
        if self.endpoint is None and not isinstance(current, trace.ProxyTracerProvider):
            return current
        with self._outbox.starting_up():
            return _exporting_provider(self.endpoint, self.service_name)

    def _begin(self, name: str, parent: Any, kind: str, attributes: Json, when: float) -> Any:
        from opentelemetry.trace import SpanKind

        return self._provider.get_tracer("qitos").start_span(
            name, parent, SpanKind[kind], _known(attributes), start_time=int(when * 1e9)
        )

    def _start_run(self, trace_id: str, run: _OpenRun, context: Any, when: float) -> None:
        from opentelemetry.trace import set_span_in_context

        manifest = run.manifest
        if above := self._span_that_started(run):
            context = set_span_in_context(above)
        attributes = {
            **_operation("invoke_agent", manifest),
            "gen_ai.agent.name": manifest["agent"],
            "gen_ai.conversation.id": manifest["run_id"],
            "gen_ai.request.model": manifest["run_spec"].get("model_name"),
        }
        name = f"invoke_agent {manifest['agent']}"
        run.spans[None] = self._begin(name, context, "INTERNAL", attributes, when)
        self._runs[trace_id] = run

    def _span_that_started(self, child: _OpenRun) -> Any:
        parent = child.manifest["parent"] or {}
        for run in reversed(self._runs.values()) if parent.get("relation") == "child" else ():
            is_above = (child.run_dir or "").startswith(run.run_dir or "")
            if is_above and run.manifest["run_id"] == parent["run_id"]:
                return run.spans.get(f"step.{parent.get('step')}", run.spans[None])
        return None

    def _start_span(self, span: Span) -> None:
        from opentelemetry.trace import set_span_in_context

        if (run := self._runs.get(span.trace_id)) is None:
            return
        name, kind = span.name, "INTERNAL"
        attributes: Json = {"qitos.step": span.step_id}
        if span.kind == "model":
            name, kind = f"chat {span.name}", "CLIENT"
            attributes |= _operation("chat", run.manifest) | {"gen_ai.request.model": span.name}
        elif span.kind == "tool":
            name = f"execute_tool {span.name}"
            attributes |= {"gen_ai.operation.name": "execute_tool", "gen_ai.tool.name": span.name}
            attributes["gen_ai.tool.type"] = "function"
            attributes["gen_ai.tool.call.id"] = span.data.get("call_id")
        parent = set_span_in_context(run.spans.get(span.parent_id, run.spans[None]))
        run.spans[span.span_id] = self._begin(name, parent, kind, attributes, span.started_at)

    def _end_span(self, span: Span) -> None:
        run = self._runs.get(span.trace_id)
        if run is None or span.span_id not in run.spans:
            return
        value, attributes = span.data.get("value"), _usage(span.data.get("usage"))
        if span.kind == "model" and value:
            attributes["gen_ai.response.model"] = value.get("model_name")
            if value.get("finish_reason"):
                attributes["gen_ai.response.finish_reasons"] = [value["finish_reason"]]
        elif span.kind == "tool" and self.capture_content:
            for name, content in (("arguments", span.data["request"]), ("result", value)):
                attributes[f"gen_ai.tool.call.{name}"] = shorten(as_text(content), _CONTENT_CHARS)
        failure = (f"{span.kind}_error", span.error) if span.error else None
        _finish(run.spans.pop(span.span_id), attributes, failure, span.ended_at or span.started_at)

    def _end_run(self, trace_id: str, manifest: Json, when: float) -> None:
        if (run := self._runs.pop(trace_id, None)) is None:
            return
        summary = manifest["summary"]
        attributes = _usage(summary["usage"]) | {"qitos.outcome": manifest["status"]}
        attributes |= {f"qitos.{name}": summary[name] for name in ("stop_reason", "steps")}
        failure = (summary["stop_reason"], summary["error"]) if summary["error"] else None
        _finish(run.spans[None], attributes, failure, when)
        if hasattr(self._provider, "force_flush"):
            self._provider.force_flush()


@functools.cache
def _exporting_provider(endpoint: str | None, service_name: str) -> Any:
    """Shared, because each has a thread, and an experiment builds a processor for every trial."""
    from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
    from opentelemetry.sdk.resources import Resource
    from opentelemetry.sdk.trace import TracerProvider
    from opentelemetry.sdk.trace.export import BatchSpanProcessor

    resource = Resource.create({"service.name": service_name})
    provider = TracerProvider(resource=resource, shutdown_on_exit=False)  # the outbox flushes it
    provider.add_span_processor(BatchSpanProcessor(OTLPSpanExporter(endpoint)))
    return provider


def _operation(name: str, manifest: Json) -> Json:
    models = manifest["components"].get("model") or [{}]
    backend = models[0].get("name") or "qitos"
    return {"gen_ai.operation.name": name, "gen_ai.provider.name": _PROVIDERS.get(backend, backend)}


def _usage(usage: Json | None) -> Json:
    return {attribute: (usage or {}).get(name) for name, attribute in _USAGE.items()}


def _known(attributes: Json) -> Json:
    return {name: value for name, value in attributes.items() if value is not None}


def _finish(span: Any, attributes: Json, failure: tuple[str, str] | None, when: float) -> None:
    from opentelemetry.trace import StatusCode

    span.set_attributes(_known(attributes))
    if failure:
        span.set_attribute("error.type", failure[0])
        span.set_status(StatusCode.ERROR, shorten(failure[1], _CONTENT_CHARS))
    span.end(int(when * 1e9))
