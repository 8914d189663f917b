"""A trace processor watches live runs. Concurrent runs call it from their own threads."""

import json
import threading
from collections import Counter
from pathlib import Path

from qitos.sdk import Span, TraceInfo, TraceProcessor


class RunLog(TraceProcessor):
    """Appends one JSON line for each run: how often each tool was called, and how often it failed.

    Args:
        path: The file to append to.
    """

    def __init__(self, path: str = "runs/log.jsonl") -> None:
        self.path = Path(path)
        self._lock = threading.Lock()
        self._calls: dict[str, list[tuple[str, bool]]] = {}

    def on_span_end(self, span: Span) -> None:
        if span.kind == "tool":
            with self._lock:
                self._calls.setdefault(span.trace_id, []).append((span.name, bool(span.error)))

    def on_trace_end(self, trace: TraceInfo) -> None:
        with self._lock:
            calls = self._calls.pop(trace.trace_id, [])
            line = {
                "run_id": trace.run_id,
                "stop_reason": trace.manifest["summary"]["stop_reason"],
                "calls": Counter(name for name, _ in calls),
                "failures": Counter(name for name, failed in calls if failed),
            }
            self.path.parent.mkdir(parents=True, exist_ok=True)
            with self.path.open("a", encoding="utf-8") as file:
                file.write(json.dumps(line) + "\n")
