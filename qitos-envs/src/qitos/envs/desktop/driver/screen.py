"""Screenshots, and the mapping between their pixels and the screen's."""

from __future__ import annotations

import base64
import io
import os
import time

from PIL import Image, ImageGrab

from . import DesktopError, RefusedError

_LOOK_SECONDS = 0.04
_LONGEST_SETTLE = 3


class Screen:
    def __init__(self, max_size: tuple[int, int] | None) -> None:
        self._max_size = max_size
        self._measure(_grab())

    def to_screen(self, x: int, y: int) -> tuple[int, int]:
        """The screen pixel at the centre of a screenshot pixel."""
        (width, height), (full_width, full_height) = self.size, self.full_size
        if not (0 <= x < width and 0 <= y < height):
            raise RefusedError(f"({x}, {y}) is outside the screenshot, which is {width}x{height}.")
        return int((x + 0.5) * full_width / width), int((y + 0.5) * full_height / height)

    def to_screenshot(self, x: int, y: int) -> tuple[int, int]:
        return x * self.size[0] // self.full_size[0], y * self.size[1] // self.full_size[1]

    def settled(self, quiet: float) -> Image.Image:
        """The screen, once it has not changed for ``quiet`` seconds. A video never settles."""
        image = _grab()
        changed = began = time.monotonic()
        while (now := time.monotonic()) - changed < quiet and now - began < quiet + _LONGEST_SETTLE:
            time.sleep(_LOOK_SECONDS)
            image, previous = _grab(), image
            if image != previous:
                changed = time.monotonic()
        self._measure(image)  # a display of the user's own can change its size
        return image

    def encode(self, image: Image.Image) -> str:
        """The screenshot as a PNG in base64."""
        if image.size != self.size:
            image = image.resize(self.size, Image.Resampling.LANCZOS)
        stream = io.BytesIO()
        image.save(stream, "PNG")
        return base64.b64encode(stream.getvalue()).decode()

    def _measure(self, image: Image.Image) -> None:
        width, height = self.full_size = image.size
        most_wide, most_high = self._max_size or image.size
        scale = min(1, most_wide / width, most_high / height)
        self.size = max(round(width * scale), 1), max(round(height * scale), 1)


def _grab() -> Image.Image:
    try:
        return ImageGrab.grab(xdisplay=os.environ["DISPLAY"])
    except OSError as error:
        raise DesktopError(f"The X server cannot be reached ({error}).") from error
