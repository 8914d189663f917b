"""One HTTP exchange under the address rules, bounded in time and size.

The web tools and the text browser share it. Their distributions bring the libraries.
"""

from __future__ import annotations

import codecs
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from qitos.core.addresses import AddressRules
from qitos.core.errors import ToolError
from qitos.core.secrets import is_secret_name, register_secret

USER_AGENT = "QitOS-WebTool/1.0"
MAX_BYTES = 10_000_000

_BOMS = {codecs.BOM_UTF8: "utf-8-sig", codecs.BOM_UTF16_LE: "utf-16", codecs.BOM_UTF16_BE: "utf-16"}
_HEADER_CHARSET = re.compile(r"""charset\s*=\s*["']?([\w.:-]+)""", re.IGNORECASE)
_MARKUP_CHARSET = re.compile(
    r"""<(?:meta\s[^>]{0,200}?charset|\?xml\s[^>]{0,80}?encoding)\s*=\s*["']?([\w.:-]+)""", re.I
)
# Pages labelled with these are written in their supersets, and browsers read them so.
_SUPERSETS = {
    "iso8859-1": "cp1252",
    "gb2312": "gb18030",
    "gbk": "gb18030",
    "shift_jis": "cp932",
    "euc_kr": "cp949",
}
_NOT_CHARSETS = {"ascii", "idna", "punycode", "unicode-escape", "raw-unicode-escape"}
_BINARY_TYPES = ("image/", "audio/", "video/", "font/", "application/pdf", "application/zip")


@dataclass(frozen=True)
class Response:
    """``url`` is where the redirects ended. ``truncated`` says that ``body`` is only the start."""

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
        text = decode(self.body, self.headers.get("content-type", ""), cut=self.truncated)
        return None if "\0" in text[:4096] else text


@dataclass(frozen=True)
class Fetcher:
    """``timeout`` covers all: name lookups, redirects, retries and reading the body."""

    rules: AddressRules = field(default_factory=AddressRules)
    headers: Mapping[str, str] = field(default_factory=dict)
    timeout: float = 30
    max_retries: int = 2
    backoff_factor: float = 0.4
    max_bytes: int = MAX_BYTES
    verify_tls: bool = True
    follow_redirects: bool = True

    def __post_init__(self) -> None:
        register_header_secrets(self.headers)

    def fetch(
        self,
        url: str,
        method: str = "GET",
        *,
        params: Mapping[str, Any] | None = None,
        headers: Mapping[str, str] | None = None,
        data: Mapping[str, Any] | str | None = None,
        json: Any = None,
    ) -> Response:
        """The response, whatever its status. ``ToolError`` says why there is none."""
        from qitos.core._exchange import exchange
        from qitos.core.aio import run_coroutine

        url = url.strip()
        self.rules.check_url(url)
        if data is not None and json is not None:
            raise ToolError("Give the body as data or as JSON, not as both.")
        layers = ({"User-Agent": USER_AGENT}, self.headers, headers or {})
        merged = {name.lower(): value for layer in layers for name, value in layer.items()}
        body = {"content" if isinstance(data, str) else "data": data, "json": json}
        return run_coroutine(exchange(self, method.upper(), url, params, merged, body))


def register_header_secrets(headers: Mapping[str, str]) -> None:
    """Keep configured credentials out of traces, even when a server echoes them."""
    for name, value in headers.items():
        if is_secret_name(name):
            register_secret(value)
            register_secret(value.rpartition(" ")[2])  # the token without its scheme


def decode(body: bytes, content_type: str = "", *, cut: bool = False) -> str:
    """Decode as a browser would: by the BOM, the header, the markup, and only then by a guess."""
    encoding = _declared_encoding(body, content_type) or _guessed_encoding(body, cut)
    return codecs.getincrementaldecoder(encoding)("replace").decode(body, final=not cut)


def _declared_encoding(body: bytes, content_type: str) -> str | None:
    for mark, name in _BOMS.items():
        if body.startswith(mark):
            return name
    if (label := _HEADER_CHARSET.search(content_type)) and (encoding := _codec(label[1])):
        return f"{encoding}-le" if encoding in ("utf-16", "utf-32") else encoding
    start = body[:4096].decode("latin-1").lstrip()
    if start.startswith("<") and (label := _MARKUP_CHARSET.search(start)):
        encoding = _codec(label[1])
        # A label that could be read as ASCII is not in UTF-16, whatever it says.
        return None if encoding and encoding.startswith("utf-") else encoding
    return None


def _codec(label: str) -> str | None:
    try:
        b"a".decode(label, "replace")  # refuses codecs that are not for text, such as zlib
    except (LookupError, UnicodeError):
        return None
    name = codecs.lookup(label).name
    return None if name in _NOT_CHARSETS else _SUPERSETS.get(name, name)


def _guessed_encoding(body: bytes, cut: bool) -> str:
    text = codecs.getincrementaldecoder("utf-8")("replace").decode(body, final=not cut)
    damaged = text.count("\ufffd")
    if damaged * 10 <= len(text) - len(text.encode("ascii", "ignore")):
        return "utf-8"
    # Western text has lone accents among ASCII letters. Detectors often misjudge it.
    runs = re.findall(rb"[\x80-\xff]+", body[:100_000])
    if sum(map(len, runs)) <= 1.4 * len(runs):
        return "cp1252"
    import charset_normalizer

    best = charset_normalizer.from_bytes(body[:100_000].rpartition(b"\n")[0] or body).best()
    return (best and _codec(best.encoding)) or "cp1252"
