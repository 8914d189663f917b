"""Dividing room among texts."""

from collections.abc import Sequence


def fair_share(sizes: Sequence[int], room: int, least: int) -> int:
    """The largest limit on each size at which all fit in ``room``, and ``least`` at any rate."""
    for index, size in enumerate(sorted(sizes)):
        share = room // (len(sizes) - index)
        if size > share:
            return max(share, least)
        room -= size
    return max([*sizes, least])
