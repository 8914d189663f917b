"""Rerun, resume and fork. They build the recorded config, so a trace needs a config's trust."""

from __future__ import annotations

import dataclasses
import logging
import os
import shutil
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from qitos.agent._module import AgentModule, split_run_arguments
from qitos.config._config import Config, load_config
from qitos.config._keys import LIMITS
from qitos.config._runs import merge_run_arguments
from qitos.config._variables import load_dotenv
from qitos.core.errors import ConfigError
from qitos.core.model import RecordedModel
from qitos.core.secrets import REDACTED
from qitos.core.state import StopReason
from qitos.core.task import Task
from qitos.engine._approval import ApprovalRequest, Approver
from qitos.engine._journal.divergence import Divergence, DivergenceError
from qitos.engine._journal.modes import Start
from qitos.engine._keywords import check_keywords
from qitos.engine.engine import Engine
from qitos.engine.states import EngineResult, RuntimeBudget
from qitos.plugins import create
from qitos.plugins._factory import accepts_option
from qitos.tracing._file_store import FileStore
from qitos.tracing._files import FILE_STORE, PathLike, child_folder
from qitos.tracing._items import unpack
from qitos.tracing._places import relocated
from qitos.tracing._trace import Trace
from qitos.tracing._writer import TraceWriter, new_run_id

log = logging.getLogger("qitos")

_ONLY_FOR_NEW_RUNS = ("trace", "trace_logdir", "trace_prefix", "return_state", "continue_from")


@dataclass(frozen=True)
class RerunReport:
    """``result`` is None if the rerun diverged."""

    matched: bool
    result: EngineResult[Any] | None
    divergence: Divergence | None


def rerun(run_dir: PathLike, agent: Any = None, **run_kwargs: Any) -> RerunReport:
    """Run today's code against a record, with no model, tool or env call, and write nothing.

    Without ``agent``, the recorded config builds it. As ``resume`` and ``fork`` do, this takes the
    keywords of ``AgentModule.run``, and also ``config`` (a path or ``Config``) in place of the
    recorded one and ``overrides`` to it. Components passed as objects must be passed again.
    """
    start = Start.rerun(run_dir)
    plan = _Plan(start, agent, run_kwargs)
    try:
        return RerunReport(True, plan.execute(), None)
    except DivergenceError as error:
        return RerunReport(False, None, plan.with_hint(error.divergence))


def resume(run_dir: PathLike, agent: Any = None, **run_kwargs: Any) -> EngineResult[Any]:
    """Go on with a stopped run, in the same trace, repeating no finished call.

    ``max_steps``, ``max_runtime_seconds``, ``max_tokens`` and ``max_cost`` change its budget.
    ``approve=True`` or ``False`` answers the approval that it is waiting for.
    """
    start = Start.resume(run_dir)
    assert start.files is not None and start.trace is not None
    try:
        if isinstance(run_kwargs.get("approve"), bool):
            run_kwargs["approve"] = answer_pending(start.trace, run_kwargs["approve"])
        return _Plan(start, agent, run_kwargs).execute()
    finally:
        start.files.close()


def fork(
    run_dir: PathLike, agent: Any = None, *, step: int, **run_kwargs: Any
) -> EngineResult[Any]:
    """Start a new run that keeps the steps before ``step``, and goes on under new settings."""
    parent = Trace(run_dir)
    snapshot = parent.snapshot_at(step) if 0 <= step <= parent.step_count else None
    if not snapshot or not snapshot["progress"]:
        raise ConfigError(
            f"{run_dir} has {parent.step_count} steps, so it cannot be forked at step {step}."
        )
    origin = {"run_id": parent.start["run_id"], "run_dir": str(parent.run_dir), "step": step}
    start = Start("fork", parent, snapshot, parent={"relation": "fork", **origin})
    start.former_workspaces = [*parent.start["settings"]["former_workspaces"], *parent._workspaces]
    plan = _Plan(start, agent, run_kwargs)
    writer = run_kwargs.get("trace")
    if not isinstance(writer, TraceWriter):
        prefix = run_kwargs.get("trace_prefix") or f"{plan.engine.agent.name}_fork"
        writer = TraceWriter(
            run_kwargs.get("trace_logdir") or parent.run_dir.parent, new_run_id(prefix)
        )
    files = start.files = writer.create()
    try:
        _copy_children(parent, step, files.run_dir)
        _rewind_files(start, files.run_dir, run_kwargs.get("workspace"), plan.engine.workspace)
        return plan.execute()
    finally:
        files.close()
        if files.is_empty:
            FileStore(files.run_dir / FILE_STORE)._discard_secrets()
            shutil.rmtree(files.run_dir)


def answer_pending(trace: Trace, answer: bool, afterwards: Approver | None = None) -> Approver:
    """An approver that gives ``answer`` for the call that the run stopped at, and for no other."""
    if not trace.end or trace.end["stop_reason"] != StopReason.APPROVAL_REQUIRED:
        raise ConfigError(f"{trace.run_dir} is not waiting for an approval.")
    answers, pending = [answer], trace.end["error"]

    def approve(request: ApprovalRequest) -> bool | None:
        if answers and request.describe() == pending:
            return answers.pop()
        return afterwards(request) if afterwards else None

    return approve


def _copy_children(parent: Trace, step: int, run_dir: Path) -> None:
    """The children that the kept steps refer to."""
    for event in parent.events_before(step):
        if event["type"] == "intent" and event["kind"] == "agent":
            folder = child_folder(event["path"])
            shutil.copytree(
                parent.run_dir / folder, run_dir / folder, symlinks=True, dirs_exist_ok=True
            )


def _rewind_files(start: Start, run_dir: Path, wanted: Any, inherited: str | None) -> None:
    """Give a fork its parent's snapshots and, if it can, a workspace with the files of its step."""
    assert start.trace is not None and start.snapshot is not None
    saved = (event["files"] for event in start.trace.events if "files" in event)
    version = start.snapshot.get("files") or next(saved, None)
    target = Path(wanted or run_dir / "workspace").expanduser().absolute()
    if version and target.exists() and (not target.is_dir() or any(target.iterdir())):
        raise ConfigError(f"{target} is not empty. A fork's files go to a new or empty folder.")
    store = FileStore(run_dir / FILE_STORE, warn=start.warnings.append)
    is_in_trace = bool(version) and target.resolve().is_relative_to(run_dir.resolve())
    store._copy_from(FileStore(start.trace.run_dir / FILE_STORE), with_secrets=not is_in_trace)
    if version:
        store.restore(version, target)
        start.workspace = str(target)
    elif inherited:
        start.warnings.append(
            "Files are not rewound: the run kept no snapshots. "
            f"The fork works in {inherited} as it is."
        )


class _Plan:
    """The engine for a recorded run: the record's settings, the config's, then the caller's."""

    def __init__(self, start: Start, agent: Any, run_kwargs: Mapping[str, Any]) -> None:
        assert start.trace is not None
        self._start, self._trace = start, start.trace
        given = {
            k: v for k, v in run_kwargs.items() if v is not None and k not in _ONLY_FOR_NEW_RUNS
        }
        task = given.pop("task", self._trace.start["task"])
        self._task = Task.from_dict(task) if isinstance(task, dict) else task
        config = self._config(given.pop("config", None), given.pop("overrides", {}), agent)
        with _naming_a_lost_folder(config):
            agent = self._agent(config, agent)
        if not isinstance(agent, AgentModule):
            raise ConfigError(f"The agent must be an AgentModule, not a {type(agent).__name__}.")
        start.limits = self._new_limits(config, given)
        with _naming_a_lost_folder(config):
            inherited = self._inherited(config, agent, "workspace" in given)
        arguments = merge_run_arguments(inherited, given)
        arguments = {
            k: v for k, v in arguments.items() if k not in ("max_steps", *_ONLY_FOR_NEW_RUNS)
        }
        engine_kwargs, state_kwargs = split_run_arguments(arguments)
        check_keywords(agent, state_kwargs, (*LIMITS, "config", "overrides", "task"))
        self._state_kwargs = {**unpack(self._trace.start["state_kwargs"]), **state_kwargs}
        if missing := set(self._trace.start.get("unrecorded_kwargs", ())) - state_kwargs.keys():
            raise ConfigError(f"The run's {min(missing)}= was not JSON data. Pass it again.")
        if start.snapshot:  # a fork's new arguments win over the recorded state
            state = start.snapshot["progress"]["state"]
            for name in [*state] if start.snapshot["step"] == 0 else state_kwargs:
                state.pop(name, None)
        self.engine: Engine = agent.build_engine(**engine_kwargs)
        self._check_env()
        recorded_env = self._trace.start["settings"]["arguments"].get("env")
        if start.mode == "resume" and recorded_env and self.engine.env == recorded_env:
            start.workspace = self.engine.workspace  # and not the root that the spec names

    def execute(self) -> EngineResult[Any]:
        return self.engine._run(self._task, self._start, self._state_kwargs)

    def with_hint(self, divergence: Divergence) -> Divergence:
        recorded = self._trace.manifest["components"].get("critic", ())
        if len(recorded) <= len(self.engine.critics) + len(self.engine.agent.build_critics()):
            return divergence
        names = ", ".join(critic["class"] for critic in recorded)
        hint = f"The recorded run had the critics {names}. Pass them again."
        return dataclasses.replace(divergence, diff=f"{divergence.diff}\n{hint}")

    def _config(self, given: Any, overrides: Mapping[str, Any], agent: Any) -> Config | None:
        manifest = self._trace.manifest
        if given is not None:
            config = given if isinstance(given, Config) else load_config(given)
        elif manifest["config"] is not None:
            folder = manifest["config_dir"] and self._relocated(manifest["config_dir"])
            load_dotenv(".", folder)
            source = os.path.join(self._trace.run_dir, "manifest.json")
            config = Config(_without_redacted(manifest["config"]), source, folder)
            self._warn_of_redacted(config, overrides)
        elif agent is None:
            raise ConfigError(
                f"The agent of {self._trace.run_dir} was built in Python, so it has no config. "
                "Pass the agent (--agent module:attr), or a config."
            )
        elif not overrides:
            return None
        elif stray := {path.partition(".")[0] for path in overrides} & {
            "agent",
            "model",
            "toolsets",
            "history",
            "memory",
        }:
            raise ConfigError(
                f"The run has no config, so its {min(stray)} is changed in the agent's code."
            )
        else:
            config = Config({}, "--set")
        config = config.with_overrides(overrides)
        config.offline = self._start.mode == "rerun"
        config._recorded_model = self._trace.start["settings"]["model"]
        return config

    def _warn_of_redacted(self, config: Config, overrides: Mapping[str, Any]) -> None:
        """A secret inside a longer value cannot be left for the environment to supply."""
        for key, value in config.with_overrides(overrides).data.items():
            if self._start.mode != "rerun" and REDACTED in str(value):
                log.warning(
                    'The recorded config has %s in place of a secret under "%s", and is used so. '
                    "Pass the config file as config= (--config), or write the secret as ${VAR}.",
                    REDACTED,
                    key,
                )

    def _agent(self, config: Config | None, agent: Any) -> Any:
        """A named class or factory that takes a model gets its parts from the config."""
        if isinstance(agent, str):
            with Config({}, "--agent", config.base_dir if config else None).at(agent):
                has_parts = config and {"model", "toolsets"} & config.data.keys()
                if config and has_parts and accepts_option("agent", agent, "toolset"):
                    return config.with_overrides({"agent": agent}).build_agent()
                return create(
                    "agent", agent, llm=RecordedModel() if self._start.mode == "rerun" else None
                )
        return config.build_agent() if config and agent is None else create("agent", agent)

    def _inherited(self, config: Config | None, agent: Any, has_workspace: bool) -> dict[str, Any]:
        settings, manifest = self._trace.start["settings"], self._trace.manifest
        old, new = manifest["config"] or {}, config.data if config else {}
        by_config = {*old, *new}
        if old.get("family") != new.get("family") or old.get("parser") != new.get("parser"):
            by_config.add("protocol")
        recorded = {k: v for k, v in settings["arguments"].items() if k not in by_config}
        arguments = _without_redacted(recorded)
        workspace = self._trace.workspace and self._relocated(self._trace.workspace)
        is_inherited = not self._config_places_workspace(config, workspace)
        if config and (has_workspace or is_inherited):  # its own is not used, and may be gone
            arguments |= config.with_overrides({"workspace": None}).run_arguments(agent)
            arguments["engine_kwargs"]["config"] = config.data
        elif config:
            arguments |= config.run_arguments(agent)
        if config and config.offline and old.get("family") != new.get("family"):
            for family in () if arguments.get("parser") else config.components("family"):
                arguments.setdefault(
                    "protocol", family.default_protocol
                )  # no model is built to say so
        if is_inherited:
            arguments["workspace"] = workspace
        return dict(arguments)

    def _relocated(self, folder: str) -> str:
        return relocated(folder, self._trace.manifest, self._trace.run_dir)

    def _config_places_workspace(self, config: Config | None, recorded: str | None) -> bool:
        """Whether it names another than the run's, or has moved and taken the run's along."""
        manifest = self._trace.manifest
        named = config.data.get("workspace") if config else None
        if named != (manifest["config"] or {}).get("workspace"):
            return True
        if not (config and named and recorded and manifest["config_dir"]):
            return False
        old_place = os.path.realpath(os.path.join(manifest["config_dir"], named))
        has_moved = config.base_dir != manifest["config_dir"] and not os.path.isdir(recorded)
        return has_moved and recorded == old_place

    def _new_limits(self, config: Config | None, given: dict[str, Any]) -> dict[str, Any]:
        old = self._trace.manifest["config"] or {}
        changed = [key for key in LIMITS if config and config.data.get(key) != old.get(key)]
        limits = {key: config.value(key) for key in changed if config}
        if budget := given.get("budget") or given.get("engine_kwargs", {}).get("budget"):
            limits |= vars(budget)
        limits |= {key: given.pop(key) for key in LIMITS if key in given}
        if limits.get("max_steps", 1) is None:
            del limits["max_steps"]
        RuntimeBudget(**limits)
        return limits

    def _check_env(self) -> None:
        """A run that was in a sandbox must never go on on the host by default."""
        recorded = self._trace.start["settings"]["env"]
        has_env = self.engine.env is not None or getattr(self._task, "env_spec", None)
        if self._start.mode != "rerun" and recorded not in (None, "HostEnv") and not has_env:
            raise ConfigError(f"The run used the env {recorded}. Pass it again, as env=.")


@contextmanager
def _naming_a_lost_folder(config: Config | None) -> Iterator[None]:
    """A config may need nothing from its folder, so that is only named once something fails."""
    try:
        yield
    except ConfigError as error:
        if not (config and config.base_dir) or os.path.isdir(config.base_dir):
            raise
        raise ConfigError(
            f"{error} The config's folder {config.base_dir} is not there. If it has moved, pass "
            "the config file's new place as config= (--config)."
        ) from error


def _without_redacted(value: Any) -> Any:
    """A key that was written into a config is not in its record, so the environment supplies it."""
    if isinstance(value, dict):
        return {key: _without_redacted(item) for key, item in value.items() if item != REDACTED}
    return [_without_redacted(item) for item in value] if isinstance(value, list) else value
