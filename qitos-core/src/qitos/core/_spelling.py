"""Numbers that remember how they were written, in case they turn out to be text.

``3.10`` is read before anyone knows whether it is a ratio or a version. Whoever knows the type
then takes ``as_text`` or ``as_number``.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any


class Spelled:
    """A number that Python would print otherwise than it was written."""

    spelling: str
    was_text = False

    def as_text(self) -> str:
        self.was_text = True
        return self.spelling

    def as_number(self) -> int | float:
        raise NotImplementedError


class _SpelledInt(Spelled, int):
    def as_number(self) -> int:
        return int(self)


class _SpelledFloat(Spelled, float):
    def as_number(self) -> float:
        return float(self)


def spelled(number: int | float, spelling: str) -> int | float:
    """``number``, which stays a plain one if it prints as ``spelling``."""
    if repr(number) == spelling:
        return number
    kept = _SpelledFloat(number) if isinstance(number, float) else _SpelledInt(number)
    kept.spelling = spelling
    return kept


def spelled_float(spelling: str) -> int | float:
    """A ``parse_float`` for ``json`` and ``tomllib``."""
    return spelled(float(spelling), spelling)


def holds_spelled(data: Any) -> bool:
    if type(data) is dict:
        return any(map(holds_spelled, data.values())) or any(map(holds_spelled, data))
    return any(map(holds_spelled, data)) if type(data) is list else isinstance(data, Spelled)


def as_numbers(data: Any) -> Any:
    """``data`` with plain numbers."""
    return _replaced(data, lambda number: number.as_number())


def as_used(data: Any) -> Any:
    """``data`` as a record must hold it: a number that was taken for text is that text."""
    return _replaced(data, lambda n: n.spelling if n.was_text else n.as_number())


def _replaced(data: Any, replace: Callable[[Spelled], Any]) -> Any:
    if not holds_spelled(data):
        return data
    if isinstance(data, dict):
        return {_replaced(key, replace): _replaced(item, replace) for key, item in data.items()}
    if isinstance(data, list):
        return [_replaced(item, replace) for item in data]
    return replace(data)
