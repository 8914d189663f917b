"""Chat messages as they go on the wire, and the images inside them."""

from __future__ import annotations

import base64
from collections.abc import Mapping
from typing import Any

from qitos.core._cached import cached
from qitos.core.data import IMAGE_URL_PREFIX, encode, to_data


class Message(dict[str, Any]):
    """A message in the OpenAI chat format. Treat it as read-only: what is derived is cached.

    A long run sends the same messages again on every step, so each is encoded and counted once.
    """

    @classmethod
    def of(cls, message: Mapping[str, Any]) -> Message:
        return message if isinstance(message, cls) else cls(to_data(message))

    def __reduce__(self) -> tuple[Any, ...]:
        """A copy is made to be changed, so it starts with nothing cached."""
        return type(self), (dict(self),)

    @cached
    def encoded(self) -> bytes:
        """The message as UTF-8 JSON."""
        return encode(self)

    @cached
    def memo(self) -> dict[Any, Any]:
        """A cache for whatever else a transport or counter derives from this message."""
        return {}


def image_part(image: bytes, media_type: str = "image/png") -> dict[str, Any]:
    """An image as message content. Put it anywhere in a tool result or an env observation.

    The model gets it as an image part, and the trace stores it once, as an asset.
    """
    url = f"data:{media_type};base64,{base64.b64encode(image).decode('ascii')}"
    return {"type": "image_url", "image_url": {"url": url}}


def is_image_part(value: Any) -> bool:
    """Whether a value is an image, as ``image_part`` makes it."""
    return (
        isinstance(value, dict)
        and value.get("type") == "image_url"
        and isinstance(value.get("image_url"), dict)
    )


def split_images(data: Any, images: list[dict[str, Any]]) -> Any:
    """``data`` with a placeholder for each inline image, which is added to ``images``."""
    if isinstance(data, list):
        return [split_images(item, images) for item in data]
    if not isinstance(data, dict):
        return data
    if is_image_part(data) and str(data["image_url"].get("url")).startswith(IMAGE_URL_PREFIX):
        images.append(data)
        return "[image]"
    return {key: split_images(item, images) for key, item in data.items()}


def content_text(content: Any) -> str:
    """The text of a message's content, whether that is a string, a list of parts or None."""
    if isinstance(content, list):
        return "\n".join(str(p.get("text", "")) for p in content if p.get("type") == "text")
    return "" if content is None else str(content)
