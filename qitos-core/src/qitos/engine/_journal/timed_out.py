"""A replay does not enter a composite that timed out, but keeps what had happened inside it."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path

from qitos.tracing._files import EVENTS, child_folder, read_events
from qitos.tracing._trace import RecordedEffect, Trace, has_begun


def effects_of_children(effect: RecordedEffect, run_dir: str | None) -> Iterator[RecordedEffect]:
    """All that was done by the child run that ``effect`` started, if any, and by its children."""
    if effect.intent["kind"] == "agent" and run_dir:
        for events in Path(run_dir, child_folder(effect.intent["path"])).rglob(EVENTS):
            if has_begun(list(read_events(events.parent))):
                yield from Trace(events.parent).effects.values()
