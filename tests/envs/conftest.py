"""Images are imported from trees made here, since tests reach no registry."""

import sys
import uuid
from pathlib import Path

import psutil
import pytest

from support.images import busybox_image, import_image
from support.programs import require_program


@pytest.fixture(scope="session")
def busybox():
    """The spec of a container with neither bash nor Python."""
    return {"use": "container", "program": "podman", "image": busybox_image()}


@pytest.fixture(scope="session")
def full_container():
    """The spec of a container that borrows this machine's programs and this Python."""
    links = {name: f"usr/{name}" for name in ("bin", "sbin", "lib", "lib64")}
    settings = ["/etc/alternatives", "/etc/fonts", "/etc/xdg", "/etc/passwd", "/etc/ld.so.cache"]
    shown = {"/usr", sys.prefix, sys.base_prefix, *settings}
    return {
        "use": "container",
        "program": "podman",
        "image": import_image("localhost/qitos-test-borrowed:1", links),
        "read_only": sorted(path for path in shown if Path(path).exists()),
        "run_args": [f"--env=PATH={Path(sys.executable).parent}:/usr/bin"],
    }


@pytest.fixture
def workspace(tmp_path):
    (tmp_path / "workspace").mkdir()
    return tmp_path / "workspace"


@pytest.fixture
def spec(request):
    """An env's spec, by the name given in ``parametrize("spec", ..., indirect=True)``."""
    programs = {"sandbox": ["bwrap"], "tmux": ["tmux"], "desktop": DESKTOP_PROGRAMS}
    require_program(*programs.get(request.param, ()))
    if request.param in ("busybox", "full_container"):
        return request.getfixturevalue(request.param)
    return {"use": request.param} | ({"settle": 0} if request.param == "desktop" else {})


DESKTOP_PROGRAMS = ["Xvfb", "xdotool", "openbox", "dbus-daemon", "tmux", "mousepad"]


@pytest.fixture
def desktop_programs():
    require_program(*DESKTOP_PROGRAMS)


class Sleeper:
    """A command that can be told from every other process on the machine."""

    def __init__(self):
        self.seconds = f"300.{uuid.uuid4().int % 10**12}"
        self.command = f"sleep {self.seconds}"

    def running(self):
        lines = (process.info["cmdline"] for process in psutil.process_iter(["cmdline"]))
        return ["sleep", self.seconds] in lines


@pytest.fixture
def sleeper():
    return Sleeper()
