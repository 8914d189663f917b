"""A desktop as an env: our side of the conversation with ``driver``."""

from __future__ import annotations

import base64
import dataclasses
import json
import os
import shutil
import sys
import threading
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Self

from qitos.envs._tmux_terminal import TmuxTerminal
from qitos.envs.backend import Backend, require_programs, running
from qitos.envs.container import ContainerEnv
from qitos.sdk import (
    CommandResult,
    ConfigError,
    Env,
    EnvError,
    EnvObservation,
    GuiAction,
    GuiOps,
    HostEnv,
    Process,
    ProcessOps,
    ToolError,
    image_part,
    install_command,
)

if TYPE_CHECKING:
    from qitos.sdk import Task

IMAGE = "localhost/qitos-desktop"

_FOLDER = os.path.dirname(os.path.realpath(__file__))
_RUN_DRIVER = f"import sys; sys.path[0] = {_FOLDER!r}; from driver.main import main; main()"
_PROGRAMS = {"Xvfb": "xvfb", "openbox": "openbox", "dbus-daemon": "dbus", "xdotool": "xdotool"}
_START_SECONDS = 120
_ANSWER_SECONDS = 30
_SECONDS_PER_CHARACTER = 0.1


class DesktopEnv(Env, GuiOps):
    """Offers ``gui``, ``terminal``, ``file`` and ``process`` ops, all on the same desktop.

    Args:
        provider: ``xvfb`` for a private X server on this machine, ``container`` for one in a
            container (a mapping may add the container's options), or ``{use: display, display:
            ":0"}`` for an X server that is already running.
        workspace_root: The folder in which applications and the terminal start.
        apps: Shell commands to start. Each must open a window.
        screen_size: The width and height of a private screen.
        max_screenshot_size: A larger screen is scaled down to fit, with all its coordinates.
        settle: For how many seconds the screen must be still before it is observed.
        accessibility: Whether to read the accessibility tree. Without it the list is empty.
    """

    lost_on_resume = (
        "The desktop was restarted: its windows, unsaved work and terminal are gone. "
        "Look at the screen before you go on."
    )

    def __init__(
        self,
        provider: str | Mapping[str, Any] = "xvfb",
        workspace_root: str | os.PathLike[str] = ".",
        *,
        apps: Sequence[str] = (),
        screen_size: tuple[int, int] = (1280, 800),
        max_screenshot_size: tuple[int, int] | None = (1280, 800),
        settle: float = 0.3,
        accessibility: bool = True,
    ) -> None:
        if not all(16 <= side <= 8192 for side in (*screen_size, *(max_screenshot_size or ()))):
            raise ConfigError("Each side of a screen or screenshot is from 16 to 8192 pixels.")
        if not 0 <= settle <= 10:
            raise ConfigError(f"settle is from 0 to 10 seconds, not {settle}.")
        self.inside, display = _build_provider(provider, os.fspath(workspace_root))
        self.workspace_root, self.isolated = self.inside.workspace_root, self.inside.isolated
        self.settle = settle
        self.terminal = TmuxTerminal()
        self._settings = {
            "display": display,
            "apps": [apps] if isinstance(apps, str) else list(apps),
            "accessibility": accessibility,
            "screen_size": screen_size,
            "max_screenshot_size": max_screenshot_size,
        }
        self._backend: Backend | None = None
        self._variables: dict[str, str] = {}
        self._lock = threading.Lock()
        self._requests = 0

    def reset(
        self, task: Task | None = None, workspace: str | None = None, **kwargs: Any
    ) -> EnvObservation:
        self.close()
        try:
            self._start_provider(task, workspace)
            self._start_desktop(self.inside.get_ops("process"))
            return self.observe()
        except BaseException:
            self.close()
            raise

    def observe(self, state: Any = None) -> EnvObservation:
        seen = self._request({"settle": self.settle}, _ANSWER_SECONDS + self.settle)
        return EnvObservation(
            {
                "screenshot": image_part(base64.b64decode(seen["screenshot"])),
                "screenshot_size": seen["size"],
                "accessibility_tree": seen["controls"],
                "terminal": self.terminal.screen(),
            }
        )

    def perform(self, action: GuiAction) -> None:
        timeout = _ANSWER_SECONDS + len(action.text) * _SECONDS_PER_CHARACTER
        self._request({"action": dataclasses.asdict(action)}, timeout)

    def has_ops(self, group: str) -> bool:
        return group in ("gui", "terminal") or self.inside.has_ops(group)

    def get_ops(self, group: str) -> Any:
        if group == "process":
            return _OnDesktop(self.inside.get_ops(group), lambda: self.variables)
        return {"gui": self, "terminal": self.terminal}.get(group) or self.inside.get_ops(group)

    @property
    def variables(self) -> dict[str, str]:
        """``DISPLAY`` and whatever else a program needs in order to open on this desktop."""
        running(self._backend, "desktop")
        return dict(self._variables)

    def close(self) -> None:
        backend, self._backend = self._backend, None
        try:
            self.terminal.close()
            if backend is not None:
                backend.close()
        finally:
            self.inside.close()
            folder = self._variables.pop("XDG_RUNTIME_DIR", None)
            if folder and not isinstance(self.inside, ContainerEnv):
                shutil.rmtree(folder, ignore_errors=True)  # still there if the driver was killed

    def _start_provider(self, task: Task | None, workspace: str | None) -> None:
        try:
            self.inside.reset(task, workspace or self.workspace_root)
        except EnvError as error:
            if f'"{IMAGE}" is not on this machine' not in str(error):
                raise
            build = f"podman build -t {IMAGE} -f {_FOLDER}/Containerfile {_FOLDER}"
            raise EnvError(f"The desktop's image is missing. Build it with: {build}") from error
        self.workspace_root = self.inside.workspace_root

    def _start_desktop(self, ops: ProcessOps) -> None:
        in_container = isinstance(self.inside, ContainerEnv)
        python = "python3" if in_container else sys.executable
        private = self._settings["display"] is None
        try:
            argv = [python, "-c", _RUN_DRIVER, json.dumps(self._settings)]
            self._backend = Backend("desktop", ops.start(argv, env={"LC_ALL": "C.UTF-8"}))
            said = self._backend.await_ready("variables ", _START_SECONDS)[-1]
            self._variables = json.loads(said.removeprefix("variables "))
            self.terminal.start(_OnDesktop(ops, lambda: self._variables))  # while the apps open
            self._backend.await_ready("ready", _START_SECONDS)
        except EnvError as error:
            programs = _PROGRAMS if private else {"xdotool": "xdotool"}
            require_programs(ops, "desktop", {**programs, python: "python3"})
            if "No module named" not in str(error):
                raise
            extra = install_command("qitos-envs", "desktop")
            remedy = "apt install python3-pil python3-jeepney" if in_container else extra
            raise EnvError(f"{error}. Install it with: {remedy}") from None

    def _request(self, request: dict[str, Any], timeout: float) -> dict[str, Any]:
        with self._lock:
            backend = running(self._backend, "desktop")
            self._requests += 1
            backend.send(json.dumps({"id": self._requests, **request}))
            prefix = f"reply {self._requests} "
            while not (line := backend.receive(timeout)).startswith(prefix):
                pass  # a library's warning, or the reply to a call that was cancelled
        reply: dict[str, Any] = json.loads(line.removeprefix(prefix))
        if "refused" in reply:
            raise ToolError(reply["refused"])
        return reply


def _build_provider(provider: str | Mapping[str, Any], root: str) -> tuple[Env, str | None]:
    """The env that the desktop runs in, and the display to use if it is not a private one."""
    from qitos.sdk import create

    options: dict[str, Any] = dict(provider) if isinstance(provider, Mapping) else {"use": provider}
    name = options.pop("use", None)
    if name == "container":
        options["read_only"] = [*options.get("read_only", ()), _FOLDER]
        return create("env", {"use": name, "image": IMAGE, **options}, workspace_root=root), None
    if name == "xvfb" and not options:
        return HostEnv(root), None
    if name == "display" and set(options) == {"display"} and options["display"]:
        return HostEnv(root), str(options["display"])
    raise ConfigError(
        f'The provider is xvfb, container or {{use: display, display: ":0"}}, not {provider!r}.'
    )


class _OnDesktop(ProcessOps):
    """Process ops whose commands open their windows on the env's display, not the user's."""

    def __init__(self, ops: ProcessOps, variables: Callable[[], Mapping[str, str]]) -> None:
        self._ops, self._variables = ops, variables

    def within(self, directory: str) -> Self:
        return type(self)(self._ops.within(directory), self._variables)

    @property
    def directory(self) -> str:
        return self._ops.directory

    def run(self, command: str | Sequence[str], **options: Any) -> CommandResult:
        return self._ops.run(command, **self._with_display(options))

    def start(self, command: str | Sequence[str], **options: Any) -> Process:
        return self._ops.start(command, **self._with_display(options))

    def _with_display(self, options: dict[str, Any]) -> dict[str, Any]:
        return {**options, "env": {**self._variables(), **(options.get("env") or {})}}
