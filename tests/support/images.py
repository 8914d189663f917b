"""Container images made from this machine's own programs."""

import io
import re
import shutil
import subprocess
import tarfile

from support.programs import require_program


def import_image(name, links, files=()):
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


def busybox_image():
    return programs_image("localhost/qitos-test-busybox:1")


def programs_image(name, *programs, more=()):
    """Busybox and these programs, with their libraries, and ``more`` files."""
    require_program("busybox", *programs)
    applets = subprocess.check_output(["busybox", "--list"], text=True).split()
    links = {f"bin/{applet}": "busybox" for applet in applets if applet != "busybox"}
    files = {(shutil.which(program), f"bin/{program}") for program in ("busybox", *programs)}
    for program in programs:
        needed = subprocess.check_output(["ldd", shutil.which(program)], text=True)
        files |= {(path, path[1:]) for path in re.findall(r"(/\S+) \(0x", needed)}
    return import_image(name, links, [*more, *sorted(files)])
