"""Key names, and keys for characters that the keyboard does not have."""

from __future__ import annotations

import ctypes
from ctypes import POINTER, byref, c_char_p, c_int, c_ulong, c_void_p

from . import DesktopError, RefusedError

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


class Keymap:
    """xdotool binds a foreign character to a key only for the instant of the press, so a busy
    application reads the wrong one. Here a binding stays until its key is needed again.
    """

    def __init__(self) -> None:
        self._x = x = ctypes.CDLL("libX11.so.6")
        x.XOpenDisplay.restype = c_void_p
        x.XStringToKeysym.restype = c_ulong
        x.XGetKeyboardMapping.restype = POINTER(c_ulong)
        self._display = c_void_p(x.XOpenDisplay(None))
        if not self._display:
            raise DesktopError("The X server cannot be reached.")
        self._spare = self._unused_keycodes()
        self._bound: dict[str, int] = {}

    def keysym(self, key: str) -> str:
        """The key as xdotool takes it."""
        name = key.strip(" ") or key
        if len(name) == 1 and name.isprintable():
            return hex(ord(name)) if name.isascii() else self.bind(name)
        simple = name.lower().replace("_", "")
        for spelling in (_NAMES.get(simple, ""), name.capitalize(), name, name.lower()):
            if symbol := self._x.XStringToKeysym(c_char_p(spelling.encode(errors="replace"))):
                return hex(symbol)
        raise RefusedError(
            f"There is no key named {key[:40]!r}. Keys are characters, or names such as enter, "
            "tab, esc, ctrl, shift, alt, up, pagedown and f5."
        )

    def has_room_for(self, character: str) -> bool:
        return character in self._bound or len(self._bound) < len(self._spare)

    def bind(self, character: str) -> str:
        """The code of a key that types ``character``."""
        if not self.has_room_for(character):
            raise RefusedError(f"The keyboard has no free key on which to type {character!r}.")
        if character not in self._bound:
            code, point = self._spare[len(self._bound)], ord(character)
            self._assign(code, point if point < 0x100 else _UNICODE_KEYSYMS + point)
            self._bound[character] = code
        return str(self._bound[character])

    def release(self) -> None:
        """Give the borrowed keys back."""
        for code in self._bound.values():
            self._assign(code, 0)
        self._bound = {}

    def _assign(self, code: int, symbol: int) -> None:
        both_levels = (c_ulong * 2)(symbol, symbol)  # or X would derive a lower case for the first
        self._x.XChangeKeyboardMapping(self._display, code, 2, both_levels, 1)
        self._x.XSync(self._display, False)

    def _unused_keycodes(self) -> list[int]:
        low, high, levels = c_int(), c_int(), c_int()
        self._x.XDisplayKeycodes(self._display, byref(low), byref(high))
        count = high.value - low.value + 1
        table = self._x.XGetKeyboardMapping(self._display, low, count, byref(levels))
        rows = [table[i * levels.value : (i + 1) * levels.value] for i in range(count)]
        self._x.XFree(table)
        # xdotool would read a one-digit code as that digit's key.
        return [code for code, row in enumerate(rows, low.value) if code > 9 and not any(row)]
