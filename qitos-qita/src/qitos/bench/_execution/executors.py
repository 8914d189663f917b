"""Executors for one machine: threads, and processes."""

from __future__ import annotations

import os
import queue
import socket
import subprocess
import sys
import threading
import time
from contextlib import suppress
from multiprocessing.connection import Connection

from qitos.bench._analysis.rows import Row
from qitos.bench._contracts import Executor, Job, Worker, WorkerLost
from qitos.bench._execution.trial import LocalWorker, mute_failed_runs

_GRACE_SECONDS = 3.0
# The parent's module path comes first, so that the worker imports what the parent does.
_START = f"import sys; sys.path[:] = sys.argv[2:]; import {__name__} as e; e.serve()"


class ThreadExecutor(Executor):
    """Trials run on threads of this process. Right for agents that mostly wait for a model."""

    in_process = True

    def worker(self) -> Worker:
        return LocalWorker()


class ProcessExecutor(Executor):
    """A process for each worker. Right for tools that compute in Python, or that may crash."""

    def worker(self) -> Worker:
        return _ProcessWorker()


class _ProcessWorker(Worker):
    """Unlike in a pool, the death of one process costs only its own trial."""

    def __init__(self) -> None:
        self._socket, theirs = socket.socketpair()
        with theirs:
            self._process = subprocess.Popen(
                [sys.executable, "-c", _START, str(theirs.fileno()), *sys.path],
                stdin=subprocess.DEVNULL,
                pass_fds=[theirs.fileno()],
                start_new_session=True,  # Ctrl-C goes to the parent, which cancels in good order
            )
        self._connection = Connection(os.dup(self._socket.fileno()))

    def run(self, job: Job) -> Row | None:
        try:
            self._connection.send(job)
            row: Row | None = self._connection.recv()
        except (EOFError, OSError) as error:
            self.close()
            status = self._process.returncode
            raise WorkerLost(f"The worker process ended with the status {status}.") from error
        return row

    def cancel(self) -> None:
        with suppress(OSError):  # it has already ended
            self._socket.shutdown(socket.SHUT_WR)

    def close(self) -> None:
        self.cancel()
        try:
            self._process.wait(_GRACE_SECONDS)
        except subprocess.TimeoutExpired:
            self._process.kill()
            self._process.wait()
        self._connection.close()
        self._socket.close()


def serve() -> None:
    """A worker process. It stops its trial and ends when the parent hangs up or dies."""
    mute_failed_runs()
    os.set_inheritable(descriptor := int(sys.argv[1]), False)
    connection, worker = Connection(descriptor), LocalWorker()
    jobs: queue.SimpleQueue[Job | None] = queue.SimpleQueue()

    def listen() -> None:
        try:
            with suppress(EOFError, OSError):
                while True:
                    jobs.put(connection.recv())
        finally:
            worker.cancel()
            jobs.put(None)
        time.sleep(_GRACE_SECONDS)
        os._exit(1)

    threading.Thread(target=listen, daemon=True).start()
    with suppress(ConnectionError):  # the parent has died, and its next run finds the journal
        while job := jobs.get():
            connection.send(worker.run(job))
