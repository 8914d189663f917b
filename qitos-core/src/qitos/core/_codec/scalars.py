"""The standard library's value types, each known by name so that none is imported before use."""

from __future__ import annotations

import base64
import importlib
from collections.abc import Callable
from typing import Any, NamedTuple


class Scalar(NamedTuple):
    """``split`` gives the simpler value from which ``join``, given the class, makes it again."""

    module: str
    split: Callable[[Any], Any] = str
    join: Callable[[Any, Any], Any] = lambda cls, content: cls(content)


def _from_parts(cls: Any, parts: list[Any]) -> Any:
    return cls(*parts)


def _split_moment(moment: Any) -> Any:
    if moment.tzinfo is None and not moment.fold:
        return moment.isoformat()
    return [moment.replace(tzinfo=None).isoformat(), moment.tzinfo, moment.fold]


def _join_moment(cls: Any, content: Any) -> Any:
    text, zone, fold = (content, None, 0) if isinstance(content, str) else content
    return cls.fromisoformat(text).replace(tzinfo=zone, fold=fold)


def _compile(_: Any, parts: list[Any]) -> Any:
    return importlib.import_module("re").compile(*parts)


_ADDRESSES = [f"IPv{n}{kind}" for n in "46" for kind in ("Address", "Network", "Interface")]
_PATHS = ["PosixPath", "PurePosixPath", "PureWindowsPath"]
_URLS = ["AnyUrl", "AnyHttpUrl", "HttpUrl", "FileUrl", "FtpUrl", "WebsocketUrl"]

SCALARS = {
    "complex": Scalar("builtins"),
    "range": Scalar("builtins", lambda r: [r.start, r.stop, r.step], _from_parts),
    "slice": Scalar("builtins", lambda s: [s.start, s.stop, s.step], _from_parts),
    "date": Scalar("datetime", str, lambda cls, text: cls.fromisoformat(text)),
    "datetime": Scalar("datetime", _split_moment, _join_moment),
    "time": Scalar("datetime", _split_moment, _join_moment),
    "timedelta": Scalar("datetime", lambda t: [t.days, t.seconds, t.microseconds], _from_parts),
    "timezone": Scalar("datetime", lambda zone: list(zone.__getinitargs__()), _from_parts),
    "TzInfo": Scalar("pydantic_core", lambda zone: zone.utcoffset(None).total_seconds()),
    "ZoneInfo": Scalar("zoneinfo", lambda zone: zone.key or zone),  # no key: it is not stored
    "Decimal": Scalar("decimal"),
    "Fraction": Scalar("fractions", lambda f: [f.numerator, f.denominator], _from_parts),
    "UUID": Scalar("uuid"),
    "Pattern": Scalar("re", lambda pattern: [pattern.pattern, pattern.flags], _compile),
    **dict.fromkeys(_ADDRESSES, Scalar("ipaddress")),
    **dict.fromkeys(_PATHS, Scalar("pathlib")),
    **dict.fromkeys(_URLS, Scalar("pydantic")),
}


def is_scalar(cls: type) -> bool:
    scalar = SCALARS.get(cls.__name__)
    return scalar is not None and cls.__module__.partition(".")[0] == scalar.module


def join_scalar(kind: str, content: Any) -> Any:
    scalar = SCALARS[kind]
    return scalar.join(getattr(importlib.import_module(scalar.module), kind), content)


def to_base64(raw: bytes) -> str:
    return base64.b64encode(raw).decode()


def from_base64(text: str) -> bytes:
    return base64.b64decode(text, validate=True)
