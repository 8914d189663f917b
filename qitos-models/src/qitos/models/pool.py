"""This process's endpoints, one for each address."""

from __future__ import annotations

import functools
import os
import threading
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from qitos.models.address import Address
    from qitos.models.endpoint import Endpoint


@functools.lru_cache(maxsize=64)
def _shared(address: Address) -> Endpoint:
    from qitos.models.endpoint import Endpoint  # the HTTP libraries are slow to import

    return Endpoint(address)


_lock = threading.Lock()


def endpoint_at(address: Address) -> Endpoint:
    with _lock:
        return _shared(address)


def _forget_connections() -> None:
    global _lock
    _lock = threading.Lock()
    _shared.cache_clear()


if hasattr(os, "register_at_fork"):  # a child must not talk on its parent's sockets
    os.register_at_fork(after_in_child=_forget_connections)
