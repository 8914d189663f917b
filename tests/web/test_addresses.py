"""The rules as pure functions. No test here opens a socket or looks a name up."""

from ipaddress import IPv4Address, ip_address

import pytest
from hypothesis import given
from hypothesis import strategies as st

from qitos._web.addresses import AddressRules, may_be_public, parse_address, reach_of
from qitos.core.errors import ConfigError, ToolError


@pytest.mark.parametrize(
    ("reach", "addresses"),
    [
        (
            "forbidden",
            "169.254.169.254 169.254.0.1 fe80::1 fd00:ec2::254 100.100.100.200 224.0.0.1",
        ),
        ("private", "127.0.0.1 ::1 0.0.0.0 :: 10.1.2.3 172.16.0.1 192.168.1.1 100.64.0.1 fc00::1"),
        ("public", "93.184.216.34 172.32.0.1 2606:4700::1111"),
    ],
)
def test_reach(reach, addresses):
    assert {reach_of(ip_address(text)) for text in addresses.split()} == {reach}


def test_a_host_counts_as_public_unless_all_its_addresses_are_known_to_be_private():
    private, public = ip_address("10.1.2.3"), ip_address("93.184.216.34")
    assert all(map(may_be_public, ([public], [private, public], [])))
    assert not may_be_public([private, ip_address("::1")])


@given(st.ip_addresses(v=4) | st.ip_addresses(network="169.254.0.0/16"))
def test_every_spelling_of_an_address_has_its_reach(address: IPv4Address):
    number = int(address)
    spellings = [
        str(number),
        hex(number),
        f"{address}.",
        ".".join(f"0{part:o}" for part in address.packed),
        f"[::ffff:{address}]",
        f"64:ff9b::{address}",
        f"2002:{number >> 16:x}:{number & 0xFFFF:x}::",
    ]
    assert {reach_of(parse_address(text)) for text in spellings} == {reach_of(address)}


@pytest.mark.parametrize(
    "url",
    [
        "http://169.254.169.254/latest",
        "https://2852039166/",
        "http://[fe80::1%25eth0]/",
        "http://example.org@169.254.1.1:8080/",
    ],
)
def test_link_local_is_refused_even_when_listed(url):
    listed = AddressRules(["169.254.169.254", "169.254.1.1", "fe80::1"])
    for rules in (AddressRules(), listed):
        with pytest.raises(ToolError, match="link-local"):
            rules.check_url(url)


def test_a_name_is_judged_by_its_address():
    with pytest.raises(ToolError, match=r"nice\.example is a link-local"):
        AddressRules().check_address("nice.example", ip_address("169.254.169.254"))


@pytest.mark.parametrize("host", ["127.0.0.1", "10.0.0.8", "[::1]", "0"])
def test_private_is_open_unless_blocked_or_redirected_to_from_public(host):
    url = f"http://{host}/"
    AddressRules().check_url(url)
    with pytest.raises(ToolError, match="public host redirected"):
        AddressRules().check_url(url, after_public=True)
    with pytest.raises(ToolError, match="blocked"):
        AddressRules(block_private=True).check_url(url)


def test_public_may_redirect_to_public():
    rules = AddressRules(block_private=True)
    assert rules.check_url("https://93.184.216.34/", after_public=True) is None


@pytest.mark.parametrize(
    "url",
    ["file:///notes", "ftp://a.example/", "a.example", "", "http://", "http://a:x", "http://["],
)
def test_only_http_urls(url):
    with pytest.raises(ToolError, match=r"Only http and https|not a valid URL"):
        AddressRules().check_url(url)


def test_allowed_hosts():
    rules = AddressRules(["Docs.example", "*.wiki.example", "api.example:8443", "bücher.example"])
    for host in ("docs.example", "DOCS.example.:81", "a.b.wiki.example", "api.example:8443"):
        rules.check_url(f"https://{host}/")
    rules.check_url("https://xn--bcher-kva.example/")
    others = "evildocs.example docs.example.evil wiki.example xwiki.example api.example"
    for host in [*others.split(), "docs.example@evil.example", "evil.example/#@docs.example"]:
        with pytest.raises(ToolError, match="not among the allowed hosts"):
            rules.check_url(f"https://{host}/")


def test_an_empty_list_allows_nothing_and_a_url_is_not_a_host():
    with pytest.raises(ToolError, match=r"\(none\)"):
        AddressRules([]).check_url("https://a.example")
    with pytest.raises(ConfigError, match="is not a host"):
        AddressRules(["https://a.example"])
