"""A running desktop's screen, controls and input, together."""

from __future__ import annotations

import time
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from .accessibility import Accessibility
from .actions import Actions
from .screen import Screen

_LONGEST_SETTLE = 3


class Desktop:
    def __init__(self, max_screenshot_size: tuple[int, int] | None, accessibility: bool) -> None:
        self._screen = Screen(max_screenshot_size)
        self._controls = Accessibility(self._screen).controls if accessibility else list
        self._encoder = ThreadPoolExecutor(1)
        self.actions = Actions(self._screen)

    def look(self, quiet: float) -> dict[str, Any]:
        """A screenshot, and the controls that are in it.

        The screen is also still while an application is busy building a dialog. Asking for its
        controls waits for that, so the desktop has settled when neither has changed.
        """
        deadline = time.monotonic() + _LONGEST_SETTLE
        controls = self._controls() if quiet else None
        while True:
            screenshot = self._encoder.submit(self._screen.encode, self._screen.settled(quiet))
            before, controls = controls, self._controls()
            if before in (None, controls) or time.monotonic() > deadline:
                return {
                    "screenshot": screenshot.result(),
                    "size": self._screen.size,
                    "controls": controls,
                }
