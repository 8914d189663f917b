"""What a web server answered."""

from __future__ import annotations

from dataclasses import dataclass

_BINARY_TYPES = ("image/", "audio/", "video/", "font/", "application/pdf", "application/zip")


@dataclass(frozen=True)
class Response:
    """A fetched response.

    ``url`` is where the redirects ended. ``truncated`` says that ``body`` is only the start.
    """

    url: str
    status_code: int
    reason: str
    headers: dict[str, str]
    body: bytes
    truncated: bool = False

    @property
    def media_type(self) -> str:
        return self.headers.get("content-type", "").partition(";")[0].strip().lower()

    @property
    def failure(self) -> str | None:
        if self.status_code < 400:
            return None
        return f"{self.url} answered HTTP {self.status_code} {self.reason}".rstrip() + "."

    def text(self) -> str | None:
        """The body as text, or None if it is binary."""
        if self.media_type.startswith(_BINARY_TYPES) and not self.media_type.endswith("+xml"):
            return None
        from w3lib.encoding import html_to_unicode

        text = html_to_unicode(self.headers.get("content-type"), self.body)[1]
        return None if "\0" in text[:4096] else text
