"""A run's env and toolsets. They start at the first live effect, so a rerun needs neither."""

from __future__ import annotations

import functools
import os
import shutil
import threading
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, Any

from qitos.core._revive import revive
from qitos.core.action import Action
from qitos.core.data import to_data
from qitos.core.effects import Effect, Leaf, Scope, _stop_if_abandoned, entered
from qitos.core.env import Env, EnvStepResult
from qitos.core.errors import ConfigError, EnvError, QitosRuntimeError, describe_error
from qitos.core.observation import error_result
from qitos.core.tool import BaseTool, ToolSpec
from qitos.core.tool_registry import RegisteredTool, ToolRegistry
from qitos.engine._journal.time_budget import in_time, on_the_same_thread
from qitos.engine._run.lost_secrets import warn_of_lost_secrets
from qitos.engine._tools.workspace import WorkspaceHistory, check_workspaces
from qitos.plugins import create

if TYPE_CHECKING:
    from qitos.engine._run.run import Run


class InvalidTask(QitosRuntimeError):
    """The task cannot start."""


class MissingOps(QitosRuntimeError):
    """A tool needs ops that the env lacks."""


class RunEnvironment:
    """A child run with no env of its own works in its ``parent``'s, and leaves it open."""

    def __init__(
        self, run: Run, env: Env | None, workspace: str | None, parent: RunEnvironment | None
    ) -> None:
        self._run = run
        self._parent = parent
        self.borrowed = bool(parent and env is None)
        self.env: Env | None = parent.env if parent and self.borrowed else env
        roots = {e.workspace_root for e in run.agent.tool_registry if e.spec.required_ops} - {None}
        lender = parent if self.borrowed else None
        root = (
            workspace or (lender and lender.workspace) or getattr(self.env, "workspace_root", None)
        )
        root = root or (roots.pop() if len(roots) == 1 and not self.env else None)
        self.workspace: str | None = os.path.realpath(str(root)) if root else None
        self.former_workspaces: list[str] = [*parent.former_workspaces] if parent else []
        if run.start.record:  # tools may have their roots there, though it has moved since
            self.former_workspaces += run.start.record._workspaces
        check_workspaces(run, self.env, map(str, [self.workspace] if self.workspace else roots))
        self.snapshots = WorkspaceHistory(run)
        self.declared: ToolRegistry = run.agent._tools_in(self.workspace if self.env else None)
        self.tools = ToolRegistry().include(self.declared)
        self.specs: list[ToolSpec] = self.tools.specs
        self.saved_env: Any = None
        self.files: str | None = None
        self.observed: dict[str, Any] = {}
        self.is_terminal = False
        self._found: dict[str, Any] = {}
        self.is_observable = False
        self.last_step: EnvStepResult | None = None
        self.is_live = False
        self._lock, self._starting = threading.Lock(), threading.RLock()
        self.cleanup = ExitStack()
        self._own_hosts: dict[str, Env] = {}

    def open(self) -> None:
        gate, task = self._run.gate, self._run.task
        if self._run.checks_task:
            gate.perform(Effect("setup", "task", self._check_task, repeatable=True))
        extras: dict[str, Any] = {}

        def start() -> dict[str, Any]:
            for message in self._run.start.warnings:
                self.warn(message)
            if self._run.start.is_branch and self.workspace:
                self.snapshots.rewind_branch(self.workspace, self.files)
            self.go_live()
            extras.update(self.save_files())
            return self._found

        result = gate.settle(Effect("setup", "start", start, task.id, repeatable=True), extras)
        found, self.files = result["value"], result.get("files")
        discovered = [revive(ToolSpec, spec) for spec in found.get("tools", ())]
        self.specs = self.specs + discovered
        for spec in () if self.is_live else discovered:
            self.tools.register(BaseTool(spec))  # stands in until the run goes live
        self.is_observable = found.get("observable", False)
        self._see(found.get("observation", {}))

    def go_live(self) -> None:
        if self.is_live:
            return
        run = self._run
        with self._starting, entered(Scope(run, "setup", Leaf("setup"))):
            if not self.is_live:
                if self._parent:
                    self._parent.go_live()
                run.meter.start_clock()
                self._take_new_time_limit()
                in_time(self._start, run.seconds_left(), "the start of its env and tools")

    def close(self) -> None:
        with entered(Scope(self._run, "teardown", Leaf("setup"))):
            on_the_same_thread(self.cleanup.close, self._run.seconds_left())

    def observe(self) -> None:
        def look() -> dict[str, Any]:
            assert self.env is not None
            state = self._run.state
            terminal = bool(self.env.is_terminal(state, self.last_step))
            return {**vars(self.env.observe(state)), "terminal": terminal}

        if self.is_observable:
            seen = self._run.gate.perform(Effect("env", "observe", look, repeatable=True))
            self.is_terminal = seen["terminal"]
            self._see(seen["data"])

    @property
    def takes_actions(self) -> bool:
        return _overrides(self.env, "step")

    @property
    def notice_on_resume(self) -> str | None:
        """What the agent is told if its env cannot be brought back as it was."""
        starts_afresh = self.takes_actions and not _overrides(self.env, "restore")
        default = "The run was interrupted, and its environment has started afresh."
        return getattr(self.env, "lost_on_resume", None) or (default if starts_afresh else None)

    def step(self, action: Action) -> dict[str, Any]:
        """Live only: give the env an action that no tool has the name of."""
        assert self.env is not None
        step = functools.partial(self.env.step, action, self._run.state)
        outcome = self.last_step = in_time(step, self._run.seconds_left(), "this action")
        facts = {"observation": outcome.observation.data, "done": outcome.done}
        facts |= {"reward": outcome.reward, "info": outcome.info}
        return error_result(outcome.error, **facts) if outcome.error else facts

    def ops_for(self, entry: RegisteredTool) -> dict[str, Any]:
        """Live only: the ops that the tool has declared, narrowed to its root."""
        env = self._env_for(entry)
        ops: dict[str, Any] = {
            group: env and env.get_ops(group) for group in entry.spec.required_ops
        }
        if self.env and (folder := self._folder_of(entry)) != ".":
            return {g: o.within(folder) if hasattr(o, "within") else o for g, o in ops.items()}
        return ops

    def env_if_changed(self) -> dict[str, Any]:
        if not (self.is_live and self.env and _overrides(self.env, "snapshot")):
            return {}
        snapshot = to_data(on_the_same_thread(self.env.snapshot, self._run.seconds_left()))
        return {} if snapshot == self.saved_env else {"env": snapshot}

    def keep_env(self, snapshot: Any) -> None:
        self.saved_env = snapshot
        if self._parent and self.borrowed:
            self._parent.keep_env(snapshot)

    def save_files(self) -> dict[str, str]:
        """Live only: save the workspace, if the run keeps snapshots."""
        if not (self._run.engine.snapshots and self.workspace and self._run.run_dir):
            return {}
        self.files = self.snapshots.store.save(self.workspace)
        return {"files": self.files}

    def warn(self, message: str) -> None:
        self._run.emit("warning", {"message": message})

    def _see(self, data: dict[str, Any]) -> None:
        if data != self.observed:
            self.observed, self._run.conversation.carried.env_is_news = data, True

    def _take_new_time_limit(self) -> None:
        """A resume's limits hold from the next step, but the rest of this one needs time too."""
        run = self._run
        for resume in run.replay.resumes if run.replay else ():
            if seconds := resume["limits"].get("max_runtime_seconds"):
                run.meter.budget.max_runtime_seconds = seconds

    def _start(self) -> None:
        self._run.recall.catch_up()
        try:
            self._found = self._start_env() | self._start_toolsets()
        except QitosRuntimeError:
            raise
        except Exception as error:
            raise EnvError(f"Setting up failed: {describe_error(error)}") from error
        for entry in self.tools:
            self._check_ops(entry)
        _stop_if_abandoned()
        self.is_live = True
        warn_of_lost_secrets(self._run)

    def _start_env(self) -> dict[str, Any]:
        env = self.env
        if env is None:
            return {}
        if self.borrowed:
            first = env.observe(self._run.state)
        else:
            self.cleanup.callback(env.close)
            first = env.reset(task=self._run.task, workspace=self.workspace)
            self._warn_if_afresh(env)
        if self.saved_env is not None and _overrides(env, "restore"):
            env.restore(self.saved_env)
            first = env.observe(self._run.state)
        observable = any(_overrides(env, name) for name in ("observe", "step", "is_terminal"))
        return {"observation": first.data if first else {}, "observable": observable}

    def _warn_if_afresh(self, env: Env) -> None:
        """Its actions are not taken again, since they may have effects outside it."""
        record = self._run.start.record
        if not (self._run.step_id or (record and record.steps)):
            return
        from qitos.core.host import HostEnv

        name = type(env).__name__
        if lost := getattr(env, "lost_on_resume", None):
            self.warn(f"The env {name} is not as the run left it. {lost}")
        elif type(env) is not HostEnv and not _overrides(env, "restore"):
            self.warn(
                f"The env {name} starts afresh, and not from where the run had brought it. "
                "Give it snapshot() and restore() to go on from there."
            )

    def _start_toolsets(self) -> dict[str, Any]:
        run = self._run
        context = {
            "run_id": run.run_id,
            "task": run.task,
            "env": self.env,
            "workspace": self.workspace,
        }
        tools = ToolRegistry().include(self.declared)
        known = len(tools.specs)
        _stop_if_abandoned()
        tools.setup(context)
        self.cleanup.callback(tools.teardown, context)
        self.tools = tools
        return {"tools": tools.specs[known:]}

    def _check_ops(self, entry: RegisteredTool) -> None:
        for group in entry.spec.required_ops:
            env = self._env_for(entry)
            if env is None or not env.has_ops(group):
                lack = (
                    f"the env {type(env).__name__} has none"
                    if env
                    else "the run has no env or workspace"
                )
                raise MissingOps(f'The tool "{entry.spec.name}" needs "{group}" ops, and {lack}.')
        if self.env and entry.spec.required_ops:
            self._folder_of(entry)

    def _env_for(self, entry: RegisteredTool) -> Env | None:
        root = entry.workspace_root
        if self.env or not root or not entry.spec.required_ops:
            return self.env
        with self._lock:
            if root not in self._own_hosts:
                host = self._own_hosts[root] = create("env", "host", workspace_root=root)
                self.cleanup.callback(host.close)
                host.reset(task=self._run.task)
            return self._own_hosts[root]

    def _folder_of(self, entry: RegisteredTool) -> str:
        """Where a tool's own root lies in the env's workspace."""
        root = entry.workspace_root
        if root in (None, ".") or not self.workspace:
            return "."
        path = Path(os.path.realpath(str(root)))
        for base in (self.workspace, *self.former_workspaces):
            if path.is_relative_to(base):
                return path.relative_to(base).as_posix()
        raise ConfigError(
            f'The tool "{entry.spec.name}" has the workspace_root {root}, which is outside the '
            f"run's workspace {self.workspace}. Leave it out, or choose a folder inside."
        )

    def _check_task(self) -> None:
        task = self._run.task
        if self._run.step_id > 0:  # a fork's files are as the agent has left them
            return
        if problems := task.problems(self.workspace):
            raise InvalidTask(" ".join(problems))
        for resource in task.resources:
            if resource.mount_to and (source := resource.locate(self.workspace)):
                self._mount(source, resource.mount_to)

    def _mount(self, source: str, mount_to: str) -> None:
        target = Path(os.path.realpath(Path(self.workspace or ".", mount_to)))
        if not self.workspace or not target.is_relative_to(self.workspace):
            raise InvalidTask(f'mount_to "{mount_to}" must be a place inside the run\'s workspace.')
        if target.exists() and (self._run.start.snapshot or target.samefile(source)):
            return
        target.parent.mkdir(parents=True, exist_ok=True)
        if os.path.isdir(source):
            shutil.copytree(source, target, symlinks=True, dirs_exist_ok=True)
        else:
            shutil.copy(source, target)


def _overrides(env: Env | None, method: str) -> bool:
    return getattr(type(env), method, None) not in (None, getattr(Env, method))
