"""A run's env and toolsets. They start at the first live effect, so a rerun needs neither."""

from __future__ import annotations

import functools
import os
import threading
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from qitos.core._revive import revive
from qitos.core._snapshot import clone
from qitos.core.action import Action
from qitos.core.data import to_data
from qitos.core.effects import ActiveRun, Effect, Leaf, Scope, _stop_if_abandoned, entered
from qitos.core.env import Env
from qitos.core.errors import ConfigError, EnvError, QitosRuntimeError, describe_error
from qitos.core.tool import BaseTool, ToolSpec
from qitos.core.tool_registry import RegisteredTool, ToolRegistry
from qitos.engine._journal.announcer import Announcer
from qitos.engine._journal.gate import Gate
from qitos.engine._journal.meter import Meter
from qitos.engine._journal.modes import Mode
from qitos.engine._journal.time_budget import in_time, on_the_same_thread
from qitos.engine._parts import Position, RunSetup
from qitos.engine._tools.env_choice import choose_env, with_env_spec
from qitos.engine._tools.env_fit import misfits
from qitos.engine._tools.episode import Episode, declared_actions, overrides, take_step
from qitos.engine._tools.past_calls import plan_rebuilding
from qitos.engine._tools.repeating import looks_different, repeat, report
from qitos.engine._tools.task_check import prepare_task
from qitos.engine._tools.workspace import WorkspaceHistory, check_workspaces
from qitos.plugins import create
from qitos.tracing._files import Event


class MissingOps(QitosRuntimeError):
    """A tool needs ops that the env lacks."""


class RunEnvironment:
    """The env, workspace and tools of one run. They start at the first live effect.

    A child run with no env borrows its ``parent``'s, and does not close it.
    """

    def __init__(
        self,
        run: ActiveRun,
        setup: RunSetup,
        position: Position,
        mode: Mode,
        announcer: Announcer,
        meter: Meter,
        parent: RunEnvironment | None,
        on_going_live: Callable[[], None],
    ) -> None:
        self._run, self._setup, self._position, self._mode = run, setup, position, mode
        self._announcer, self._meter, self._on_going_live = announcer, meter, on_going_live
        self.task = with_env_spec(setup.task, setup.settings)
        env, workspace = choose_env(setup.task, setup.settings)
        self._parent, self._lender = parent, parent if env is None else None
        self.env: Env | None = self._lender.env if self._lender else env
        self.episode: Episode = self._lender.episode if self._lender else Episode()
        self.workspace: str | None = self._choose_workspace(mode.workspace or workspace)
        inherited: list[str] = parent.former_workspaces if parent else []
        self.former_workspaces: list[str] = [*inherited, *mode.former_workspaces]
        self._cleanup = ExitStack()
        self.snapshots = WorkspaceHistory(setup, mode, announcer.warn, self._cleanup)
        self.declared: ToolRegistry = setup.agent._tools_in(self.workspace if self.env else None)
        self.tools = ToolRegistry().include(self.declared)
        self.specs: list[ToolSpec] = [setup.deps.bind(entry).spec for entry in self.tools]
        self._past = mode.past
        self._rebuilding = plan_rebuilding(self._past, self.env, self.tools)
        self.saved_env: Any = None
        self.files: str | None = None
        self.is_terminal = self.is_observable = self.is_live = False
        self._found: dict[str, Any] = {}
        self._lock, self._starting = threading.Lock(), threading.RLock()
        self._own_hosts: dict[str, Env] = {}

    @property
    def borrowed(self) -> bool:
        return self._lender is not None

    @property
    def has_actions(self) -> bool:
        return overrides(self.env, "step") or overrides(self.env, "declare_actions")

    @property
    def takes_any_action(self) -> bool:
        """An env that declares no actions is given each call that names no tool."""
        return self.has_actions and not overrides(self.env, "declare_actions")

    @property
    def notice_on_resume(self) -> str | None:
        """What the agent is told if its env cannot be brought back as it was."""
        if self._rebuilding.calls:
            return None
        starts_afresh = self.has_actions and not overrides(self.env, "restore")
        default = "The run was interrupted, and its environment has started afresh."
        return getattr(self.env, "lost_on_resume", None) or (default if starts_afresh else None)

    def open(self, gate: Gate) -> None:
        if self._setup.checks_task:
            gate.perform(Effect("setup", "task", self._check_task, repeatable=True))
        extras: dict[str, Any] = {}

        def start() -> dict[str, Any]:
            for message in self._mode.warnings:
                self._announcer.warn(message)
            if self._mode.is_branch and self.workspace:
                self.snapshots.rewind_branch(self.workspace, self.files)
            self.go_live()
            extras.update(self.save_files())
            return self._found

        result = gate.settle(Effect("setup", "start", start, self.task.id, repeatable=True), extras)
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
        with self._starting, entered(Scope(self._run, "setup", Leaf("setup"))):
            if not self.is_live:
                if self._parent:
                    self._parent.go_live()
                self._meter.start_clock()
                self._take_new_time_limit()
                in_time(self._start, self._meter.seconds_left(), "the start of its env and tools")

    def close(self) -> None:
        with entered(Scope(self._run, "teardown", Leaf("setup"))):
            on_the_same_thread(self._cleanup.close, self._meter.seconds_left())

    def observe(self) -> None:
        def look() -> dict[str, Any]:
            assert self.env is not None
            state = self._position.state
            terminal = bool(self.env.is_terminal(state, self.episode.last_step))
            return {**vars(self.env.observe(state)), "terminal": terminal}

        if self.is_observable:
            seen = self._run.perform(Effect("env", "observe", look, repeatable=True))
            self.is_terminal = seen["terminal"]
            self._see(seen["data"])

    def step(self, action: Action) -> dict[str, Any] | str:
        """Live only: give the env an action that no tool has the name of."""
        assert self.env is not None
        step = functools.partial(self.env.step, action, self._position.state)
        return take_step(self.env, lambda: in_time(step, self._meter.seconds_left(), "this action"))

    def ops_for(self, entry: RegisteredTool) -> dict[str, Any]:
        """Live only: the ops that the tool has declared, narrowed to its root."""
        env = self._env_for(entry)
        ops: dict[str, Any] = {
            group: env and env.get_ops(group) for group in entry.spec.required_ops
        }
        if self.env and (folder := self._folder_of(entry)) != ".":
            return {g: o.within(folder) if hasattr(o, "within") else o for g, o in ops.items()}
        return ops

    def changes(self, leaf: Leaf, may_have_changed: bool) -> dict[str, Any]:
        """Live only: what an effect has done to the env, as fields of its result."""
        steps = self.episode.steps_in(leaf, self.env)
        changes: dict[str, Any] = {"env_steps": steps} if steps else {}
        if (may_have_changed or steps) and self.is_live and overrides(self.env, "snapshot"):
            assert self.env is not None
            snapshot = to_data(on_the_same_thread(self.env.snapshot, self._meter.seconds_left()))
            changes |= {} if snapshot == self.saved_env else {"env": snapshot}
        return changes

    def keep(self, result: Event) -> None:
        """Take on the ``changes`` in a result, live or recorded."""
        for step in result.get("env_steps", ()):
            self.episode.add(step)
        if "env" in result:
            self.saved_env = result["env"]
            if self._lender:
                self._lender.keep({"env": result["env"]})

    def save_files(self) -> dict[str, str]:
        """Live only: save the workspace, if the run keeps snapshots."""
        if not (self._setup.settings.snapshots and self.workspace and self._mode.journal.run_dir):
            return {}
        self.files = self.snapshots.store.save(self.workspace)
        return {"files": self.files}

    def _choose_workspace(self, given: str | None) -> str | None:
        tools = self._setup.agent.tool_registry
        roots = {entry.workspace_root for entry in tools if entry.spec.required_ops} - {None}
        root = given or (self._lender and self._lender.workspace)
        root = root or getattr(self.env, "workspace_root", None)
        root = root or (roots.pop() if len(roots) == 1 and not self.env else None)
        workspace = os.path.realpath(str(root)) if root else None
        if not self._parent:
            check_workspaces(self._mode, self.env, map(str, [workspace] if workspace else roots))
        return workspace

    def _see(self, data: dict[str, Any]) -> None:
        if data != self._position.observed:
            self._position.observed, self._position.carried.env_is_news = data, True

    def _take_new_time_limit(self) -> None:
        """A resume's limits hold from the next step, but the rest of this one needs time too."""
        for resume in self._mode.resumes:
            if seconds := resume["limits"].get("max_runtime_seconds"):
                self._meter.budget.max_runtime_seconds = seconds

    def _start(self) -> None:
        self._on_going_live()
        try:
            self._found = self._start_env() | self._start_toolsets()
            self._found |= self._rebuild()
        except QitosRuntimeError:
            raise
        except Exception as error:
            raise EnvError(f"Setting up failed: {describe_error(error)}") from error
        for entry in self.tools:
            self._check_ops(entry)
        if self.env and not self.borrowed:
            for message in misfits(self.env, self.task, self.tools):
                self._announcer.warn(message)
        _stop_if_abandoned()
        self.is_live = True

    def _rebuild(self) -> dict[str, Any]:
        """Bring a fork's env to where its parent had it. Returns what the agent is to see."""
        plan, at = self._rebuilding, self._position
        if not self._past:
            return {}
        rewinds = bool(plan.calls and self.workspace and self._past.has_files)
        if rewinds:
            first = next(event["files"] for event in self._past.trace.events if "files" in event)
            self.snapshots.store.restore(first, str(self.workspace))
        differing = list(repeat(plan.calls, self, at.state, self._run.run_id))
        if rewinds and self.files:  # with all that plain Python tools have written
            self.snapshots.store.restore(self.files, str(self.workspace))
        found = {"observation": self.env.observe(at.state).data} if self.env and plan.calls else {}
        is_unlike = not plan.problem and looks_different(self._past, self, self._found | found)
        report(plan, differing, is_unlike, self._past.step, self._announcer)
        return {"observation": at.observed} if self.env and self._past.is_ahead else found

    def _start_env(self) -> dict[str, Any]:
        env = self.env
        if env is None:
            return {}
        if self.borrowed:
            first = env.observe(self._position.state)
        else:
            self._cleanup.callback(env.close)
            first = env.reset(task=self.task, workspace=self.workspace)
            self._warn_if_afresh(env)
        if self.saved_env is not None and overrides(env, "restore"):
            env.restore(clone(self.saved_env))  # the env may keep its lists, and change them
            first = env.observe(self._position.state)
        observable = self.has_actions or overrides(env, "observe") or overrides(env, "is_terminal")
        return {"observation": first.data if first else {}, "observable": observable}

    def _warn_if_afresh(self, env: Env) -> None:
        """Its actions are not taken again, since they may have effects outside it."""
        if self._rebuilding.calls or not (self._position.step_id or self._mode.has_recorded_steps):
            return
        name = type(env).__name__
        is_only_files = "_is_only_files" in vars(type(env))  # a subclass may hold more
        if lost := getattr(env, "lost_on_resume", None):
            self._announcer.warn(f"The env {name} is not as the run left it. {lost}")
        elif not is_only_files and not overrides(env, "restore"):
            self._announcer.warn(
                f"The env {name} starts afresh, and not from where the run had brought it. "
                "Give it snapshot() and restore() to go on from there."
            )

    def _start_toolsets(self) -> dict[str, Any]:
        context = {
            "run_id": self._run.run_id,
            "task": self.task,
            "env": self.env,
            "workspace": self.workspace,
        }
        tools = ToolRegistry().include(self.declared)
        known = len(tools.specs)
        _stop_if_abandoned()
        tools.setup(context)
        self._cleanup.callback(tools.teardown, context)
        for action in declared_actions(self.env, lambda: self._position.state):
            tools.register(action)
        self.tools = tools
        return {"tools": [self._setup.deps.bind(entry).spec for entry in tools][known:]}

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
                self._cleanup.callback(host.close)
                host.reset(task=self.task)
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
        starts_anew = self._past and self._past.may_repeat and not self._past.has_files
        if self._position.step_id == 0 or starts_anew:  # else the files are as the agent left them
            prepare_task(self.task, self.workspace, keeps_files=self._mode.snapshot is not None)
