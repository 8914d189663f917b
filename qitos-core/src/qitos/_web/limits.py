"""The bounds of one HTTP exchange."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field

from qitos._web.addresses import AddressRules

MAX_BYTES = 10_000_000
"""The most bytes of a response that are read by default."""


@dataclass(frozen=True)
class Limits:
    rules: AddressRules = field(default_factory=AddressRules)
    headers: Mapping[str, str] = field(default_factory=dict)
    timeout: float = 30
    max_retries: int = 2
    backoff_factor: float = 0.4
    max_bytes: int = MAX_BYTES
    verify_tls: bool = True
    follow_redirects: bool = True
