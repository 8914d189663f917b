"""Typing into a live terminal."""

from __future__ import annotations

from qitos.kit.workspace.base import KitToolSet, Result, SingleTool, method_tool, success
from qitos.sdk import TerminalOps, ToolError, ToolPermission, ToolRegistry


class _Terminal(KitToolSet):
    def __init__(self, max_wait: float) -> None:
        self.max_wait = max_wait

    @method_tool(required_ops=["terminal"], permissions=ToolPermission(command=True))
    def send_terminal_keys(
        self, keystrokes: str = "", duration_sec: float = 1.0, *, terminal_ops: TerminalOps
    ) -> Result:
        """Type into the terminal and read what it prints.

        Args:
            keystrokes: Typed exactly, so end a command with a newline. A key name on its own,
                such as C-c, C-d, Escape or Up, presses that key. Leave it empty to keep waiting.
            duration_sec: The longest time to wait. The wait ends when the shell's prompt returns.
        """
        if not duration_sec >= 0:  # also true of NaN
            raise ToolError(f"duration_sec must be 0 or more, not {duration_sec}.")
        output = terminal_ops.send(keystrokes, min(duration_sec, self.max_wait))
        result = success(content=output.text)
        if output.exit_code is not None:
            result["returncode"] = output.exit_code
        if output.truncated:
            result["truncated"] = True
        return result


class SendTerminalKeys(SingleTool):
    """The tool that types into a terminal.

    Needs an env with a terminal, such as ``tmux``. A longer wait is cut to ``max_wait``.
    """

    def __init__(self, max_wait: float = 300) -> None:
        super().__init__(_Terminal(max_wait).send_terminal_keys)


def terminal_tools(max_wait: float = 300) -> ToolRegistry:
    """``send_terminal_keys`` alone."""
    return ToolRegistry().register(SendTerminalKeys(max_wait))
