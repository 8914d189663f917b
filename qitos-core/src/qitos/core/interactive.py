"""Ops for what a person would work by hand: a terminal, and a screen with mouse and keyboard.

Both raise ``ToolError`` for input that they refuse, and ``EnvError`` once their back end has died.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Literal

Button = Literal["left", "middle", "right"]
"""The name of a mouse button."""
GuiActionKind = Literal[
    "move",
    "click",
    "drag",
    "button_down",
    "button_up",
    "scroll",
    "type",
    "press",
    "key_down",
    "key_up",
]


@dataclass(frozen=True, slots=True)
class TerminalOutput:
    """What a terminal shows.

    ``text`` is what appeared since the last call, or the screen of a full-screen program.

    ``exit_code`` is set only if the shell came back to its prompt during the wait.
    """

    text: str
    exit_code: int | None = None
    truncated: bool = False


class TerminalOps(ABC):
    """The ops of the ``terminal`` group, which type into a terminal and read its screen."""

    @abstractmethod
    def send(self, keystrokes: str, wait: float = 1.0) -> TerminalOutput:
        """Type, then wait until the shell is back at its prompt or ``wait`` seconds have passed.

        ``keystrokes`` is typed as it is, unless all of it names a key, such as ``C-c`` or ``Up``.
        """

    @abstractmethod
    def screen(self) -> str:
        """The text that is visible now."""


@dataclass(frozen=True, slots=True)
class GuiAction:
    """One use of the mouse or keyboard.

    ``x`` and ``y`` are pixels of the screenshot that the agent was shown; without them the pointer
    stays where it is. ``dx`` and ``dy`` are wheel notches, positive for right and up. ``press``
    holds all its ``keys`` together.
    """

    kind: GuiActionKind
    x: int | None = None
    y: int | None = None
    button: Button = "left"
    count: int = 1
    dx: int = 0
    dy: int = 0
    text: str = ""
    keys: tuple[str, ...] = ()


class GuiOps(ABC):
    """The ops of the ``gui`` group. The env's observation shows what an action did."""

    @abstractmethod
    def perform(self, action: GuiAction) -> None: ...
