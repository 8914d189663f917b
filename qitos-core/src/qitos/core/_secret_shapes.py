"""Tells a secret from an ordinary value, by its name and its shape, and finds those inside one."""

from __future__ import annotations

import functools
import os
import re
from collections.abc import Iterator
from urllib.parse import unquote

_SECRET_NAME = re.compile(
    r"(?:^|[_-])(?:API_?KEY|KEY|TOKEN|SECRET|PASSWORD|PASSWD|PASSPHRASE|CREDENTIALS?"
    r"|AUTHORIZATION|COOKIE)$|SECRET|PASSWORD$",
    re.IGNORECASE,
)
_ABBREVIATED_NAME = re.compile(r"_(?:PASS|PWD|PAT)$|(?:API|AUTH|ACCESS)(?:KEY|TOKEN)$", re.I)
# A key of a table, a tokenizer's token, or a setting that only says where secrets are kept.
_SETTING_NAME = re.compile(
    r"(?:^|[_-])(?:(?:SORT|ORDER|GROUP|PARTITION|SHARD|RANGE|FOREIGN|UNIQUE|INDEX|LOOKUP|CACHE"
    r"|ROUTING|OBJECT|S3|PROJECT|ID|ROW|SCORE|LABEL|INPUT|OUTPUT|TEXT|ANSWER|ISSUE|TICKET|EPIC"
    r"|IDEMPOTENCY|DEDUPE?|JOIN|MERGE|DATASET|METRIC)[_-]KEY"
    r"|(?:EOS|BOS|EOT|PAD|UNK|SEP|CLS|MASK|STOP|START|END|IMAGE|SPECIAL)[_-]TOKEN)$|^KEY$"
    r"|SECRET.*[_-](?:BACKEND|PROVIDER|STORE|ENGINE|MANAGER|NAME|NAMESPACE|PREFIX|TYPE|MODE|REGION"
    r"|PROJECT|FILE|PATH|DIR|URL|ARN|ENABLED|VERSION)$",
    re.IGNORECASE,
)
_CREDENTIAL_NAME = re.compile(
    r"(?:PASS(?:WORD|WD|PHRASE)?|PWD|SECRET|TOKEN|CREDENTIALS?|AUTHORIZATION"
    r"|(?:API|SECRET|ACCESS|PRIVATE|SIGNING|ENCRYPTION|MASTER|LICENSE|AUTH)[_-]?KEY)$",
    re.IGNORECASE,
)

_PIECE = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|\d+")
_UNSAYABLE = re.compile(r"[^aeiouy]{6}|^[^aeiouy]{5,}$|q[^ul]", re.IGNORECASE)
_PATH = re.compile(r"(?:~|\.{0,2})/[\w./ -]+|[\w./-]+/[\w.-]*\.[A-Za-z]\w{0,4}")
_FILE_NAME = re.compile(r"[\w.-]+\.(?:pem|key|crt|pub|p12|json|ya?ml|toml|txt|env)")
_SPECIAL_TOKEN = re.compile(r"<[^<>]{1,40}>|\[/?[A-Za-z_]{1,20}\]")
_USERINFO = re.compile(r"://([^\s/:@]*)(?::([^\s/]*))?@")
_FIELD = re.compile(
    r"""(?<![\w-])([\w-]{1,64})["']?[ \t]*(?:=|:(?!//))[ \t]*["']?"""
    r"""(?=(?:(?:Bearer|Basic|Token)(?: |%20))?([^\s"',;&]+))""",
    re.IGNORECASE,
)


@functools.lru_cache(maxsize=4096)
def is_secret_name(name: str) -> bool:
    """Whether a variable, option or header of this name is taken to hold a secret."""
    return _SECRET_NAME.search(name) is not None


def is_secret(name: str, value: str) -> bool:
    """Whether ``value`` is a secret. The less its name says so, the more its shape must."""
    if not is_secret_name(name):
        return _ABBREVIATED_NAME.search(name) is not None and is_password(value)
    if _is_path(value) or (_SPECIAL_TOKEN.fullmatch(value) and not looks_random(value)):
        return False
    if _SETTING_NAME.search(name):
        return looks_random(value)
    if _CREDENTIAL_NAME.search(name):
        is_for_a_machine = re.search("API|TOKEN|SECRET", name, re.IGNORECASE)
        return is_password(value) or bool(
            is_for_a_machine and not re.fullmatch("[a-z]{1,12}", value)
        )
    is_name = len(value) <= 24 and re.fullmatch(r"[A-Za-z_.:/ -]+(?:v?\d)?", value)
    return not is_name or looks_random(value) or bool(re.search("secret|passw", value, re.I))


def is_credential(name: str, value: str) -> bool:
    """Whether an option is plainly given as a credential, so that even a word is one."""
    is_setting = _SETTING_NAME.search(name) or _SPECIAL_TOKEN.fullmatch(value) or _is_path(value)
    return bool(is_secret_name(name) and _CREDENTIAL_NAME.search(name) and not is_setting)


def is_password(value: str) -> bool:
    """All but a path or one plain word, as in ``POSTGRES_PASSWORD=postgres``."""
    is_word = re.fullmatch(r"[a-z_]{1,15}", value) and not looks_random(value)
    says_so = re.search("secret|passw|.{3}(?:pass|key|token)$", value)
    return not ((is_word and not says_so) or _is_path(value))


def looks_random(value: str) -> bool:
    """Whether ``value`` reads as generated, and not as words with a number or two."""
    for run in re.findall(r"[A-Za-z\d]+", value):
        pieces = _PIECE.findall(run)
        if len(pieces) >= 4 and len(run) < 3 * len(pieces):
            return True
        if sum(piece.isdigit() for piece in pieces) >= 2 and len(run) >= 8:
            return True
        if any(len(p) > (8 if p.isdigit() else 20) for p in pieces):
            return True
        if any(len(p) > 5 and p.isalpha() and _UNSAYABLE.search(p) for p in pieces):
            return True
    return False


def logins_in(text: str) -> Iterator[tuple[str, str]]:
    """The user and the password, as written, of each URL that has either."""
    return ((match[1], match[2] or "") for match in _USERINFO.finditer(text))


def secret_fields_in(text: str) -> Iterator[str]:
    """The secrets in a list of headers, a URL's query, a connection string or JSON."""
    for name, value in _FIELD.findall(text):
        if is_secret("password" if name.lower() == "pwd" else name, unquote(value)):
            yield from (value, unquote(value))


def _is_path(value: str) -> bool:
    if re.search(r"[/.]", value) and os.path.exists(os.path.expanduser(value)):
        return True
    return bool(_PATH.fullmatch(value) or _FILE_NAME.fullmatch(value)) and not looks_random(value)
