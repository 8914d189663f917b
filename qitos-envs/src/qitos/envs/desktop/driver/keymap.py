"""Key names, and keys for characters that the keyboard does not have."""

from __future__ import annotations

from ctypes import c_ulong

from . import RefusedError
from .xlib import Display

_ALIASES = {
    "Return": "enter return \n",
    "Escape": "esc escape",
    "Tab": "tab \t",
    "space": "space spacebar",
    "BackSpace": "backspace",
    "Delete": "del delete",
    "Insert": "ins",
    "Prior": "pageup pgup",
    "Next": "pagedown pgdn",
    "Up": "arrowup",
    "Down": "arrowdown",
    "Left": "arrowleft",
    "Right": "arrowright",
    "Control_L": "ctrl control ctrlleft",
    "Control_R": "ctrlright",
    "Shift_L": "shift shiftleft",
    "Shift_R": "shiftright",
    "Alt_L": "alt altleft option",
    "Alt_R": "altright",
    "Super_L": "super win winleft windows meta cmd command",
    "Caps_Lock": "capslock",
    "Num_Lock": "numlock",
    "Print": "printscreen prtsc",
    "Menu": "apps",
}
_NAMES = {alias: name for name, aliases in _ALIASES.items() for alias in aliases.split(" ")}
_UNICODE_KEYSYMS = 0x1000000
_BORROWED = range(208, 256)  # media keys, in one block so that one request rebinds them all


class Keymap:
    """xdotool binds a foreign character to a key only for the instant of the press, so a busy
    application reads the wrong one, and the window manager reloads its keys for each.
    Here many are bound at once, and they stay until their keys are needed again.
    """

    capacity = len(_BORROWED)

    def __init__(self, display: Display) -> None:
        self._display = display
        self._original = display.read_keys(_BORROWED)
        self.bound: list[str] = []

    def key(self, name: str) -> str:
        """A character or a key's name as xdotool takes it. A foreign character must be bound."""
        if name in self.bound:
            return str(_BORROWED[self.bound.index(name)])
        if len(name) == 1 and " " <= name <= "~":
            return hex(ord(name))
        bare = name.strip(" ")
        for spelling in (_NAMES.get(bare.lower().replace("_", ""), bare), bare.capitalize()):
            if symbol := self._display.keysym(spelling):
                return hex(symbol)
        raise RefusedError(
            f"There is no key named {name[:40]!r}. Keys are characters, or names such as enter, "
            "tab, esc, ctrl, shift, alt, up, pagedown and f5."
        )

    def bind(self, characters: list[str]) -> None:
        """Put ``characters`` on the borrowed keys, in place of those that were there."""
        points = map(ord, characters)
        symbols = [point if point < 0x100 else _UNICODE_KEYSYMS + point for point in points]
        # On both levels, or X would derive a lower case for the first.
        table = (c_ulong * (2 * self.capacity))(*(symbol for symbol in symbols for _ in range(2)))
        self._display.write_keys(_BORROWED, (table, 2))
        self.bound = characters

    def release(self) -> None:
        """Give the borrowed keys back."""
        if self.bound:
            self._display.write_keys(_BORROWED, self._original)
            self.bound = []
