"""The images in a row of a task file."""

from __future__ import annotations

import re
from pathlib import Path
from typing import Any

from qitos.bench._benchmarks.tables import is_blank
from qitos.sdk import as_list, as_text, content_text, is_image_part, load_image, split_images

USUAL_COLUMNS = ("images", "image")

_NAMES_AN_IMAGE = re.compile(
    r"^data:image/|\.(?:png|jpe?g|gif|webp|bmp|tiff?|svg|heic|avif)(?:\?.*)?$", re.I
)


def holds_images(cell: Any) -> bool:
    """A column named image may as well name a container's."""
    return any(
        _NAMES_AN_IMAGE.search(item) if isinstance(item, str) else _is_picture(item)
        for item in _items(cell)
    )


def images_in(cell: Any, folder: Path) -> list[dict[str, Any]]:
    """Paths, URLs, bytes, image parts, or what Hugging Face stores: ``bytes`` and a ``path``."""
    return [
        load_image(item["bytes"] or item["path"] if _is_stored(item) else item, folder)
        for item in _items(cell)
    ]


def text_of(cell: Any, images: list[dict[str, Any]]) -> str:
    """A cell as text. The images in it are added to ``images``."""
    if _is_picture(cell):
        images += images_in(cell, Path())
        return "[image]"
    if isinstance(cell, list) and any(map(is_image_part, cell)):  # the content of a chat message
        parts = [{"type": "text", "text": p} if isinstance(p, str) else p for p in cell]
        images += filter(is_image_part, parts)
        return content_text(parts)
    return as_text(split_images(cell, images))


def _items(cell: Any) -> list[Any]:
    if isinstance(cell, str) and not cell.startswith("data:"):
        cell = [name.strip() for name in re.split(r"[\n|]", cell)]
    return [item for item in as_list(cell) if not is_blank(item)]


def _is_picture(item: Any) -> bool:
    return isinstance(item, bytes) or is_image_part(item) or _is_stored(item)


def _is_stored(item: Any) -> bool:
    return isinstance(item, dict) and item.keys() == {"bytes", "path"}
