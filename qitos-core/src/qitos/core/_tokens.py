"""Token counting that never downloads anything unless asked to."""

from __future__ import annotations

import functools
import hashlib
import os
import tempfile
from collections.abc import Iterable, Mapping
from typing import Any

from qitos.core.data import dumps
from qitos.core.errors import ConfigError, did_you_mean
from qitos.core.message import Message, content_text, is_image_part

ESTIMATE = "estimate"
IMAGE_TOKENS = 800
_MESSAGE_OVERHEAD = 4

# The files of each encoding, best first. tiktoken downloads one again unless it has this SHA-256.
_SOURCE = "https://openaipublic.blob.core.windows.net/"
_ENCODINGS = {
    "o200k_base": {
        "encodings/o200k_base.tiktoken":
            "446a9538cb6c348e3516120d7c08b09f57c36495e2acfffe59a5bf8b0cfb1a2d",
    },
    "cl100k_base": {
        "encodings/cl100k_base.tiktoken":
            "223921b76ee99bde995b7ff738513eef100fb51d18c93597a113bcffe865b2a7",
    },
    "r50k_base": {
        "encodings/r50k_base.tiktoken":
            "306cd27f03c1a714eca7108e03d66b7dc042abe8c258b44c199a7ed9838dd930",
    },
    "gpt2": {
        "gpt-2/encodings/main/vocab.bpe":
            "1ce1664773c50f3e0cc8842619a93edc4624525b728b188a9e0be33b7726adc5",
        "gpt-2/encodings/main/encoder.json":
            "196139668be63f3b5d6574427317ae82f612a97c5d1cdaf36ed2256dbf636783",
    },
}  # fmt: skip


class TokenCounter:
    """Counts with the named tiktoken encoding, or estimates. A run keeps one counter throughout."""

    def __init__(self, name: str = ESTIMATE) -> None:
        self.name = name

    def count(self, text: str) -> int:
        if self.name == ESTIMATE:
            return (len(text.encode("utf-8", "replace")) + 3) // 4
        import tiktoken

        return len(tiktoken.get_encoding(self.name).encode_ordinary(text))

    def count_message(self, message: Mapping[str, Any]) -> int:
        memo = Message.of(message).memo
        if self.name not in memo:
            memo[self.name] = self._measure(message)
        return int(memo[self.name])

    def count_messages(self, messages: Iterable[Mapping[str, Any]]) -> int:
        name = self.name  # in a long history, all but the last few have been counted
        return sum(
            [(type(m) is Message and m.memo.get(name)) or self.count_message(m) for m in messages]
        )

    def _measure(self, message: Mapping[str, Any]) -> int:
        content = message.get("content")
        rest = [v for k, v in message.items() if k not in ("role", "content", "tool_call_id")]
        text = content_text(content) + (dumps(rest) if rest else "")
        return _MESSAGE_OVERHEAD + self.count(text) + count_images(content) * IMAGE_TOKENS


def count_images(content: Any) -> int:
    return sum(map(is_image_part, content)) if isinstance(content, list) else 0


def choose_counter(name: str | None = None) -> TokenCounter:
    """The counter for a new run: the one named, else an encoding on disk, else the estimate."""
    if not name:
        cached = filter(_is_on_disk, _ENCODINGS if os.path.isdir(_cache_folder()) else ())
        return TokenCounter(next(cached, ESTIMATE))
    if name != ESTIMATE and name not in _ENCODINGS:
        import tiktoken

        if name not in (known := [ESTIMATE, *tiktoken.list_encoding_names()]):
            raise ConfigError(
                f'token_counter is one of {", ".join(known)}, not "{name}".'
                + did_you_mean(name, known)
            )
    return TokenCounter(name)


def recorded_counter(name: str) -> TokenCounter:
    """The counter of an earlier run, for a replay that may not download it."""
    if name in _ENCODINGS and not _is_on_disk(name):
        raise ConfigError(
            f'This run counted tokens with "{name}", which is not in tiktoken\'s cache here, and a '
            "replay downloads nothing. Set TIKTOKEN_CACHE_DIR to a folder that has it, or fetch it "
            f"""once: python -c "import tiktoken; tiktoken.get_encoding('{name}')\""""
        )
    return choose_counter(name)


def _cache_folder() -> str:
    """Empty if tiktoken's cache is turned off."""
    folder = os.environ.get("TIKTOKEN_CACHE_DIR", os.environ.get("DATA_GYM_CACHE_DIR"))
    return os.path.join(tempfile.gettempdir(), "data-gym-cache") if folder is None else folder


def _is_on_disk(name: str) -> bool:
    return bool(folder := _cache_folder()) and all(
        _is_cached(folder, _SOURCE + path, digest) for path, digest in _ENCODINGS[name].items()
    )


def _is_cached(folder: str, url: str, digest: str) -> bool:
    key = hashlib.sha1(url.encode(), usedforsecurity=False).hexdigest()
    path = os.path.join(folder, key)
    try:
        return _digest(path, os.stat(path).st_mtime_ns) == digest
    except OSError:
        return False


@functools.lru_cache(maxsize=16)
def _digest(path: str, modified: int) -> str:
    """A file is read once for each time that it was ``modified``."""
    with open(path, "rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
