"""Mouse and keyboard, through xdotool."""

from __future__ import annotations

import re
import time
from collections.abc import Iterable
from typing import Any

from . import RefusedError
from .keymap import Keymap
from .screen import Screen
from .xlib import Display, xdotool

_BUTTONS = {"left": "1", "middle": "2", "right": "3"}
_WHEEL = {"dy": ("4", "5"), "dx": ("7", "6")}  # the buttons for positive and negative
_KEY_DELAY = ("--delay", "4")
_DRAG_STEPS = 8
_CATCH_UP_SECONDS = 0.3
_RELEASE_SECONDS = 3
_UNTYPABLE = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff]")


class Actions:
    def __init__(self, screen: Screen) -> None:
        self._screen = screen
        self._display = Display()
        self.keymap = Keymap(self._display)

    def perform(self, action: dict[str, Any]) -> None:
        """``action`` has the fields of a ``GuiAction``."""
        kind, button = action["kind"], _BUTTONS[action["button"]]
        point = None if action["x"] is None else self._screen.to_screen(action["x"], action["y"])
        move = ["mousemove", *point] if point else []
        if kind == "move":
            xdotool(*move)
        elif kind == "click":
            xdotool(*move, *_clicks(button, action["count"], 40))
        elif kind == "drag" and point:
            _drag(button, point)
        elif kind in ("button_down", "button_up"):
            xdotool(*move, kind.replace("button_", "mouse"), button)
        elif kind == "scroll":
            turns = (_clicks(_WHEEL[a][action[a] < 0], abs(action[a]), 10) for a in _WHEEL)
            xdotool(*move, *(word for turn in turns for word in turn))
        elif kind == "type":
            self._type(action["text"])
        elif kind in ("press", "key_down", "key_up"):
            xdotool(kind.replace("press", "key").replace("_", ""), self._chord(action["keys"]))
        else:
            raise RefusedError(f'The desktop cannot "{kind}" with these arguments.')
        if kind in ("click", "drag", "button_up"):
            self._await_release(int(button))

    def _await_release(self, button: int) -> None:
        """A window manager holds clicks back while it looks at them, and keys would overtake."""
        deadline = time.monotonic() + _RELEASE_SECONDS
        while self._display.is_held(button) and time.monotonic() < deadline:
            time.sleep(0.0005)

    def _chord(self, keys: list[str]) -> str:
        self._bind([key for key in keys if len(key) == 1][: Keymap.capacity])
        # "ctrl+S" means ctrl+s, where a lone "S" is a capital.
        names = [k.lower() if len(keys) > 1 and len(k) == 1 and k.isascii() else k for k in keys]
        return "+".join(map(self.keymap.key, names))

    def _type(self, text: str) -> None:
        text = text.replace("\r\n", "\n").replace("\r", "\n")
        if bad := _UNTYPABLE.search(text):
            raise RefusedError(f"{bad[0]!r} cannot be typed. Use press_key or hotkey.")
        while text:
            beyond = _foreign(text)[Keymap.capacity :]
            end = text.index(beyond[0]) if beyond else len(text)
            self._bind(text[:end])
            xdotool("key", *_KEY_DELAY, *map(self.keymap.key, text[:end]))
            text = text[end:]

    def _bind(self, characters: Iterable[str]) -> None:
        needed = _foreign(characters)
        together = _foreign([*self.keymap.bound, *needed])
        if len(together) > Keymap.capacity:
            self._screen.settled(_CATCH_UP_SECONDS)  # earlier presses must be read first
            self.keymap.bind(needed)
        elif together != self.keymap.bound:
            self.keymap.bind(together)


def _foreign(characters: Iterable[str]) -> list[str]:
    return [character for character in dict.fromkeys(characters) if not character.isascii()]


def _clicks(button: str, count: int, delay_ms: int) -> list[object]:
    if count < 1:
        return []
    return ["click", "--repeat", count, "--delay", delay_ms if count > 1 else 0, button]


def _drag(button: str, end: tuple[int, int]) -> None:
    """In steps, because toolkits begin a drag only after some motion."""
    start = [int(value) for value in re.findall(r"\b[xy]:(\d+)", xdotool("getmouselocation"))]
    path: list[object] = []
    for step in range(1, _DRAG_STEPS + 1):
        point = (a + (b - a) * step // _DRAG_STEPS for a, b in zip(start, end, strict=True))
        path += ["sleep", 0.02, "mousemove", *point]
    xdotool("mousedown", button, *path, "sleep", 0.02, "mouseup", button)
