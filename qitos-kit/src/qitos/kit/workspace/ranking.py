"""Ranking short descriptions of tools against a few words."""

from __future__ import annotations

import math
import re
from collections import Counter
from collections.abc import Sequence

_FILLER = re.compile("an?|and|as|at|by|for|from|how|i|in|is|it|of|on|or|the|to|tool|with")
_SYNONYMS = {
    "bash": "command",
    "change": "replace",
    "directory": "folder",
    "edit": "replace",
    "execute": "run",
    "modify": "replace",
    "search": "find",
    "terminal": "command",
    "test": "command",
}


def rank(query: str, documents: Sequence[str]) -> list[int]:
    """The indices of the documents that share a word with ``query``, best first by BM25."""
    counts = [Counter(_terms(document)) for document in documents]
    average = sum(count.total() for count in counts) / max(len(counts), 1)
    scores: dict[int, float] = {}
    for term in dict.fromkeys(_terms(query)):
        holders = [index for index, count in enumerate(counts) if term in count]
        rarity = math.log(1 + (len(counts) - len(holders) + 0.5) / (len(holders) + 0.5))
        for index in holders:
            times, length = counts[index][term], counts[index].total() / average
            scores[index] = scores.get(index, 0) + rarity * times / (times + 0.3 + 0.9 * length)
    return sorted(scores, key=lambda index: (-scores[index], index))


def _terms(text: str) -> list[str]:
    words = re.findall(r"[^\W_]+", re.sub("(?<=[a-z])(?=[A-Z])", " ", text).lower())
    stems = (_stem(word) for word in words if not _FILLER.fullmatch(word))
    return [_STEM_SYNONYMS.get(stem, stem) for stem in stems]


def _stem(word: str) -> str:
    return re.sub(r"(?<=\w{3})(?:ing|ed|es|s|e)$", "", word)


_STEM_SYNONYMS = {_stem(word): _stem(meaning) for word, meaning in _SYNONYMS.items()}
