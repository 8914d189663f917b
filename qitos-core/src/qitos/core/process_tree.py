"""Finding and ending all that a command started. Each command leads a session of its own."""

from __future__ import annotations

import os
import signal
import subprocess
import time
from contextlib import suppress

_GRACE_SECONDS = 0.5


def is_alive(leader: subprocess.Popen[bytes]) -> bool:
    """Whether the command, or anything that it left in the background, still runs."""
    if leader.poll() is None:
        return True
    pids = _all_pids()
    if not pids:
        return _send(-leader.pid, 0)
    # Once our leader is reaped, a process with its id is a stranger.
    return leader.pid not in pids and any(
        _session_of(pid) == leader.pid and _parent_of(pid) is not None for pid in pids
    )


def kill_tree(leader: subprocess.Popen[bytes]) -> None:
    """Ask every process to end, and shortly afterwards make it."""
    members: set[int] = set()
    for number in (signal.SIGTERM, signal.SIGKILL):
        if is_alive(leader):
            members |= session_members(leader.pid)
            _send(-leader.pid, number)
        for pid in members:
            _send(pid, number)
        deadline = time.monotonic() + _GRACE_SECONDS
        while (members or is_alive(leader)) and time.monotonic() < deadline:
            time.sleep(0.005)
            members = {pid for pid in members if _parent_of(pid) is not None}
    leader.poll()


def session_members(session: int) -> set[int]:
    """The session and its descendants: ``timeout`` and ``setsid`` leave the process group."""
    parents = {pid: _parent_of(pid) for pid in _all_pids()}
    members = {pid for pid in parents if _session_of(pid) == session}
    while children := {pid for pid, parent in parents.items() if parent in members} - members:
        members |= children
    return members


def _all_pids() -> list[int]:
    """Empty where there is no ``/proc``. The process group then stands for the session."""
    with suppress(FileNotFoundError):
        return [int(name) for name in os.listdir("/proc") if name.isdigit()]
    return []


def _session_of(pid: int) -> int | None:
    with suppress(ProcessLookupError, PermissionError):
        return os.getsid(pid)
    return None


def _parent_of(pid: int) -> int | None:
    """None for a process that has ended, even if nobody has reaped it."""
    with suppress(OSError, ValueError), open(f"/proc/{pid}/stat", "rb") as stream:
        state, parent = stream.read().rpartition(b")")[2].split()[:2]
        return None if state == b"Z" else int(parent)
    return None


def _send(target: int, number: int) -> bool:
    try:
        os.kill(target, number)
    except (ProcessLookupError, PermissionError):
        return False
    return True
