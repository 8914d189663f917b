"""``.env`` files, and ``${VAR}`` in config values."""

from __future__ import annotations

import io
import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from dotenv.parser import parse_stream

from qitos.config._documents import read_text
from qitos.core._known_secrets import register_named_secret, register_option
from qitos.core.errors import ConfigError
from qitos.core.secrets import is_secret_name, register_environment_secrets

_REFERENCE = re.compile(r"\$\$\{|\$\{([A-Za-z_]\w*)(?::-([^{}]*))?\}")


def load_dotenv(*folders: str | None) -> None:
    """Add each folder's ``.env`` to the environment. What is already set stays."""
    for path in dict.fromkeys(Path(folder, ".env").absolute() for folder in folders if folder):
        if path.is_file():
            for name, value in read_dotenv(path).items():
                try:
                    os.environ.setdefault(name, value)
                except UnicodeEncodeError as error:
                    raise ConfigError(
                        f"{path}: {name} has a character that this locale's {error.encoding} "
                        "cannot hold. Use a UTF-8 locale, or set PYTHONUTF8=1."
                    ) from None
    register_environment_secrets()


def read_dotenv(path: Path) -> dict[str, str]:
    values: dict[str, str] = {}
    for binding in parse_stream(io.StringIO(read_text(path))):
        text = binding.original.string
        blank_lines = text[: len(text) - len(text.lstrip())].count("\n")
        where = f"{path}:{binding.original.line + blank_lines}"
        if binding.key is None and not binding.error:
            continue
        if binding.key is None or binding.value is None or "\0" in text:
            raise ConfigError(f"{where}: expected NAME=value, with any quotes closed.")
        if binding.key in values:
            raise ConfigError(f"{where}: {binding.key} appears twice.")
        is_literal = text.partition("=")[2].lstrip().startswith("'")
        known = {**values, **os.environ}
        values[binding.key] = (
            binding.value if is_literal else _fill(binding.value, known, where, True)
        )
    return values


def expand_variables(value: Any, where: str, strict: bool, is_secret: bool = False) -> Any:
    """Fill in ``${VAR}`` and ``${VAR:-default}``. ``$${`` is a literal ``${``.

    Unless ``strict``, an unset variable stays as written, which is enough for a rerun.
    """
    if isinstance(value, Mapping):
        return {
            key: expand_variables(item, f"{where}.{key}", strict, is_secret_name(str(key)))
            for key, item in value.items()
        }
    if isinstance(value, list):
        return [
            expand_variables(item, f"{where}[{index}]", strict) for index, item in enumerate(value)
        ]
    if not isinstance(value, str):
        return value
    filled = _fill(value, os.environ, where, strict)
    name = where.rpartition(".")[2].partition("[")[0]
    if is_secret and name.lower() != "key":
        register_option(name if is_secret_name(name) else "secret", filled)
    elif "header" in name.lower() or re.fullmatch(r"\S+://\S+", filled):
        register_named_secret("headers", filled)
    return filled


def _fill(text: str, known: Mapping[str, str], where: str, strict: bool) -> str:
    def replace(match: re.Match[str]) -> str:
        name, default = match.groups()
        if name is None:
            return "${"
        if default is not None:
            return known.get(name) or default
        if name not in known and strict:
            raise ConfigError(
                f"{where}: ${{{name}}} is not set. Export it or put it in .env; "
                f"for the text itself, write $${{{name}}}."
            )
        return known.get(name, match[0])

    return _REFERENCE.sub(replace, text)
