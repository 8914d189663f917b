"""Commands that keep running while the agent does something else."""

from __future__ import annotations

import threading
import time
from collections.abc import Mapping
from contextlib import suppress
from functools import cached_property
from typing import Any

from qitos.kit.tool.shell import MAX_OUTPUT, ShellToolSet, checked_command
from qitos.kit.workspace.base import RUNS, Result, method_tool, success
from qitos.sdk import (
    OutputBuffer,
    Process,
    ProcessOps,
    ToolError,
    ToolPermission,
    check_cancelled,
    start_of_unfinished_secret,
)

_MAX_RUNNING = 16
_MAX_WAIT_SECONDS = 600
_HARMLESS_START = 4  # ordinary output often ends in the first letters of some secret


class _Job:
    """A thread drains the pipe, so that an unread command neither stalls nor fills memory."""

    def __init__(self, process: Process) -> None:
        self.process = process
        self._unread = OutputBuffer(2 * MAX_OUTPUT)
        self._lock = threading.Lock()
        self._reader = threading.Thread(target=self._drain, daemon=True)
        process.stdin.close()
        self._reader.start()

    def report(self, command_id: str) -> Result:
        returncode = self.process.poll()
        if returncode is not None:
            self._reader.join(0.5)  # a child that it left behind may hold the pipe open
        with self._lock:
            unread, self._unread = self._unread, OutputBuffer(2 * MAX_OUTPUT)
            output = unread.text()
            if returncode is None:  # the rest of a secret may be on its way
                end = start_of_unfinished_secret(output)
                if len(output) - end >= _HARMLESS_START:
                    self._unread.add(output[end:].encode())
                    output = output[:end]
        return success(
            command_id=command_id,
            running=returncode is None,
            **({} if returncode is None else {"returncode": returncode}),
            output=output,
            truncated=unread.truncated,
        )

    def _drain(self) -> None:
        stream = self.process.stdout
        read = getattr(stream, "read1", stream.read)
        with suppress(ValueError, OSError):  # stop() has closed the pipe
            while data := read(1 << 16):
                with self._lock:
                    self._unread.add(data)


class BackgroundToolSet(ShellToolSet):
    """``run_command``, and commands in the background that end with their run at the latest."""

    @cached_property
    def _jobs(self) -> dict[tuple[str | None, str], _Job]:
        """By run id and command id."""
        return {}

    def teardown(self, context: dict[str, Any]) -> None:
        for key in list(self._jobs):
            if key[0] == context.get("run_id"):
                self._jobs.pop(key).process.stop()

    @method_tool(**RUNS)
    def background_start(
        self, command: str, *, process_ops: ProcessOps, runtime_context: Mapping[str, Any]
    ) -> Result:
        """Start a long shell command, such as a server or a build, in the background."""
        run_id, metadata = runtime_context.get("run_id"), runtime_context["state"].metadata
        mine = [job for (owner, _), job in list(self._jobs.items()) if owner == run_id]
        if sum(job.process.poll() is None for job in mine) >= _MAX_RUNNING:
            raise ToolError(f"{_MAX_RUNNING} commands are running already. Stop one first.")
        process = process_ops.start(checked_command(command), env=self.passed_variables())
        # Counted in the state, so that a resumed run never gives an old id to a new command.
        number = max(metadata.get("background_commands", 0), len(mine)) + 1
        metadata["background_commands"] = number
        self._jobs[run_id, f"bg{number}"] = _Job(process)
        return success(command_id=f"bg{number}")

    @method_tool(read_only=True)
    def background_read(
        self, command_id: str, wait: float = 0, *, runtime_context: Mapping[str, Any]
    ) -> Result:
        """Get a background command's output since you last read it, and its returncode once done.

        Args:
            wait: Seconds to wait first, unless the command ends sooner.
        """
        job = self._job(command_id, runtime_context)
        deadline = time.monotonic() + min(wait, _MAX_WAIT_SECONDS)
        while job.process.poll() is None and time.monotonic() < deadline:
            check_cancelled()
            time.sleep(0.02)
        return job.report(command_id)

    @method_tool(permissions=ToolPermission(command=True), idempotent=True)
    def background_stop(self, command_id: str, *, runtime_context: Mapping[str, Any]) -> Result:
        """Stop a background command and all that it started, and get its remaining output."""
        job = self._job(command_id, runtime_context)
        job.process.stop()
        return job.report(command_id)

    def _job(self, command_id: str, context: Mapping[str, Any]) -> _Job:
        if job := self._jobs.get((context.get("run_id"), command_id)):
            return job
        started = context["state"].metadata.get("background_commands", 0)
        if command_id in (f"bg{number + 1}" for number in range(started)):
            raise ToolError(f"{command_id} was started before the run was resumed, and is lost.")
        raise ToolError(f'There is no background command "{command_id[:80]}".')
