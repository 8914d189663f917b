"""Showing a run in the terminal."""

from qitos.render.claude_style import ClaudeStyleHook

__all__ = ["ClaudeStyleHook"]
