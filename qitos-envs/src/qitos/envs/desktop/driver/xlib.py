"""Talking to the X server: through xdotool, and directly for the little that it lacks."""

from __future__ import annotations

import ctypes
import subprocess
from ctypes import byref, c_char_p, c_int, c_uint, c_ulong, c_void_p

from . import DesktopError

KeyTable = tuple[object, int]  # keysyms, and how many of them belong to each key


def xdotool(*words: object, check: bool = True) -> str:
    if not words:
        return ""
    argv = ["xdotool", *map(str, words)]
    done = subprocess.run(argv, input="", capture_output=True, text=True, check=False)
    if check and done.returncode != 0:
        raise DesktopError(f"xdotool failed: {done.stderr.strip()[-300:]}")
    return done.stdout


class Display:
    def __init__(self) -> None:
        self._x = x = ctypes.CDLL("libX11.so.6")
        x.XOpenDisplay.restype = x.XGetKeyboardMapping.restype = c_void_p
        x.XStringToKeysym.restype = x.XDefaultRootWindow.restype = c_ulong
        self._display = c_void_p(x.XOpenDisplay(None))
        if not self._display:
            raise DesktopError("The X server cannot be reached.")

    def keysym(self, name: str) -> int:
        """Zero if there is none of that name."""
        return int(self._x.XStringToKeysym(c_char_p(name.encode(errors="replace"))))

    def read_keys(self, codes: range) -> KeyTable:
        levels = c_int()
        table = self._x.XGetKeyboardMapping(self._display, codes[0], len(codes), byref(levels))
        return c_void_p(table), levels.value

    def write_keys(self, codes: range, keys: KeyTable) -> None:
        table, levels = keys
        self._x.XChangeKeyboardMapping(self._display, codes[0], levels, table, len(codes))
        self._x.XSync(self._display, False)

    def is_held(self, button: int) -> bool:
        root, mask = c_ulong(self._x.XDefaultRootWindow(self._display)), c_uint()
        unused = [byref(c_ulong()) for _ in range(6)]
        self._x.XQueryPointer(self._display, root, *unused, byref(mask))
        return bool(mask.value & 0x80 << button)
