"""A version number for each field of the state."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

_ABSENT = object()


class StateVersionTracker:
    """Counts how often each field of a state has changed."""

    def __init__(self, versions: Mapping[str, int] | None = None) -> None:
        self._versions = dict(versions or {})

    def bump(self, field: str) -> int:
        self._versions[field] = self.get(field) + 1
        return self._versions[field]

    def bump_from_diff(self, before: Mapping[str, Any], after: Mapping[str, Any]) -> dict[str, int]:
        """Bump each field that differs, and return the new versions of those."""
        fields = {**before, **after}
        changed = [f for f in fields if before.get(f, _ABSENT) != after.get(f, _ABSENT)]
        return {field: self.bump(field) for field in changed}

    def get(self, field: str) -> int:
        return self._versions.get(field, 0)

    def snapshot(self) -> dict[str, int]:
        return dict(self._versions)
