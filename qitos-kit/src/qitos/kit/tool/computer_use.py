"""Mouse and keyboard, for any env with ``gui`` ops."""

from __future__ import annotations

import re
from typing import Any

from qitos.sdk import (
    Button,
    FunctionTool,
    GuiAction,
    GuiOps,
    StopReason,
    ToolError,
    ToolPermission,
    ToolRegistry,
    ToolSet,
    sleep,
    tool,
)

Result = dict[str, Any]

_MAX_CLICKS = 10
_MAX_NOTCHES = 100
_MAX_TEXT = 10_000
_MAX_WAIT = 60

# Whoever has the keyboard can start programs.
_gui_tool = tool(required_ops=["gui"], permissions=ToolPermission(command=True))


class ComputerUseToolSet(ToolSet):
    """Tools for the mouse and the keyboard.

    Coordinates are pixels of the latest screenshot, from its top left corner.
    """

    name = "computer_use"

    @_gui_tool
    def click(
        self,
        x: float | None = None,
        y: float | None = None,
        button: Button = "left",
        num_clicks: int = 1,
        *,
        gui_ops: GuiOps,
    ) -> Result:
        """Click at a pixel of the screenshot, or where the pointer is."""
        _check_range("num_clicks", num_clicks, 1, _MAX_CLICKS)
        x, y = _point(x, y)
        return _perform(gui_ops, GuiAction("click", x, y, button, num_clicks))

    @_gui_tool
    def double_click(
        self, x: float | None = None, y: float | None = None, *, gui_ops: GuiOps
    ) -> Result:
        """Click twice with the left button."""
        return self.click(x, y, num_clicks=2, gui_ops=gui_ops)

    @_gui_tool
    def right_click(
        self, x: float | None = None, y: float | None = None, *, gui_ops: GuiOps
    ) -> Result:
        """Click with the right button."""
        return self.click(x, y, "right", gui_ops=gui_ops)

    @_gui_tool
    def move_to(self, x: float, y: float, *, gui_ops: GuiOps) -> Result:
        """Move the pointer to a pixel of the screenshot."""
        return _perform(gui_ops, GuiAction("move", *_point(x, y)))

    @_gui_tool
    def drag_to(self, x: float, y: float, *, gui_ops: GuiOps) -> Result:
        """Drag with the left button from where the pointer is to a pixel of the screenshot."""
        return _perform(gui_ops, GuiAction("drag", *_point(x, y)))

    @_gui_tool
    def mouse_down(self, button: Button = "left", *, gui_ops: GuiOps) -> Result:
        """Hold a mouse button down."""
        return _perform(gui_ops, GuiAction("button_down", button=button))

    @_gui_tool
    def mouse_up(self, button: Button = "left", *, gui_ops: GuiOps) -> Result:
        """Release a mouse button."""
        return _perform(gui_ops, GuiAction("button_up", button=button))

    @_gui_tool
    def scroll(self, dx: int = 0, dy: int = 0, *, gui_ops: GuiOps) -> Result:
        """Turn the wheel where the pointer is.

        Args:
            dx: Notches to the right, or to the left if negative.
            dy: Notches up, or down if negative.
        """
        _check_range("dx", dx, -_MAX_NOTCHES, _MAX_NOTCHES)
        _check_range("dy", dy, -_MAX_NOTCHES, _MAX_NOTCHES)
        return _perform(gui_ops, GuiAction("scroll", dx=dx, dy=dy))

    @_gui_tool
    def type_text(self, text: str, *, gui_ops: GuiOps) -> Result:
        """Type text in any language. A newline presses Enter."""
        _check_range("The length of text", len(text), 0, _MAX_TEXT)
        return _perform(gui_ops, GuiAction("type", text=text))

    @_gui_tool
    def press_key(self, key: str, *, gui_ops: GuiOps) -> Result:
        """Press and release a key, such as enter, tab, esc, down, pageup or f5."""
        return self.hotkey(key, gui_ops=gui_ops)

    @_gui_tool
    def key_down(self, key: str, *, gui_ops: GuiOps) -> Result:
        """Hold a key down."""
        return _perform(gui_ops, GuiAction("key_down", keys=_keys(key)))

    @_gui_tool
    def key_up(self, key: str, *, gui_ops: GuiOps) -> Result:
        """Release a key."""
        return _perform(gui_ops, GuiAction("key_up", keys=_keys(key)))

    @_gui_tool
    def hotkey(self, keys: list[str] | str, *, gui_ops: GuiOps) -> Result:
        """Press keys together, such as ["ctrl", "s"]."""
        return _perform(gui_ops, GuiAction("press", keys=_keys(keys)))

    @tool(read_only=True)
    def wait(self, duration: float = 1.0) -> Result:
        """Wait for some seconds, then look at the screen again."""
        _check_range("duration", duration, 0, _MAX_WAIT)
        sleep(duration)
        return {"status": "success"}

    @tool(idempotent=True)
    def done(self, answer: str = "", *, runtime_context: dict[str, Any]) -> Result:
        """End the run, because the task is complete."""
        runtime_context["state"].set_stop(StopReason.FINAL, answer or "done")
        return {"status": "success", "answer": answer}

    @tool(idempotent=True)
    def fail(self, reason: str = "", *, runtime_context: dict[str, Any]) -> Result:
        """End the run, because the task cannot be done."""
        state = runtime_context["state"]
        state.metadata["failure_reason"] = reason  # as an answer, it would count as a success
        state.set_stop(StopReason.AGENT_CONDITION)
        return {"status": "success", "reason": reason}


class Click(FunctionTool):
    """The tool that clicks the mouse."""

    def __init__(self) -> None:
        super().__init__(ComputerUseToolSet().click)


class Hotkey(FunctionTool):
    """The tool that presses keys together."""

    def __init__(self) -> None:
        super().__init__(ComputerUseToolSet().hotkey)


class TypeText(FunctionTool):
    """The tool that types a text."""

    def __init__(self) -> None:
        super().__init__(ComputerUseToolSet().type_text)


def computer_use_tools() -> ToolRegistry:
    """Mouse and keyboard tools, with ``wait``, ``done`` and ``fail``."""
    return ToolRegistry().include(ComputerUseToolSet())


def _perform(ops: GuiOps, action: GuiAction) -> Result:
    ops.perform(action)
    return {"status": "success"}


def _check_range(name: str, value: float, low: int, high: int) -> None:
    if not low <= value <= high:
        raise ToolError(f"{name} must be from {low} to {high}, not {value}.")


def _point(x: float | None, y: float | None) -> tuple[int | None, int | None]:
    if x is None and y is None:
        return None, None
    if x is None or y is None:
        raise ToolError("Give both x and y, or neither.")
    if not (0 <= x < 2**31 and 0 <= y < 2**31):
        raise ToolError(f"({x:g}, {y:g}) is outside the screenshot.")
    return round(x), round(y)


def _keys(keys: list[str] | str) -> tuple[str, ...]:
    """Models also write a chord as "ctrl+s", and text protocols give a list as its JSON."""
    if isinstance(keys, str):
        is_list = len(keys) > 2 and keys.startswith("[") and keys.endswith("]")
        keys = [k[1] for k in re.findall(r"""(["'])(.+?)\1""", keys)] if is_list else [keys]
    names = tuple(name for chord in keys for name in re.findall(r"(?s)(.[^+]*)\+?", chord))
    if not names:
        raise ToolError("Name at least one key.")
    return names
