"""The images that come with a task, as parts of a message."""

from __future__ import annotations

import os
import re
from pathlib import Path
from typing import Any

from qitos.core.data import IMAGE_URL_PREFIX, MAX_IMAGE_CHARS
from qitos.core.errors import ConfigError
from qitos.core.message import image_part, is_image_part

Image = str | os.PathLike[str] | bytes | dict[str, Any]
"""A path, a URL, the bytes of a file, or an image part."""

MAX_IMAGE_BYTES = MAX_IMAGE_CHARS * 3 // 4 - 100

_OPENINGS = {
    "image/png": rb"\x89PNG\r\n\x1a\n",
    "image/jpeg": rb"\xff\xd8\xff",
    "image/gif": rb"GIF8[79]a",
    "image/webp": rb"RIFF.{4}WEBP",
}


def load_image(image: Image, folder: str | os.PathLike[str] = ".") -> dict[str, Any]:
    """An image as message content. A relative path is in ``folder``, and a URL is not fetched."""
    if isinstance(image, dict) and is_image_part(image):
        return image
    if isinstance(image, bytes):
        return _part(image, "The image")
    if isinstance(image, str) and image.startswith((IMAGE_URL_PREFIX, "https://", "http://")):
        return {"type": "image_url", "image_url": {"url": image}}
    if not isinstance(image, str | os.PathLike):
        raise ConfigError(f"An image is a path, a URL or bytes, not {type(image).__name__}.")
    path = Path(folder, os.path.expanduser(image))
    if not os.path.isfile(path):
        raise ConfigError(f'There is no image file "{str(path)[:300]}".')
    try:
        with path.open("rb") as file:
            return _part(file.read(MAX_IMAGE_BYTES + 1), f'The image "{path}"')
    except OSError as error:
        raise ConfigError(f'The image "{path}" cannot be read: {error.strerror}.') from error


def _part(content: bytes, name: str) -> dict[str, Any]:
    """Its type is read from its bytes, since servers refuse one that a file's name gets wrong."""
    if len(content) > MAX_IMAGE_BYTES:
        raise ConfigError(f"{name} is over {round(MAX_IMAGE_BYTES / 10**6)} MB. Scale it down.")
    for media_type, opening in _OPENINGS.items():
        if re.match(opening, content, re.DOTALL):
            return image_part(content, media_type)
    raise ConfigError(f"{name} is not PNG, JPEG, GIF or WebP, which models take. Convert it.")
