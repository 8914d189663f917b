"""Copied beside an experiment, to kill the worker that runs a given task."""

import os
import signal
from pathlib import Path

from qitos import ToolRegistry, tool


@tool(idempotent=True, required_ops=["file"])
def add(a: int, b: int, file_ops=None) -> int:
    """Add two numbers."""
    order = Path(__file__).with_name(f"kill-{a}")
    if order.exists():
        if order.read_text() == "once":
            order.unlink()
        os.kill(os.getpid(), signal.SIGKILL)
    file_ops.write("sum.txt", str(a + b).encode())
    return a + b


def tools():
    return ToolRegistry().register(add)
