"""Waiting for what another process does."""

import time

import psutil


def wait_until(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def is_alive(process):
    """Of a ``psutil.Process`` or an id. A zombie has ended."""
    try:
        process = process if isinstance(process, psutil.Process) else psutil.Process(int(process))
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def wait_for_end(processes, seconds=60):
    wait_until(lambda: not any(map(is_alive, processes)), seconds)
