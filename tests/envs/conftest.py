"""Images are imported from trees made here, since tests reach no registry."""

import io
import shutil
import subprocess
import sys
import tarfile
import uuid
from pathlib import Path

import psutil
import pytest

from support.programs import require_program


def _image(name, links, files=()):
    """Import the image once. It stays in podman's store, so a changed tree needs a new tag."""
    require_program("podman")
    if subprocess.run(["podman", "image", "exists", name]).returncode != 0:
        tree = io.BytesIO()
        with tarfile.open(fileobj=tree, mode="w", dereference=True) as archive:
            folder = tarfile.TarInfo("tmp")
            folder.type, folder.mode = tarfile.DIRTYPE, 0o1777
            archive.addfile(folder)
            for source, path in files:
                archive.add(source, path)
            for path, target in links.items():
                link = tarfile.TarInfo(path)
                link.type, link.linkname = tarfile.SYMTYPE, target
                archive.addfile(link)
        command = ["podman", "import", "--quiet", "-", name]
        subprocess.run(command, input=tree.getvalue(), check=True, capture_output=True)
    return name


@pytest.fixture(scope="session")
def busybox():
    """The spec of a container with neither bash nor Python."""
    require_program("busybox")
    applets = subprocess.check_output(["busybox", "--list"], text=True).split()
    links = {f"bin/{applet}": "busybox" for applet in applets if applet != "busybox"}
    files = [(shutil.which("busybox"), "bin/busybox")]
    image = _image("localhost/qitos-test-busybox:1", links, files)
    return {"use": "container", "program": "podman", "image": image}


@pytest.fixture(scope="session")
def full_container():
    """The spec of a container that borrows this machine's programs and this Python."""
    links = {name: f"usr/{name}" for name in ("bin", "sbin", "lib", "lib64")}
    settings = ["/etc/alternatives", "/etc/fonts", "/etc/xdg", "/etc/passwd", "/etc/ld.so.cache"]
    shown = {"/usr", sys.prefix, sys.base_prefix, *settings}
    return {
        "use": "container",
        "program": "podman",
        "image": _image("localhost/qitos-test-borrowed:1", links),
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
