"""An image file as what the agent sees."""

from __future__ import annotations

import os
import re
from typing import Any

from qitos.sdk import MAX_IMAGE_CHARS, Env, EnvError, EnvObservation, GuiAction, GuiOps, image_part

MAX_IMAGE_BYTES = MAX_IMAGE_CHARS * 7 // 10  # what the trace keeps whole, once in base64

_SIGNATURES = {
    "image/png": rb"\x89PNG\r\n\x1a\n",
    "image/jpeg": rb"\xff\xd8\xff",
    "image/gif": rb"GIF8[79]a",
    "image/webp": rb"(?s)RIFF....WEBP",
}


class ScreenshotEnv(Env, GuiOps):
    """Shows an image, read again at every step. GUI actions change nothing and go to ``actions``.

    Args:
        screenshot_path: A PNG, JPEG, GIF or WebP file.
        text: What to say beside the image. A text-only model gets this and the next three.
        dom: The page's markup, as text or JSON data.
        accessibility_tree: The controls, as text or JSON data.
        ocr: The text that was recognised in the image, as text or JSON data.
    """

    def __init__(
        self,
        screenshot_path: str | os.PathLike[str],
        *,
        text: str = "",
        dom: Any = None,
        accessibility_tree: Any = None,
        ocr: Any = None,
    ) -> None:
        self.screenshot_path = os.fspath(screenshot_path)
        self.text = text
        self.dom = dom
        self.accessibility_tree = accessibility_tree
        self.ocr = ocr
        self.actions: list[GuiAction] = []

    def reset(
        self, task: Any = None, workspace: str | None = None, **kwargs: Any
    ) -> EnvObservation:
        self.actions = []
        return super().reset(task, workspace)

    def observe(self, state: Any = None) -> EnvObservation:
        texts = {"text": self.text, "dom": self.dom, "accessibility_tree": self.accessibility_tree}
        given = {name: value for name, value in (texts | {"ocr": self.ocr}).items() if value}
        return EnvObservation({"screenshot": self._image(), **given})

    def get_ops(self, group: str) -> Any:
        return self if group == "gui" else None

    def perform(self, action: GuiAction) -> None:
        self.actions.append(action)

    def _image(self) -> dict[str, Any]:
        path = os.path.expanduser(self.screenshot_path)
        problem = f'The screenshot "{self.screenshot_path}"'
        if not os.path.isfile(path):
            raise EnvError(f"{problem} is not a file.")
        try:
            if os.path.getsize(path) > MAX_IMAGE_BYTES:
                raise EnvError(f"{problem} is over {MAX_IMAGE_BYTES // 10**6} MB. Scale it down.")
            with open(path, "rb") as stream:
                image = stream.read()
        except OSError as error:
            raise EnvError(f"{problem} cannot be read: {error.strerror}.") from error
        for media_type, signature in _SIGNATURES.items():
            if re.match(signature, image):
                return image_part(image, media_type)
        raise EnvError(f"{problem} is not a PNG, JPEG, GIF or WebP image.")
