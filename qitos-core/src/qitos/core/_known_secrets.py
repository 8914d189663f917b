"""The secrets that this process knows, and where they stand in a text."""

from __future__ import annotations

import base64
import functools
import itertools
import json
import math
import os
import re
import threading
from collections.abc import Iterable, Iterator
from typing import NamedTuple
from urllib.parse import quote, quote_plus, unquote

from qitos.core import _secret_shapes as shapes

REDACTED = "[redacted]"
"""The marker that stands in place of a secret."""
MIN_SECRET_LENGTH = 8  # replacing a shorter value would corrupt ordinary text

_PLACEHOLDERS = frozenset(
    {"dummy-key", "not-needed", "lm-studio", "password", "required", "disabled", "optional"}
    | {"placeholder", "undefined", REDACTED}
)
_MIN_FRAGMENT = 16  # of a key that something has cut or wrapped
_ANCHOR = 8  # every fragment holds one of the key's consecutive pieces of this length
_SCHEME = re.compile(r"^(?:Bearer|Basic|Token) +")
_KEY = re.compile(r"[A-Za-z\d_+/=.~-]{20,}")


class _Known(NamedTuple):
    """Replaced whole, so that a reader needs no lock."""

    spellings: dict[str, int]  # how much of each is hidden
    anchors: dict[str, tuple[tuple[str, int], ...]]  # the keys that hold each, and where
    signs: tuple[str, ...]  # a text with none of these has nothing to hide
    signs_in_json: tuple[bytes, ...]
    shortest: float
    longest: int


_lock = threading.Lock()
_known = _Known({}, {}, (), (), math.inf, 0)


def register_secret(value: str | None) -> None:
    """Redact ``value`` from now on, everywhere in this process."""
    value = (value or "").strip()
    if len(value) < MIN_SECRET_LENGTH or value in _PLACEHOLDERS or value in _known.spellings:
        return
    if value.isdigit() or "${" in value:  # digits would match inside JSON numbers
        return
    _learn({spelling: len(spelling) for spelling in _spellings_of(value)}, value)
    lines = re.split(r"\r?\n|\\n", value)
    for line in map(str.strip, lines if len(lines) > 1 else ()):
        is_frame = line.startswith("-----") or re.search(r'": ', line)  # of PEM or of JSON
        if not is_frame and (len(line) >= _MIN_FRAGMENT or shapes.is_password(line)):
            register_secret(line)


@functools.lru_cache(maxsize=4096)
def register_named_secret(name: str, value: str) -> None:
    """Register what is secret in a variable, an option or a header: all of it, or parts."""
    value = value.strip()
    if shapes.is_secret(name, value):
        register_secret(_SCHEME.sub("", value))
    has_fields = re.search(
        r"HEADERS?$|CONN|DSN|URL|URI|OPTS$|OPTIONS$|ARGS$|CONFIG|JSON", name, re.I
    )
    if has_fields or shapes.is_secret_name(name) or "://" in value:
        for secret in shapes.secret_fields_in(value):
            register_secret(secret)
    for user, password in shapes.logins_in(value):
        _register_login(user, password)


def register_option(name: str, value: str) -> None:
    """An option is recorded, so its password must be hidden even if it is a plain word."""
    register_named_secret(name, value)
    if shapes.is_credential(name, value):
        register_secret(_SCHEME.sub("", value))


def _register_login(user: str, password: str) -> None:
    if shapes.looks_random(user) and len(user) >= _MIN_FRAGMENT:  # a token in the user's place
        register_secret(user)
    if not password or password == REDACTED or password.startswith("$"):
        return
    register_secret(base64.b64encode(os.fsencode(unquote(f"{user}:{password}"))).decode())
    if shapes.is_password(unquote(password)):
        register_secret(password)
        register_secret(unquote(password))
    if password not in _known.spellings:  # too short or plain to be hidden anywhere else
        _learn({f"{user}:{password}@": len(user) + 1 + len(password)})


def _spellings_of(value: str) -> set[str]:
    """As it is, and as JSON, Python, a URL and HTML write it."""
    raw = value.encode(errors="surrogatepass")
    quoted = {json.dumps(value, ensure_ascii=False), json.dumps(value), repr(value)}
    markup = value.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")
    in_urls = {quote(raw), quote(raw, safe=""), quote_plus(raw)}
    return {value, markup, *in_urls, *(text[1:-1] for text in quoted)}


def _learn(new: dict[str, int], key: str = "") -> None:
    global _known
    with _lock:
        spellings, anchors = _known.spellings | new, dict(_known.anchors)
        if _KEY.fullmatch(key) and shapes.looks_random(key):
            for at in range(0, len(key) - _ANCHOR + 1, _ANCHOR):
                piece = key[at : at + _ANCHOR]
                anchors[piece] = (*anchors.get(piece, ()), (key, at))
        signs = (*anchors, *(s for s in spellings if s[:_ANCHOR] not in anchors))
        lengths = [_MIN_FRAGMENT, *map(len, spellings)]
        _known = _Known(spellings, anchors, signs, _in_json(signs), min(lengths), max(lengths))


def _in_json(texts: Iterable[str]) -> tuple[bytes, ...]:
    quoted = (json.dumps(text, ensure_ascii=False) for text in texts)
    return tuple(text[1:-1].encode(errors="surrogatepass") for text in quoted)


def may_hold_secret(encoded: bytes) -> bool:
    """Whether ``redact`` could change a string of this JSON, which escapes only what it must."""
    return any(map(encoded.__contains__, _known.signs_in_json))


def redact(text: str) -> str:
    """``text`` with a marker in place of each secret, and of each long part of a key."""
    if len(text) < _known.shortest or not (spans := spans_in(text)):
        return text
    starts, ends = zip(*spans, strict=True)
    return REDACTED.join(text[a:b] for a, b in zip((0, *ends), (*starts, None), strict=True))


def spans_in(text: str) -> list[tuple[int, int]]:
    """Where the secrets in ``text`` start and end, in order. Those that overlap count as one."""
    known = _known
    if not any(map(text.__contains__, known.signs)):
        return []
    whole = [(at, at + hidden) for s, hidden in known.spellings.items() for at in _places(text, s)]
    spans: list[tuple[int, int]] = []
    for start, end in sorted([*whole, *_fragments(text, known, whole)]):
        if spans and start < spans[-1][1]:
            spans[-1] = (spans[-1][0], max(end, spans[-1][1]))
        else:
            spans.append((start, end))
    return spans


def _fragments(text: str, known: _Known, whole: list[tuple[int, int]]) -> Iterator[tuple[int, int]]:
    seen = {(start, text[start:end]) for start, end in whole}
    for anchor, owners in known.anchors.items():
        for at in _places(text, anchor):
            for key, offset in owners:
                if (at - offset, key) in seen:
                    continue
                start = at - _shared(text[max(at - offset, 0) : at][::-1], key[:offset][::-1])
                end = at + _shared(text[at : at + len(key)], key[offset:])
                if end - start >= _MIN_FRAGMENT and shapes.looks_random(text[start:end]):
                    yield start, end


def _shared(one: str, other: str) -> int:
    return sum(itertools.takewhile(bool, map(str.__eq__, one, other)))


def _places(text: str, wanted: str) -> Iterator[int]:
    at = text.find(wanted)
    while at >= 0:
        yield at
        at = text.find(wanted, at + len(wanted))


def shortest_secret() -> float:
    """A text shorter than this holds no secret."""
    return _known.shortest


def secret_reach() -> int:
    """How far, in characters or bytes, a secret can extend to either side of a cut."""
    return _known.longest  # the spelling for URLs is no shorter than the bytes


def around(text: str, at: int) -> tuple[int, int]:
    """The start and end of the secret that a cut at ``at`` would split, or else ``at`` twice."""
    offset = max(at - secret_reach(), 0)
    for start, end in spans_in(text[offset : at + secret_reach()]):
        if offset + start < at < offset + end:
            return offset + start, offset + end
    return at, at


def cut_outside_secrets(text: str, start: int, end: int) -> str:
    """``text[start:end]``, less a secret cut at either end, which ``redact`` might not know."""
    return text[around(text, start)[1] : around(text, end)[0]]


def start_of_unfinished_secret(text: str) -> int:
    """Where an end of ``text`` starts that may be the beginning of a secret."""
    spellings = _known.spellings
    for start in range(max(len(text) - secret_reach(), 0), len(text)):
        end = text[start:]
        if any(secret.startswith(end) and secret != end for secret in spellings):
            return around(text, start)[0]
    return len(text)
