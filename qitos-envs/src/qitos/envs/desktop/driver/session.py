"""The programs that make up a private desktop."""

from __future__ import annotations

import os
import random
import shutil
import signal
import struct
import subprocess
import tempfile
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path

from . import DesktopError
from .xlib import xdotool

_START_SECONDS = 30
_STOP_SECONDS = 2
_SERVICES = "/usr/share/dbus-1/accessibility-services"

# One bus is both the session's and the accessibility bus. It can start the registry and nothing
# else, so no desktop service of the machine is launched or reached.
_BUS_CONFIG = """<busconfig>
  <listen>unix:path={folder}/bus</listen>
  <auth>EXTERNAL</auth>
  <servicedir>{services}</servicedir>
  <limit name="max_replies_per_connection">50000</limit>
  <policy context="default">
    <allow send_destination="*" eavesdrop="true"/><allow eavesdrop="true"/><allow own="*"/>
  </policy>
</busconfig>"""
# Blinking and fading would make every screenshot a new image.
_GTK_SETTINGS = """[Settings]
gtk-cursor-blink=false
gtk-enable-animations=false
gtk-overlay-scrolling=false
"""


class Session:
    def __init__(self) -> None:
        self._folder: Path | None = None
        self._servers: list[subprocess.Popen[bytes]] = []
        self._apps: list[subprocess.Popen[bytes]] = []

    def start_private(self, size: Sequence[int], meanwhile: Callable[[], object]) -> dict[str, str]:
        """Start an X server, a bus and a window manager. Returns the variables that reach them."""
        if not os.path.isdir(_SERVICES):
            raise DesktopError("AT-SPI is missing. Install it with: apt install at-spi2-core")
        folder = self._folder = Path(tempfile.mkdtemp(prefix="qitos-desktop-", dir="/tmp"))
        for name in ("DISPLAY", "WAYLAND_DISPLAY", "SESSION_MANAGER"):
            os.environ.pop(name, None)
        variables = _private_home(folder)
        variables["DISPLAY"] = self._start_x(variables["XAUTHORITY"], size, meanwhile)
        os.environ.update(variables)
        (folder / "bus.conf").write_text(_BUS_CONFIG.format(folder=folder, services=_SERVICES))
        bus = ["dbus-daemon", f"--config-file={folder}/bus.conf", "--print-address"]
        manager = ["openbox", "--sm-disable", "--startup", "echo ready"]
        starting = {argv[0]: self._spawn(argv) for argv in (bus, manager)}  # side by side
        for name, server in starting.items():
            if not self._is_ready(server):
                raise DesktopError(f"{name} did not start: {self._log()}")
        return variables

    def launch(self, command: str) -> None:
        """Start an application and wait for its window."""
        before = _windows()
        with tempfile.TemporaryFile() as log:
            app = subprocess.Popen(
                command, shell=True, stdin=subprocess.DEVNULL, stdout=log, stderr=log
            )
            self._apps.append(app)
            deadline = time.monotonic() + _START_SECONDS
            while not _windows() - before:
                if app.poll() or time.monotonic() > deadline:
                    log.seek(0)
                    said = log.read(500).decode(errors="replace").strip()
                    raise DesktopError(f'"{command}" opened no window. Is it installed? {said}')
                time.sleep(0.02)

    def check(self) -> None:
        if any(server.poll() is not None for server in self._servers):
            raise DesktopError("One of the desktop's servers has ended.")

    def close(self) -> None:
        """End our process group, and with it all that was started. We ignore the signal."""
        if os.getpgrp() == os.getpid():
            os.killpg(0, signal.SIGTERM)
        for child in (*self._apps, *self._servers):
            child.terminate()
            with suppress(subprocess.TimeoutExpired):
                child.wait(_STOP_SECONDS)
            child.kill()
        if self._folder is not None:
            shutil.rmtree(self._folder, ignore_errors=True)

    def _start_x(self, authority: str, size: Sequence[int], meanwhile: Callable[[], object]) -> str:
        """Far from the low numbers that real displays have, and with no socket file or lock."""
        for _ in range(3):
            number = random.randrange(1000, 50000)
            Path(authority).write_bytes(_authority_record(number))
            screen = ["-screen", "0", f"{size[0]}x{size[1]}x24", "-noreset", "-auth", authority]
            private = ["-nolisten", "tcp", "-nolisten", "unix", "-displayfd", "1"]
            server = self._spawn(["Xvfb", f":{number}", *screen, *private])
            meanwhile()
            if self._is_ready(server):
                return f":{number}"
        raise DesktopError(f"Xvfb did not start: {self._log()}")

    def _spawn(self, argv: Sequence[str]) -> subprocess.Popen[bytes]:
        """Start a server that prints a line when it is ready."""
        assert self._folder is not None
        with open(self._folder / "log", "ab") as log:
            server = subprocess.Popen(
                argv, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=log
            )
        self._servers.append(server)
        return server

    def _is_ready(self, server: subprocess.Popen[bytes]) -> bool:
        assert server.stdout is not None
        if server.stdout.readline():
            return True
        self._servers.remove(server)
        server.wait()
        return False

    def _log(self) -> str:
        assert self._folder is not None
        return (self._folder / "log").read_text(errors="replace")[-500:].strip()


def _windows() -> set[str]:
    return set(xdotool("search", "--onlyvisible", "--name", ".", check=False).split())


def _private_home(folder: Path) -> dict[str, str]:
    """A home of its own, or a browser would hand its window to the one that the user has open."""
    home, bus = folder / "home", f"unix:path={folder}/bus"
    for version in ("3.0", "4.0"):
        (home / f".config/gtk-{version}").mkdir(parents=True)
        (home / f".config/gtk-{version}/settings.ini").write_text(_GTK_SETTINGS)
    return {
        "HOME": str(home),
        "XDG_CONFIG_HOME": f"{home}/.config",
        "XDG_CACHE_HOME": f"{home}/.cache",
        "XDG_DATA_HOME": f"{home}/.local/share",
        "XDG_STATE_HOME": f"{home}/.local/state",
        "XDG_RUNTIME_DIR": str(folder),
        "XDG_SESSION_TYPE": "x11",
        "XAUTHORITY": f"{folder}/authority",
        "WAYLAND_DISPLAY": f"{folder}/no-wayland",
        "DBUS_SESSION_BUS_ADDRESS": bus,
        "AT_SPI_BUS_ADDRESS": bus,
        "GDK_BACKEND": "x11",
        "GSETTINGS_BACKEND": "memory",
        "QT_QPA_PLATFORM": "xcb",
        "QT_LINUX_ACCESSIBILITY_ALWAYS_ON": "1",
        "ACCESSIBILITY_ENABLED": "1",
        "NO_AT_BRIDGE": "0",
    }


def _authority_record(display: int) -> bytes:
    """An Xauthority entry for any host name, with a fresh cookie."""
    fields = (b"", str(display).encode(), b"MIT-MAGIC-COOKIE-1", os.urandom(16))
    return b"\xff\xff" + b"".join(struct.pack(">H", len(field)) + field for field in fields)
