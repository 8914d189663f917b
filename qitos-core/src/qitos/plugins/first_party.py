"""Which of our distributions provides a name, so that an error can say what to install."""

from __future__ import annotations

FIRST_PARTY = ("qitos-core", "qitos-kit", "qitos-models", "qitos-envs", "qitos-qita")

NAMES: dict[str, dict[str, str]] = {}


def provider_of(kind: str, name: str) -> str | None:
    for distribution, kinds in NAMES.items():
        if name in kinds.get(kind, "").split():
            return distribution
    return None
