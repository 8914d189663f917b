"""A run on disk: writing it, reading it, and streaming it to trackers."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from qitos.qita.trackers import MlflowTraceProcessor as MlflowTraceProcessor
    from qitos.qita.trackers import WandbTraceProcessor as WandbTraceProcessor
    from qitos.tracing._trace import Trace as Trace
    from qitos.tracing._writer import TraceWriter as TraceWriter
    from qitos.tracing.processor import Span as Span
    from qitos.tracing.processor import TraceInfo as TraceInfo
    from qitos.tracing.processor import TraceProcessor as TraceProcessor
    from qitos.tracing.processor import add_trace_processor as add_trace_processor
    from qitos.tracing.processor import set_trace_processors as set_trace_processors
else:
    from qitos._lazy import lazy_exports

    __getattr__, __dir__ = lazy_exports(__name__)
