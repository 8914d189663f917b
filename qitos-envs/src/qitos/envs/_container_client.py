"""What podman or Docker is asked outside any container: to build an image, and to clear up."""

from __future__ import annotations

import hashlib
import os
import socket
import threading
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from qitos.sdk import CommandResult, EnvError, HostProcessOps

_SECONDS = 120
_BUILD_SECONDS = 3600
_builds: defaultdict[str, threading.Lock] = defaultdict(threading.Lock)


class Client:
    """``program``, which finds its helpers in ``path``."""

    def __init__(self, program: str, path: str) -> None:
        self.program, self._path = program, path
        self.is_podman = "podman" in os.path.basename(program)

    def build(self, source: str, options: Sequence[str]) -> str:
        """The image of a Dockerfile or its folder, named by what is in that folder."""
        path = Path(source).expanduser().resolve()
        dockerfile = path / "Dockerfile" if path.is_dir() else path
        if not dockerfile.is_file():
            raise EnvError(f'There is no Dockerfile at "{dockerfile}".')
        image = f"localhost/qitos-built:{_digest(dockerfile)}"
        with _builds[image]:
            if self._call("image", "inspect", image).returncode != 0:
                place = ["--tag", image, "--file", str(dockerfile), str(dockerfile.parent)]
                done = self._call("build", "--force-rm", *options, *place, timeout=_BUILD_SECONDS)
                if done.returncode != 0:
                    said = f"It took over {_BUILD_SECONDS} seconds." if done.timed_out else ""
                    said = said or f"{done.stdout[-1000:]}{done.stderr[-1000:]}".strip()
                    raise EnvError(f'The image of "{dockerfile}" could not be built. {said}')
        return image

    def working_folder(self, container: str) -> str:
        """The folder in which ``container`` was started."""
        done = self._call("container", "inspect", "--format={{.Config.WorkingDir}}", container)
        if done.returncode != 0:
            raise EnvError(f"The container ended as soon as it had started. {done.stderr}".strip())
        return done.stdout.removesuffix("\n") or "/"

    def remove_abandoned(self) -> None:
        """Remove our containers whose process is dead.

        A container ends by itself with its process, unless what clears up was killed as well.
        """
        listed = self._call("ps", "--all", f"--filter=label={own_label()}", "--format={{.Names}}")
        if names := [name for name in listed.stdout.split() if _is_abandoned(name)]:
            self._call("rm", "--force", *names)

    def _call(self, *arguments: str, timeout: float = _SECONDS) -> CommandResult:
        argv, variables = [self.program, *arguments], {"PATH": self._path}
        return HostProcessOps("/").run(argv, timeout=timeout, env=variables)


def new_name() -> str:
    return f"qitos-{os.getpid()}-{os.urandom(8).hex()}"


def own_label() -> str:
    """Says where the process id in a container's name means something. Engines can be shared."""
    namespace = 0
    with suppress(OSError):  # only Linux has them
        namespace = os.stat("/proc/self/ns/pid").st_ino
    return f"qitos.processes={socket.gethostname()}-{namespace}"


def _is_abandoned(name: str) -> bool:
    try:
        os.kill(int(name.split("-")[1]), 0)
    except ProcessLookupError:
        return True
    except (PermissionError, ValueError, IndexError):  # another user's, or renamed by its own
        pass
    return False


def _digest(dockerfile: Path) -> str:
    digest, context = hashlib.sha256(os.fsencode(dockerfile.name)), dockerfile.parent
    for path in sorted(context.rglob("*")):
        target = path.readlink() if path.is_symlink() else None
        digest.update(
            ascii((str(path.relative_to(context)), path.lstat().st_mode, target)).encode()
        )
        if path.is_file():
            with path.open("rb") as stream:
                digest.update(hashlib.file_digest(stream, "sha256").digest())
    return digest.hexdigest()[:32]
