"""Works out the mode of a run that goes on from an earlier turn or from a checkpoint."""

from __future__ import annotations

import os
from pathlib import Path
from typing import Any

from qitos.checkpoint._saver import snapshot_of
from qitos.checkpoint._store import Checkpoint, CheckpointConfig, CheckpointStore
from qitos.core.data import as_text, shorten, to_data
from qitos.core.errors import ConfigError, TraceError
from qitos.core.task import Task, objective_of
from qitos.engine._journal.modes import Live, Mode, Resume
from qitos.engine._run.snapshots import next_turn
from qitos.engine.states import EngineResult
from qitos.tracing._files import EVENTS, MANIFEST, Event, PathLike, read_manifest
from qitos.tracing._trace import Trace
from qitos.tracing._writer import TraceWriter


def choose_mode(
    task: str | Task,
    previous: EngineResult[Any] | PathLike | None,
    thread: CheckpointConfig | None,
    store: CheckpointStore | None,
    writer: TraceWriter | None,
) -> Mode:
    mode = _from_thread(task, thread, store, writer) if thread else Live(writer=writer)
    if previous is None or mode.snapshot or mode.is_from_storage:
        return mode
    if isinstance(previous, EngineResult):
        snapshot, events, run_dir = previous._snapshot, previous.events, previous.run_dir
    else:
        trace = Trace(previous)
        snapshot, events, run_dir = trace.latest, trace.events, str(trace.run_dir)
    if snapshot:
        mode.snapshot = next_turn(snapshot, _unfinished_business(events, snapshot["step"]))
    mode.origin = {"relation": "turn", "run_id": events[0]["run_id"], "run_dir": run_dir}
    return mode


def _unfinished_business(events: list[Event], step: int) -> list[str]:
    """A step that was cut short is in no snapshot, so the next turn is told of it in words."""
    cut = [event for event in events if event["step"] == step]
    results = {event["path"]: event.get("value") for event in cut if event["type"] == "result"}
    calls = [
        f"{e['name']} {as_text(e['request'])} -> {as_text(results.get(e['path'], 'unknown'))}"
        for e in cut
        if e["type"] == "intent" and e["kind"] == "tool"
    ]
    task = events[0]["task"]
    objective = task["objective"] if isinstance(task, dict) else task
    notes = [f"An earlier request was cut short: {objective}"] if step == 0 else []
    return notes + [f"Called before the last turn was cut short: {shorten(c, 2000)}" for c in calls]


def _from_thread(
    task: str | Task,
    config: CheckpointConfig,
    store: CheckpointStore | None,
    writer: TraceWriter | None,
) -> Mode:
    if store is None:
        raise ConfigError("checkpoint_config needs an engine with a checkpoint_store.")
    found = store.get_tuple(config)
    if found is None:
        if config.checkpoint_id:
            raise TraceError(f"There is no checkpoint for {config}.")
        is_cut_off = writer and _was_cut_off(writer, task, config.thread_id)
        mode: Mode = Resume.of(writer.run_dir) if writer and is_cut_off else Live(writer=writer)
        mode.thread_id = config.thread_id
        return mode

    checkpoint, run_dir = found.checkpoint, found.checkpoint.run_dir
    snapshot, parent = snapshot_of(checkpoint), {"run_id": config.thread_id, "run_dir": run_dir}
    head = store.get_tuple(CheckpointConfig(config.thread_id))
    is_head = head is not None and head.checkpoint.id == checkpoint.id
    has_answer = checkpoint.state_data.get("final_result") is not None
    if has_answer and to_data(objective_of(task)) != to_data(snapshot.get("task")):
        mode = Live(writer=writer, origin={"relation": "turn", **parent})
        snapshot = next_turn(snapshot)
    elif is_head and (journal := _find_journal(checkpoint, store, writer)):
        mode = Resume.of(journal)  # the journal knows what happened after the checkpoint
    elif is_head and run_dir and not has_answer:
        raise TraceError(
            f'The journal of the thread "{config.thread_id}" is no longer in {run_dir}, so calls '
            "made after its last checkpoint would be repeated. If the log folder has moved, pass "
            "its new place as trace_logdir=. To go on regardless, use fork_checkpoint() first."
        )
    else:
        mode = Live(writer=writer, origin={"relation": "fork", **parent, "step": checkpoint.step})
    mode.snapshot, mode.checkpoint, mode.thread_id = snapshot, checkpoint, config.thread_id
    mode.is_branch = not is_head or _is_copy(checkpoint, store, config.thread_id)
    return mode


def _is_copy(checkpoint: Checkpoint, store: CheckpointStore, thread_id: str) -> bool:
    """Whether ``fork_checkpoint`` made it: its parent is its twin, or is in another thread."""
    if checkpoint.run_dir or not checkpoint.parent_id:
        return False
    parent = store.get_tuple(CheckpointConfig(thread_id, checkpoint.parent_id))
    return parent is None or parent.checkpoint.snapshot == checkpoint.snapshot


def _find_journal(
    checkpoint: Checkpoint, store: CheckpointStore, writer: TraceWriter | None
) -> Path | None:
    """The run that made ``checkpoint``: where it was, in the log folder, or beside the store."""
    if not checkpoint.run_dir:
        return None
    recorded = Path(checkpoint.run_dir)
    if (recorded / EVENTS).exists():
        return recorded
    bases = [Path.cwd(), *Path(getattr(store, "path", ".")).absolute().parents[:2]]
    bases[:0] = [Path(writer.output_dir)] if writer else []
    tails = [recorded.parts[first:] for first in range(len(recorded.parts) - 1, 0, -1)]
    for folder in (base.joinpath(*tail) for base in bases for tail in tails):
        if (folder / EVENTS).exists():
            meter = Trace(folder).snapshot_at(checkpoint.step).get("meter")
            if meter == checkpoint.snapshot["meter"]:  # with its clock, no other run has this
                return folder
    return None


def _was_cut_off(writer: TraceWriter, task: str | Task, thread_id: str) -> bool:
    """Whether this thread's run ended before it stored a checkpoint, leaving only its journal."""
    if writer.run_id != thread_id or not os.path.exists(os.path.join(writer.run_dir, MANIFEST)):
        return False
    manifest = read_manifest(writer.run_dir)
    is_same_task = manifest["task"]["objective"] == to_data(objective_of(task))
    return bool(is_same_task and manifest["status"] != "completed")
