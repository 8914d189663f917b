"""Where a model's requests go, and with which credentials."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from urllib.parse import parse_qsl, unquote

from qitos.sdk import ConfigError, is_secret_name, register_secret

NO_KEY = "dummy-key"
_HEADER_NAME = re.compile(r"[\w!#$%&'*+.^`|~-]+", re.ASCII)
_OPENAI_VARIABLES = {"openai-organization": "OPENAI_ORG_ID", "openai-project": "OPENAI_PROJECT_ID"}


@dataclass(frozen=True)
class Address:
    """Where requests go, and with which credentials. ``key_header`` replaces ``Authorization``."""

    base_url: str
    api_key: str = field(default=NO_KEY, repr=False)
    headers: tuple[tuple[str, str], ...] = field(default=(), repr=False)
    key_header: str | None = None
    is_openai: bool = True


def register_secrets(url: str | None, api_key: str, headers: Mapping[str, str]) -> None:
    register_secret(api_key)
    credentials, at, _ = (url or "").partition("://")[2].partition("/")[0].rpartition("@")
    if at:
        register_secret(password := credentials.rpartition(":")[2])
        register_secret(unquote(password))
    for name, value in (*headers.items(), *parse_qsl((url or "").partition("?")[2])):
        if is_secret_name(name):
            register_secret(value)
            register_secret(value.rpartition(" ")[2])  # the token alone, without "Bearer"


def headers_for(address: Address) -> dict[str, str]:
    """The headers of every request to ``address``, with their names in lowercase."""
    usual = {"content-type": "application/json", "user-agent": "qitos"}
    if address.is_openai:
        usual |= {"accept": "application/json", **_headers_of_openai_variables()}
    usual["authorization"] = f"Bearer {address.api_key}"
    if address.key_header:
        del usual["authorization"]
        usual[address.key_header] = address.api_key
    given = (*usual.items(), *address.headers)
    headers = {name.lower(): value.strip() for name, value in given if isinstance(value, str)}
    register_secrets(None, address.api_key, headers)
    for name, value in headers.items():
        check_header(name, value, address.api_key)
    return headers


def check_header(name: str, value: str, api_key: str) -> None:
    if not (name + value).isascii() or not (name + value).isprintable():
        what = "The API key" if api_key in value else f"The header {name!r}"
        raise ConfigError(f"{what} holds a line break or a character that is not ASCII.")
    if not _HEADER_NAME.fullmatch(name):
        raise ConfigError(f"{name!r} cannot be the name of a header.")
    if name in ("content-length", "transfer-encoding"):
        raise ConfigError(f"The header {name!r} follows from the request, so leave it out.")


def _headers_of_openai_variables() -> dict[str, str]:
    """What OpenAI's own SDK takes from the environment."""
    headers = {name: os.environ[v] for name, v in _OPENAI_VARIABLES.items() if v in os.environ}
    for line in os.environ.get("OPENAI_CUSTOM_HEADERS", "").split("\n"):
        name, colon, value = line.partition(":")
        headers |= {name.strip().lower(): value} if colon else {}
    return headers
