"""Which proxy a request goes through."""

from __future__ import annotations

import os
from importlib.util import find_spec
from ipaddress import ip_address
from urllib.parse import urlsplit

from qitos.core.errors import ConfigError


def proxy_for(url: str) -> str | None:
    """The proxy that the usual variables name for ``url``. This machine's own servers need none.

    Give it to an ``httpx2`` client that has ``trust_env=False``, so that a proxy which no request
    needs is never looked at. One that is needed and cannot be used is a ``ConfigError``.
    """
    parts = urlsplit(url)
    if _is_this_machine(parts.hostname or ""):
        return None
    import urllib.request

    proxies = urllib.request.getproxies()
    kind = parts.scheme if proxies.get(parts.scheme) else "all"
    if not proxies.get(kind) or urllib.request.proxy_bypass(parts.netloc.rpartition("@")[2]):
        return None
    proxy = proxies[kind] if "://" in proxies[kind] else f"http://{proxies[kind]}"
    if problem := _problem_with(proxy):
        name = f"{kind}_proxy" if f"{kind}_proxy" in os.environ else f"{kind.upper()}_PROXY"
        raise ConfigError(f"{name} {problem}, or add {parts.hostname} to NO_PROXY.")
    return proxy


def _is_this_machine(host: str) -> bool:
    try:
        address = ip_address(host)
    except ValueError:
        return host.rstrip(".").rpartition(".")[2] == "localhost"
    address = getattr(address, "ipv4_mapped", None) or address
    return address.is_loopback or address.is_unspecified


def _problem_with(proxy: str) -> str | None:
    """Without the proxy's address, which may hold a password."""
    try:
        parts = urlsplit(proxy)
        scheme = parts.scheme if parts.hostname and parts.port != 0 else None
    except ValueError:
        scheme = None
    if scheme in ("socks5", "socks5h"):
        return None if find_spec("socksio") else "is a SOCKS proxy. Run: pip install socksio"
    if scheme not in ("http", "https"):
        return "cannot be used. Make it like http://HOST:PORT or socks5://HOST:PORT"
    return None
