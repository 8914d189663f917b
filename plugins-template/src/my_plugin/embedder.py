"""An embedder gives a vector for each text, in order, all of one length. It needs no base class."""

import zlib
from collections.abc import Sequence


class TrigramEmbedder:
    """Counts runs of three letters, so that a misspelt word still finds its record.

    Args:
        dimensions: The length of a vector.
    """

    def __init__(self, dimensions: int = 512) -> None:
        if dimensions < 1:
            raise ValueError(f"dimensions must be 1 or more, not {dimensions}.")
        self.dimensions = dimensions

    def embed(self, texts: Sequence[str]) -> list[list[float]]:
        return [self._vector(f" {text.casefold()} ") for text in texts]

    def _vector(self, text: str) -> list[float]:
        vector = [0.0] * self.dimensions
        for start in range(len(text) - 2):
            # Not hash(), which differs from one process to the next.
            vector[zlib.crc32(text[start : start + 3].encode()) % self.dimensions] += 1
        return vector
