"""Arithmetic, for first agents and for tests."""

from __future__ import annotations

from qitos.sdk import ToolRegistry, ToolSet, tool


class MathToolSet(ToolSet):
    """Adds and multiplies."""

    name = "math"

    @tool(read_only=True, concurrency_safe=True)
    def add(self, a: int | float, b: int | float) -> int | float:
        """Add two numbers."""
        return a + b

    @tool(read_only=True, concurrency_safe=True)
    def multiply(self, a: int | float, b: int | float) -> int | float:
        """Multiply two numbers."""
        return a * b


def math_tools() -> ToolRegistry:
    """Tools for arithmetic."""
    return ToolRegistry().include(MathToolSet())
