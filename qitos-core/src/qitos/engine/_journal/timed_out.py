"""A replay does not enter a composite that timed out, but keeps what had happened inside it."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

from qitos.engine._drafts import Edits, apply_changes
from qitos.tracing._files import EVENTS, child_folder, read_events
from qitos.tracing._trace import RecordedEffect, Trace, has_begun

if TYPE_CHECKING:
    from qitos.engine._run.run import Run


def pass_over(run: Run, path: str) -> None:
    """Take on the spending, the env and the state that the calls under ``path`` have left."""
    for effect in run.replay.skip(run.journal.step, path) if run.replay else ():
        _count(run, effect)
        if effect.result and "env" in effect.result:
            run.world.keep_env(effect.result["env"])
        if effect.result and (edits := Edits.of_result(effect.result)):
            apply_changes(run.state, [edits])
        if effect.intent["kind"] == "agent" and run.run_dir:
            for events in Path(run.run_dir, child_folder(effect.intent["path"])).rglob(EVENTS):
                if has_begun(list(read_events(events.parent))):
                    for made in Trace(events.parent).effects.values():
                        _count(run, made)


def _count(run: Run, effect: RecordedEffect) -> None:
    result = effect.result or {}
    if "usage" in result:
        run.meter.add(result["usage"])
    if effect.intent["kind"] == "model" and "value" in result:
        run.meter.count_answer(effect.intent["name"])
