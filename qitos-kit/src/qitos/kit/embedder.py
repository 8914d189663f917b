"""Embedders turn texts into vectors that lie close together when the texts are alike."""

from __future__ import annotations

import hashlib
import math
import os
import re
import threading
import unicodedata
from collections import Counter
from collections.abc import Sequence
from typing import Any, Protocol

from qitos.sdk import ConfigError, check_counts, install_command

_CJK = "\u3040-\u30ff\u3400-\u9fff"  # written without spaces, so each character is a word
_WORD = re.compile(rf"[{_CJK}]|[^\W_{_CJK}]+")
_COMMON = re.compile(
    "a|an|and|are|as|at|be|by|do|does|for|from|how|in|is|it|of|on|or|that|the|this|to|was|what|with"
)
_PLACES_PER_WORD = 4  # so that two words that collide in one place still differ
_loading = threading.Lock()


class Embedder(Protocol):
    def embed(self, texts: Sequence[str]) -> list[list[float]]:
        """A vector for each text, in order, all of one length."""


class LexicalEmbedder:
    """Hashes words. It needs no download, and matches shared words only, never meaning.

    Args:
        dimensions: The length of a vector.
    """

    def __init__(self, dimensions: int = 1024) -> None:
        check_counts(1, dimensions=dimensions)
        self.dimensions = dimensions

    def embed(self, texts: Sequence[str]) -> list[list[float]]:
        return [self._vector(text) for text in texts]

    def _vector(self, text: str) -> list[float]:
        words = _WORD.findall(unicodedata.normalize("NFKC", text).casefold())
        stems = (w.removesuffix("s") or w for w in words if not _COMMON.fullmatch(w))
        vector = [0.0] * self.dimensions
        for stem, count in Counter(stems).items():
            digest = hashlib.blake2b(stem.encode(), digest_size=4 * _PLACES_PER_WORD).digest()
            for start in range(0, len(digest), 4):
                place, sign = divmod(int.from_bytes(digest[start : start + 4]), 2)
                vector[place % self.dimensions] += (1 + math.log(count)) * (1 if sign else -1)
        length = math.hypot(*vector) or 1.0
        return [value / length for value in vector]


class FastEmbedEmbedder:
    """Runs a small ONNX model in this process. Its first use downloads the model.

    Args:
        model: One that fastembed lists, or a Hugging Face repository with onnx/model.onnx that is
            meant for mean pooling.
        dimensions: The length of a vector, for a model that fastembed does not list.
        cache_dir: Where downloads are kept.
    """

    def __init__(
        self,
        model: str = "Xenova/all-MiniLM-L6-v2",
        dimensions: int = 384,
        cache_dir: str | None = None,
    ) -> None:
        self.model, self.dimensions, self.cache_dir = model, dimensions, cache_dir
        self._loaded: Any = None

    def embed(self, texts: Sequence[str]) -> list[list[float]]:
        with _loading:
            if self._loaded is None:
                self._loaded = self._load()
        return [vector.tolist() for vector in self._loaded.embed(list(texts))]

    def _load(self) -> Any:
        for switch in ("ORT_DISABLE_TELEMETRY", "HF_HUB_DISABLE_TELEMETRY"):
            os.environ.setdefault(switch, "1")
        try:
            from fastembed import TextEmbedding
            from fastembed.common.model_description import ModelSource, PoolingType
        except ImportError as error:
            advice = install_command("qitos-kit", "fastembed")
            raise ConfigError(f"The fastembed embedder needs its extra: {advice}") from error
        listed = {entry["model"].lower() for entry in TextEmbedding.list_supported_models()}
        if self.model.lower() not in listed:
            source = ModelSource(hf=self.model)
            TextEmbedding.add_custom_model(
                self.model, PoolingType.MEAN, True, source, self.dimensions
            )
        return TextEmbedding(self.model, self.cache_dir)
