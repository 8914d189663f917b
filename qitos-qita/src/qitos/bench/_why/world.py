"""Sees that a scored fork has the run's world, and that making it does no harm outside."""

from __future__ import annotations

from pathlib import Path
from typing import Any

from qitos.bench._analysis.archive import LEFT_OUT
from qitos.bench._analysis.results import GIT_SNAPSHOTS, SNAPSHOTS
from qitos.bench._scorers.command import copy_workspace
from qitos.bench._why.subject import Subject
from qitos.sdk import ConfigError, Engine, EngineHook, Event, RunFolder, Trace, split_spec

_SHELL_OPS = frozenset({"process", "terminal", "gui"})


class WrongWorld(ConfigError):
    """A fork cannot be given the env and the files that the run had at its step."""


class WorldCheck(EngineHook):
    """Ends a fork on a wrong world before it has called the model, and notes any doubt."""

    def __init__(self, subject: Subject) -> None:
        files = subject.files
        is_at_hand = files is not None and files.is_dir() and any(files.iterdir())
        self._has_files = is_at_hand or (subject.trace.run_dir / LEFT_OUT).exists()
        self.problem: str | None = None
        self.differing: list[int] = []
        self.notes: list[str] = []

    def on_event(self, event: Event, engine: Engine) -> None:
        if event["type"] != "world_rebuilt":
            return
        facts = event["data"]
        self.differing = sorted({call["step"] for call in facts["differing"]})
        self.problem = facts["problem"]
        if facts["unknown"] and self._has_files and not self.problem:
            self.problem = (
                f'The tool "{facts["unknown"][0]}" may have changed files, and the run kept no '
                "snapshots. Run it with snapshots: true, or mark the tool read_only."
            )
        self.notes = [
            f'Forks do not repeat the run\'s calls of "{name}", so they lack whatever those '
            "changed besides the workspace's files."
            for name in facts["left_out"]
        ]
        if facts["looks_different"]:
            self.notes.append(
                "A fork's env did not show what the run's had shown at that step, so it was "
                "another world. Seed the env, or give it snapshot() and restore()."
            )
        if self.problem:
            engine.cancel()


def check_repeating(subject: Subject, step: int) -> None:
    """A trial's commands are repeated unasked, unless its config has let them reach a network."""
    if subject.job.sample.task.env_spec or not _has_network(subject.job.env):
        return
    if name := _first_change(subject.trace, step, _SHELL_OPS):
        raise WrongWorld(
            f'A fork cannot have the world of step {step} without repeating "{name}", and the '
            "env has a network. If that can do no harm, pass --rebuild."
        )


def has_snapshots(trace: Trace) -> bool:
    return any("files" in event for event in trace.events)


def check_snapshots(trace: Trace) -> None:
    stores = (trace.run_dir / name for name in (SNAPSHOTS, GIT_SNAPSHOTS))
    if has_snapshots(trace) and not any(map(Path.is_dir, stores)):
        raise WrongWorld(
            f"A fork cannot have the run's files: its snapshots are not in {trace.run_dir}. "
            "qitos bench pack leaves them out without --workspaces. Use the original run, or a "
            "copy that has them."
        )


def copy_unchanged_files(subject: Subject, workspace: Path) -> None:
    """With no snapshots, the files as they are now will do only if the run changed none."""
    source = subject.files
    assert source is not None
    if not source.is_dir():
        raise WrongWorld(f"A fork cannot have the run's files: {source} is not there.")
    if name := _first_change(subject.trace, float("inf")):
        raise WrongWorld(
            f'A fork cannot have the run\'s files: "{name}" may have changed them, '
            "and it kept no snapshots. Run it with snapshots: true."
        )
    target = workspace.resolve()

    def is_ours(path: Path) -> bool:  # the traces, and so the fork too, may be in the workspace
        return path in (target, target.parent) or (path / RunFolder.EVENTS).is_file()

    copy_workspace(source.resolve(), target, leave_out=is_ours)


def _has_network(spec: Any) -> bool:
    options = split_spec("env", spec)[1] if spec else {}
    inner = (options[key] for key in ("inside", "provider") if key in options)
    return bool(options.get("network")) or any(map(_has_network, inner))


def _first_change(trace: Trace, before: float, ops: frozenset[str] | None = None) -> str | None:
    """The first sub-agent, or tool that is not read-only and uses one of ``ops``, that ran."""
    changers = {
        spec["name"]
        for spec in trace.manifest["tool_manifest"]
        if not spec["read_only"] and (ops is None or ops & set(spec["required_ops"]))
    }
    names = changers | {name.rpartition(".")[2] for name in changers}
    for intent in (effect.intent for effect in trace.effects.values()):
        is_change = intent["kind"] == "agent" or (
            intent["kind"] == "tool" and intent["name"] in names
        )
        if is_change and (intent["step"] or 0) < before:
            return str(intent["name"])
    return None
