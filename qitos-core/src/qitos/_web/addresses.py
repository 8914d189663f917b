"""Which URLs and IP addresses a tool may contact. Nothing here touches the network."""

from __future__ import annotations

import socket
from collections.abc import Sequence
from dataclasses import dataclass
from ipaddress import IPv4Address, IPv6Address, ip_address, ip_network
from typing import Literal
from urllib.parse import urlsplit

from qitos.core.errors import ConfigError, ToolError

Address = IPv4Address | IPv6Address
Reach = Literal["public", "private", "forbidden"]

_DEFAULT_PORTS = {"http": 80, "https": 443}
# Cloud metadata services outside the link-local range: AWS, Google, Alibaba, Azure and Oracle.
_METADATA = frozenset(
    ip_address(text)
    for text in (
        "fd00:ec2::254",
        "fd20:ce::254",
        "100.100.100.200",
        "168.63.129.16",
        "192.0.0.192",
    )
)
_IPV4_IN_LOW_BITS = tuple(
    map(ip_network, ("::/96", "::ffff:0:0/96", "::ffff:0:0:0/96", "64:ff9b::/96", "64:ff9b:1::/48"))
)


def parse_address(host: str) -> Address | None:
    """``host`` as an IP address, in any spelling that a resolver accepts, or None for a name."""
    host = host.strip("[]").partition("%")[0].rstrip(".")
    try:
        return ip_address(host)
    except ValueError:
        try:
            return IPv4Address(socket.inet_aton(host))  # decimal, octal, hex and short forms
        except (OSError, ValueError):
            return None


def reach_of(address: Address) -> Reach:
    """Loopback and all else that is not routed on the internet counts as private."""
    address = _unwrapped(address)
    if address.is_link_local or address.is_multicast or address in _METADATA:
        return "forbidden"
    is_site_local = isinstance(address, IPv6Address) and address.is_site_local
    return "public" if address.is_global and not is_site_local else "private"


def may_be_public(addresses: Sequence[Address]) -> bool:
    """Whether a host found at ``addresses`` counts as public. One that only a proxy finds does."""
    return not addresses or "public" in map(reach_of, addresses)


def _unwrapped(address: Address) -> Address:
    """The IPv4 address that an IPv6 address stands for, if it stands for one."""
    if isinstance(address, IPv4Address) or address.is_loopback:
        return address
    if any(address in network for network in _IPV4_IN_LOW_BITS):
        return IPv4Address(int(address) & 0xFFFFFFFF)
    return address.sixtofour or address


@dataclass(frozen=True)
class AddressRules:
    """Which network addresses may be fetched.

    Link-local addresses, and redirects from public to private, are refused under any rules.

    ``allowed_hosts`` lists the only hosts that may be contacted: ``example.org``,
    ``example.org:8443``, or ``*.example.org`` for its subdomains.
    """

    allowed_hosts: Sequence[str] | None = None
    block_private: bool = False

    def __post_init__(self) -> None:
        if isinstance(self.allowed_hosts, str):
            object.__setattr__(self, "allowed_hosts", [self.allowed_hosts])
        for pattern in self.allowed_hosts or ():
            _split_pattern(pattern)

    def check_url(self, url: str, *, after_public: bool = False) -> None:
        """Raise ``ToolError`` if the text of ``url`` is enough to refuse it."""
        host, port = _host_and_port(url)
        allowed = self.allowed_hosts
        if allowed is not None and not any(_matches(p, host, port) for p in allowed):
            listed = ", ".join(allowed) or "none"
            raise ToolError(f"Refused: {host}:{port} is not among the allowed hosts ({listed}).")
        if (address := parse_address(host)) is not None:
            self.check_address(host, address, after_public=after_public)

    def check_address(self, host: str, address: Address, *, after_public: bool = False) -> None:
        """Raise ``ToolError`` if ``host``, found at ``address``, may not be contacted.

        ``after_public`` says that a public host redirected here.
        """
        reach = reach_of(address)
        if reach == "forbidden":
            raise ToolError(f"Refused: {host} is a link-local, multicast or metadata address.")
        if reach == "private" and self.block_private:
            raise ToolError(f"Refused: {host} is a private address, and those are blocked.")
        if reach == "private" and after_public:
            raise ToolError(f"Refused: a public host redirected to the private address {host}.")


def _host_and_port(url: str) -> tuple[str, int]:
    try:
        parts = urlsplit(url)
        port = parts.port
    except ValueError as error:
        raise ToolError(f'"{url[:200]}" is not a valid URL: {error}.') from None
    if parts.scheme not in _DEFAULT_PORTS or not parts.hostname:
        raise ToolError(
            f'Only http and https URLs can be opened, such as https://host/path. Got "{url[:200]}".'
        )
    return _canonical(parts.hostname), _DEFAULT_PORTS[parts.scheme] if port is None else port


def _canonical(host: str) -> str:
    if (address := parse_address(host)) is not None:
        return str(address)
    labels = host.lower().rstrip(".").split(".")
    return ".".join(x if x.isascii() else f"xn--{x.encode('punycode').decode()}" for x in labels)


def _split_pattern(pattern: str) -> tuple[str, int | None]:
    if "]" not in pattern and parse_address(pattern) is not None:
        return _canonical(pattern), None
    problem = f'allowed_hosts: "{pattern}" is not a host, a host:port or a *.domain.'
    try:
        parts = urlsplit(f"//{pattern}")
        host, port = parts.hostname, parts.port
    except ValueError:
        raise ConfigError(problem) from None
    if not host or parts.path or "*" in host.removeprefix("*."):
        raise ConfigError(problem)
    return _canonical(host), port


def _matches(pattern: str, host: str, port: int) -> bool:
    name, wanted_port = _split_pattern(pattern)
    same_host = host.endswith(name[1:]) if name.startswith("*.") else host == name
    return same_host and wanted_port in (None, port)
