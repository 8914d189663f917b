"""Makes commands end with the run that started them, however it ends.

Beside each command waits a warden: a shell, in a session of its own, that reads a pipe from this
process. The system closes the pipe when this process dies, and the warden then ends the command's
tree. Until it has, it holds a lock on the run's folder, which a resume waits for.
"""

from __future__ import annotations

import contextvars
import fcntl
import os
import subprocess
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from io import FileIO

from qitos.core._unshared import Folder, no_fork, open_folder, unshared
from qitos.core.host import _process_tree
from qitos.core.host._process_tree import _start_of, _Tree

# A shell starts in a millisecond, so Python is started only if there is work for it.
_SCRIPT = """
trap '' HUP INT TERM
while read -r facts; do set -- "$@" $facts; done
exec "$@"
"""
_ENDER = (sys.executable, "-I", "-S", os.path.abspath(_process_tree.__file__))
_MARK_DESCRIPTOR = 100  # or the next that is free: above those that scripts use by number


class Custody:
    """A run's hold on its commands. A run that another has started is ``outer``'s too."""

    def __init__(self, run_dir: Callable[[], str | None], outer: Custody | None) -> None:
        self._run_dir, self._outer = run_dir, outer
        self.outermost: Custody = outer.outermost if outer else self
        self._folder: Folder | None = None
        self._is_over = False
        self.leftovers: set[Callable[[], None]] = set()  # each stops a command that still runs
        self._lock = threading.Lock()

    def locks(self, copies: ExitStack) -> list[int]:
        """The locked folders of this run and those around it, open until ``copies`` is closed."""
        with self._lock:
            if not (self._folder or self._is_over) and (run_dir := self._run_dir()):
                with suppress(FileNotFoundError):  # nobody can resume a run that was deleted
                    self._folder = open_folder(run_dir)
                    fcntl.flock(self._folder, fcntl.LOCK_SH)
            own = [os.dup(self._folder.fileno())] if self._folder else []
        for descriptor in own:
            copies.callback(os.close, descriptor)
        return own + (self._outer.locks(copies) if self._outer else [])

    def end_leftovers(self) -> None:
        with ExitStack() as stack:
            for stop in list(self.leftovers):
                stack.callback(stop)

    def release(self) -> None:
        with self._lock:
            folder, self._folder, self._is_over = self._folder, None, True
        if folder:
            folder.close()


_custody: contextvars.ContextVar[Custody | None] = contextvars.ContextVar(
    "qitos.custody", default=None
)
current_custody = _custody.get
_in_progress: set[Custody] = set()
os.register_at_fork(after_in_child=_in_progress.clear)


@contextmanager
def in_custody(run_dir: Callable[[], str | None]) -> Iterator[Custody]:
    """Commands that are started inside this belong to the run whose folder is ``run_dir()``."""
    token = _custody.set(custody := Custody(run_dir, _custody.get()))
    _in_progress.add(custody)
    try:
        yield custody
    finally:
        _in_progress.discard(custody)
        _custody.reset(token)
        custody.release()


@contextmanager
def ending_commands() -> Iterator[None]:
    """A block at whose end every command that was started in it, and still runs, is ended."""
    with in_custody(lambda: None) as custody:
        try:
            yield
        finally:
            custody.end_leftovers()


class Warden:
    """Watches one command, which is started after it, in a new session and with its marks."""

    def __init__(self) -> None:
        self._tree = _Tree(variable=f"QITOS_MARK_{os.urandom(8).hex()}", spared=os.getsid(0))
        self.variables = {self._tree.variable: "1"}
        # A thread that a tool has started by itself may be working for any run.
        runs = [custody] if (custody := current_custody()) else list(_in_progress)
        with no_fork, ExitStack() as copies:
            reading, writing = os.pipe()
            copies.callback(os.close, reading)
            self._lifeline = unshared(lambda: FileIO(writing, "w"))
            locks = [lock for run in runs for lock in run.locks(copies)]
            self._shell = subprocess.Popen(
                ["/bin/sh", "-c", _SCRIPT, "qitos-warden", *_ENDER, self._tree.variable],
                cwd="/",
                env={name: os.environ[name] for name in ["LD_LIBRARY_PATH"] if name in os.environ},
                stdin=reading,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                pass_fds=locks,
                start_new_session=True,
            )
        self._learn(since=_start_of(self._shell.pid), spared=self._tree.spared)

    @contextmanager
    def starting(self) -> Iterator[int]:
        """Yield a descriptor to pass on, which marks a process that has cleared its variables."""
        try:
            with unshared(_dead_pipe) as mark:
                self._learn(descriptor=mark.fileno(), pipe=os.fstat(mark.fileno()).st_ino)
                yield mark.fileno()
        except BaseException:  # Ctrl-C may come when the command has begun
            self.end_all()
            raise

    def watch(self, leader: int) -> None:
        start = _start_of(leader)
        self._learn(leader=leader, leader_start=start, since=min(start, self._tree.since))

    def allow_cleanup(self, seconds: int) -> None:
        """The command cleans up and exits when its input closes, so give it time to."""
        self._tell(cleanup_seconds=seconds)

    def finds_any(self) -> bool:
        """Whether the command, or anything that it has started, still runs."""
        return bool(self._tree.groups())

    def end_all(self, reap: Callable[[], object] = lambda: None) -> None:
        self._tree.end(reap)
        self.dismiss()

    def dismiss(self) -> None:
        self._shell.kill()
        self._shell.wait()
        self._lifeline.close()

    def _learn(self, **facts: int) -> None:
        vars(self._tree).update(facts)
        self._tell(**facts)

    def _tell(self, **facts: int) -> None:
        line = " ".join(f"{name}={value}" for name, value in facts.items())
        self._lifeline.write(f"{line}\n".encode())


def _dead_pipe() -> FileIO:
    reading, writing = os.pipe()
    with FileIO(reading), FileIO(writing, "w"):
        return FileIO(fcntl.fcntl(reading, fcntl.F_DUPFD_CLOEXEC, _MARK_DESCRIPTOR))
