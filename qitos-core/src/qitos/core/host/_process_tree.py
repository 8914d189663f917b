"""Finding and ending all that a command started. Each command leads a session of its own.

A warden runs this file as a script when its run dies, so it imports little and nothing of ours.
"""

from __future__ import annotations

import os
import signal
import sys
import time
from collections.abc import Callable
from contextlib import suppress

TYPE_CHECKING = False  # importing typing would double the script's start-up
if TYPE_CHECKING:
    import subprocess

_GRACE_SECONDS = 0.5
_KILL_SECONDS = 10.0  # a process may be slow to give back its memory, or be waiting for a disk
_EXEC_SECONDS = 0.5
_PARENT, _GROUP, _FLAGS, _START = 1, 2, 6, 19  # places in /proc/PID/stat, after the program's name
_HAS_NOT_EXECUTED = 0x40  # PF_FORKNOEXEC
# Rootless podman starts this once, for all of a user's containers.
_SHARED_HELPER = b"_PODMAN_PAUSE="


class _Tree:
    """The sessions of one command: its leader's, and those that its descendants have begun.

    An orphan in a session of its own is known by either mark that it has inherited: a
    ``variable``, or the ``pipe`` that is open as its ``descriptor``. Nothing that began before the
    clock tick ``since``, or that is in the session ``spared``, belongs to the command.
    """

    def __init__(
        self,
        *,
        leader: int = 0,
        leader_start: int = 0,
        variable: str = "",
        descriptor: int = 0,
        pipe: int = 0,
        since: int = 0,
        spared: int = 0,
    ) -> None:
        self.leader, self.leader_start = leader, leader_start
        self.variable, self.descriptor, self.pipe = variable, descriptor, pipe
        self.since, self.spared = since, spared
        self._found: dict[int, int] = {}  # sessions, each with the start of its leader

    def members(self) -> dict[int, list[bytes]]:
        """The status of each process that still runs, by its id."""
        sessions = _sessions()
        starts = {s: _start_of(s) for s in sessions if s not in (0, self.spared)}
        # An id that now has a leader with another start has gone to a stranger.
        known = {self.leader: self.leader_start, **self._found}
        ours = {s for s, start in starts.items() if s in known and start in (0, known[s])}
        young = {s for s, start in starts.items() if s in ours or not 0 < start < self.since}
        living = {s: _living(sessions[s]) for s in young}
        ours |= {s for s in young - ours if any(self._is_marked(*p) for p in living[s].items())}
        while True:
            members = {pid: status for s in ours for pid, status in living[s].items()}
            begun = {
                session
                for session in young - ours
                if any(int(status[_PARENT]) in members for status in living[session].values())
            }
            if not begun:
                self._found = {session: starts[session] for session in ours}
                return members
            ours |= begun

    def groups(self) -> list[int]:
        """The process groups that still run, oldest first: none sees its child end, and goes on."""
        if not os.path.exists("/proc/self/stat"):  # the leader's group then stands for the tree
            return [self.leader] if self.leader and _signal_group(self.leader, 0) else []
        # A process that forks and exits during one look may hide its child from that look.
        members = self.members() or self.members()
        by_age = sorted(members.values(), key=lambda s: (int(s[_START]), int(s[_GROUP])))
        return list(dict.fromkeys(int(status[_GROUP]) for status in by_age))

    def end(self, reap: Callable[[], object] = lambda: None) -> None:
        """Ask every process to end, and shortly afterwards make it."""

        def signal_all(number: int) -> bool:
            reap()
            return any([_signal_group(group, number) for group in self.groups()])  # noqa: C419

        if signal_all(signal.SIGTERM):
            _wait(lambda: not signal_all(0), _GRACE_SECONDS)
            _wait(lambda: not signal_all(signal.SIGKILL), _KILL_SECONDS)
        reap()

    def _is_marked(self, pid: int, status: list[bytes]) -> bool:
        with suppress(OSError):
            has_pipe = os.readlink(f"/proc/{pid}/fd/{self.descriptor}") == f"pipe:[{self.pipe}]"
            # A child that another thread is starting has, for a moment, all that we have open.
            # Orphans are our children too, if we are a container's first process.
            is_starting = int(status[_FLAGS]) & _HAS_NOT_EXECUTED
            if has_pipe and not (is_starting and int(status[_PARENT]) == os.getpid()):
                return True
        variables = _read(f"/proc/{pid}/environ") if self.variable else b""
        return f"{self.variable}=".encode() in variables and _SHARED_HELPER not in variables


def is_alive(leader: subprocess.Popen[bytes]) -> bool:
    """Whether the command, or anything that it left in the background, still runs."""
    return leader.poll() is None or bool(_tree_of(leader).groups())


def kill_tree(leader: subprocess.Popen[bytes]) -> None:
    """Ask every process to end, and shortly afterwards make it."""
    _tree_of(leader).end(leader.poll)


def session_members(session: int) -> set[int]:
    """The session and its descendants: ``timeout`` and ``setsid`` leave the process group."""
    return set(_Tree(leader=session, leader_start=_start_of(session)).members())


def _tree_of(leader: subprocess.Popen[bytes]) -> _Tree:
    # Once our leader is reaped, a process with its id is a stranger.
    start = _start_of(leader.pid) if leader.poll() is None else 0
    return _Tree(leader=leader.pid, leader_start=start)


def _sessions() -> dict[int, list[int]]:
    sessions: dict[int, list[int]] = {}
    for name in os.listdir("/proc"):
        if name.isdigit():
            try:
                session = os.getsid(int(name))
            except (ProcessLookupError, PermissionError):
                continue
            sessions.setdefault(session, []).append(int(name))
    return sessions


def _living(pids: list[int]) -> dict[int, list[bytes]]:
    """Without those that have ended, even if nobody has reaped them."""
    return {pid: status for pid in pids if (status := _status(pid)) and status[0] != b"Z"}


def _start_of(pid: int) -> int:
    """The clock tick at which a process began, or 0 if there is no such process."""
    return int(status[_START]) if (status := _status(pid)) else 0


def _status(pid: int) -> list[bytes]:
    return _read(f"/proc/{pid}/stat").rpartition(b")")[2].split()


def _read(path: str) -> bytes:
    """Nothing, if the process has ended or is another user's."""
    with suppress(OSError), open(path, "rb", buffering=0) as stream:
        return stream.readall()
    return b""


def _signal_group(group: int, number: int) -> bool:
    try:
        os.killpg(group, number)
    except (ProcessLookupError, PermissionError):
        return False
    return True


def _wait(condition: Callable[[], object], seconds: float) -> None:
    deadline, pause = time.monotonic() + seconds, 0.001
    while not condition() and time.monotonic() < deadline:
        time.sleep(pause := min(2 * pause, 0.05))


def _end_for_a_dead_run(variable: str, *facts: str) -> None:
    numbers = {name: int(value) for name, _, value in (fact.partition("=") for fact in facts)}
    cleanup_seconds = numbers.pop("cleanup_seconds", 0)
    tree = _Tree(variable=variable, **numbers)
    if not tree.leader and not tree.pipe:  # its variable shows only once it has been loaded
        _wait(tree.groups, _EXEC_SECONDS)
    if cleanup_seconds:
        _wait(lambda: not _living([tree.leader]), cleanup_seconds)
    tree.end()


if __name__ == "__main__":
    _end_for_a_dead_run(*sys.argv[1:])
