"""A recorded run, read back from its events."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

from qitos.core.errors import TraceError
from qitos.core.message import Message
from qitos.tracing._delta import changes_under, patch
from qitos.tracing._files import EVENTS, MANIFEST, Event, PathLike, read_events, read_manifest
from qitos.tracing._items import unpack
from qitos.tracing._notebook import run_html

_REQUIRED = {
    "run_start": {"run_id", "first_step", "task", "state_kwargs", "settings", "restored"},
    "snapshot": {"at", "budget", "max_steps"},
    "intent": {"path", "kind", "name", "request"},
    "run_resume": {"at", "limits", "notice"},
    "run_end": {"stop_reason"},
}

_SETTINGS = {"model_system_prompt", "fsync", "workspace", "former_workspaces", "env", "arguments"}

INIT_SCOPE = "init"
"""Where the effects of ``init_state`` are. They come before the run's starting snapshot."""


@dataclass
class RecordedEffect:
    """``result`` is None if the run ended during the call."""

    intent: Event
    result: Event | None = None

    @property
    def last_seq(self) -> int:
        return int((self.result or self.intent)["seq"])


@dataclass
class RecordedStep:
    """``end`` is None for a step that did not finish."""

    step_id: int
    events: list[Event] = field(default_factory=list)
    end: Event | None = None

    def of_type(self, event_type: str) -> list[Any]:
        """The data of each such event that was emitted in this step."""
        return [event["data"] for event in self.events if event["type"] == event_type]


def action_path(step_id: int, index: int) -> str:
    """The scope of a step's action. Its result is the first tool effect there."""
    return f"{step_id}/act.{index}"


def are_parallel(path: str, other: str) -> bool:
    """Whether two effects' paths part at different items of one ``parallel`` call."""
    for ours, theirs in zip(path.split("/"), other.split("/"), strict=False):
        if ours != theirs:
            return ours.startswith("parallel.") and ours.split(".")[:2] == theirs.split(".")[:2]
    return False


def step_row(
    step_id: int, decision: Any, results: list[Any], critics: list[Any], end: Event
) -> dict[str, Any]:
    """A line of ``steps.jsonl``."""
    return {
        "step_id": step_id,
        "decision": decision,
        "action_results": results,
        "critic_outputs": critics,
        "state_diff": changes_under("state", end["changes"]),
    }


def has_begun(events: list[Event]) -> bool:
    """Whether the run's own starting snapshot is there. A fork's comes after its parent's steps."""
    return bool(events) and any(
        e["type"] == "snapshot" and e.get("run_id") == events[0].get("run_id") for e in events
    )


class Trace:
    """Reads a whole run and checks it. It imports nothing that the trace names."""

    def __init__(self, run_dir: PathLike) -> None:
        self.run_dir = Path(run_dir).absolute()
        self.manifest = read_manifest(run_dir)
        if missing := {"config", "config_dir", "components", "run_spec"} - self.manifest.keys():
            raise TraceError(f'{self.run_dir / MANIFEST}:1: damaged: it has no "{min(missing)}".')
        self.events = list(read_events(run_dir))
        self.messages: list[Message] = []
        self.options: list[dict[str, Any]] = []
        self.effects: dict[str, RecordedEffect] = {}
        self.steps: dict[int, RecordedStep] = {}
        self.resumes: list[Event] = []
        self.end: Event | None = None
        if not has_begun(self.events):
            raise TraceError(
                f"{self.run_dir / EVENTS}:1: the run ended before it began. Run it anew."
            )
        self.start = self.events[0]
        self.origin = next(e for e in reversed(self.events) if e["type"] == "snapshot")
        """The run's own starting snapshot, with its budget."""
        for event in self.events:
            try:
                self._index(event)
            except (LookupError, TypeError) as error:
                raise self._damaged(event) from error
        self.latest = self.snapshot_at(self.step_count)
        """The snapshot after the last finished step. Treat it as read-only."""

    @property
    def first_step(self) -> int:
        """The first step that this run took itself. Earlier ones came from a fork's parent."""
        return int(self.start["first_step"])

    @property
    def workspace(self) -> str | None:
        return self._workspaces[-1] if self._workspaces else None

    @property
    def _workspaces(self) -> list[str]:
        """Where the run began, and where each resume went on."""
        recorded = (part.get("workspace") for part in (self.start["settings"], *self.resumes))
        return [str(self.run_dir / place) for place in recorded if place]

    @cached_property
    def step_count(self) -> int:
        """The number of steps that finished."""
        return max((s.step_id + 1 for s in self.steps.values() if s.end), default=self.first_step)

    def request(self, intent: Event) -> Any:
        """What an effect was asked. For a model call, the exact messages and options."""
        request = intent.get("request")
        if intent["kind"] != "model":
            return request
        spans = intent["request"]["messages"]
        messages = [message for first, last in spans for message in self.messages[first:last]]
        return {"messages": messages, **self.options[intent["request"]["options"]]}

    def action_results(self, step_id: int) -> list[Any]:
        results: list[Any] = []
        while effect := self.effects.get(f"{action_path(step_id, len(results))}/tool.0"):
            if effect.result is None:
                break
            results.append(effect.result.get("value"))
        return results

    def step_rows(self) -> list[dict[str, Any]]:
        return [
            step_row(
                n, s.of_type("decision")[-1], self.action_results(n), s.of_type("critic"), s.end
            )
            for n, s in self.steps.items()
            if s.end
        ]

    def step_rows_before(self, step_id: int) -> list[dict[str, Any]]:
        return [row for row in self.step_rows() if row["step_id"] < step_id]

    def events_before(self, step_id: int) -> Iterator[Event]:
        """What a fork at ``step_id`` keeps."""
        for event in self.events:
            step = event["at"] - 1 if event["type"] == "snapshot" else event["step"]
            if step is not None and step >= step_id:
                return
            is_own_start = str(event.get("path")).startswith(f"{INIT_SCOPE}/")
            if not is_own_start and event["type"] not in ("run_start", "run_resume", "run_end"):
                yield event

    def snapshot_at(self, step_id: int) -> dict[str, Any]:
        """The run's state, history, counters, env and files just before ``step_id``."""
        snapshot: dict[str, Any] = {"step": step_id, "progress": {}}
        for event in self.events_before(step_id):
            kind = event["type"]
            if kind in ("snapshot", "step_end", "result"):
                snapshot |= {key: event[key] for key in ("files", "env") if key in event}
            try:
                if kind in ("snapshot", "step_end"):
                    patch(snapshot["progress"], unpack(event["changes"], self.messages.__getitem__))
                    snapshot["meter"] = event["meter"]
                    snapshot["results"] = event.get("results") or self.action_results(event["step"])
            except (LookupError, TypeError, ValueError, AttributeError) as error:
                raise self._damaged(event) from error
        return snapshot

    def _repr_html_(self) -> str:
        return run_html(self.start["run_id"], self.manifest["summary"], self.step_rows())

    def _damaged(self, event: Event) -> TraceError:
        where = f"{self.run_dir / EVENTS}:{event['seq'] + 1}"
        return TraceError(f"{where}: damaged: this is not a valid {event['type']} event.")

    def _index(self, event: Event) -> None:
        kind, step_id = event["type"], event["step"]
        lacks_settings = kind == "run_start" and not set(event["settings"]) >= _SETTINGS
        if lacks_settings or not _REQUIRED.get(kind, set()) <= event.keys():
            raise self._damaged(event)
        if step_id is not None:
            step = self.steps.setdefault(step_id, RecordedStep(step_id))
            step.events.append(event)
            if kind == "step_end":
                step.end = event
        if kind == "message":
            self.messages.append(Message(event["message"]))
        elif kind == "options":
            self.options.append(event["options"])
        elif kind == "intent":
            self.effects[event["path"]] = RecordedEffect(event)
        elif kind == "result":
            self.effects[event["path"]].result = event
        elif kind == "run_end":
            self.end = event
        elif kind == "run_resume":
            self.resumes.append(event)
            self.end = None
            for path in event["dropped"]:
                self.effects[path].result = None
                if self.effects[path].intent["kind"] != "agent":
                    del self.effects[path]
