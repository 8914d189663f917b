"""Typing into a live terminal."""

from __future__ import annotations

from typing import Any

from qitos.core.errors import ToolError
from qitos.core.interactive import TerminalOps
from qitos.core.tool import BaseTool, ToolPermission, tool
from qitos.core.tool_registry import ToolRegistry


class SendTerminalKeys(BaseTool):
    """Needs an env with a terminal, such as ``tmux``. A longer wait is cut to ``max_wait``."""

    def __init__(self, max_wait: float = 300) -> None:
        super().__init__()
        self.max_wait = max_wait

    @tool("send_terminal_keys", required_ops=["terminal"], permissions=ToolPermission(command=True))
    def run(
        self, keystrokes: str = "", duration_sec: float = 1.0, *, terminal_ops: TerminalOps
    ) -> dict[str, Any]:
        """Type into the terminal and read what it prints.

        Args:
            keystrokes: Typed exactly, so end a command with a newline. A key name on its own,
                such as C-c, C-d, Escape or Up, presses that key. Leave it empty to keep waiting.
            duration_sec: The longest time to wait. The wait ends when the shell's prompt returns.
        """
        if not duration_sec >= 0:  # also true of NaN
            raise ToolError(f"duration_sec must be 0 or more, not {duration_sec}.")
        output = terminal_ops.send(keystrokes, min(duration_sec, self.max_wait))
        result: dict[str, Any] = {"status": "success", "content": output.text}
        if output.exit_code is not None:
            result["returncode"] = output.exit_code
        if output.truncated:
            result["truncated"] = True
        return result


def terminal_tools(max_wait: float = 300) -> ToolRegistry:
    """``send_terminal_keys`` alone."""
    return ToolRegistry().register(SendTerminalKeys(max_wait))
