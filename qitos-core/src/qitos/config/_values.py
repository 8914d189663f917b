"""A config's data, read key by key. Errors name the file and the key."""

from __future__ import annotations

import functools
import os
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from qitos.config._keys import CONFIG_KEYS
from qitos.config._variables import expand_variables
from qitos.core.data import to_data
from qitos.core.errors import ConfigError, did_you_mean
from qitos.plugins import create
from qitos.plugins._factory import is_spec
from qitos.plugins._folders import looking_in, prepare_import
from qitos.tracing._files import PathLike

_TYPES: dict[str, Any] = {
    "string": str,
    "integer": int,
    "number": float,
    "boolean": bool,
    "object": dict,
}


class ConfigValues:
    """``data`` keeps ``${VAR}`` unexpanded. ``source`` names it in errors.

    Relative paths and ``module:attr`` specs are looked up from ``base_dir``.
    """

    def __init__(
        self, data: Mapping[str, Any], source: str = "config", base_dir: PathLike | None = None
    ) -> None:
        if not isinstance(data, Mapping):
            found = type(data).__name__
            raise ConfigError(f"{source}: expected keys such as agent and model, not a {found}.")
        for key in data:
            if key not in CONFIG_KEYS:
                hint = (
                    did_you_mean(str(key), CONFIG_KEYS)
                    or f" The keys are: {', '.join(CONFIG_KEYS)}."
                )
                raise ConfigError(f'{source}: there is no key named "{key}".{hint}')
        self.data = {key: value for key, value in data.items() if value is not None}
        self.source = source
        self.base_dir = os.path.abspath(base_dir) if base_dir else None
        self.offline = False
        """For a rerun: variables may be unset, and the record stands in for the model."""
        self._recorded_model: Mapping[str, Any] | None = None  # its profile, in a rerun

    def value(self, key: str) -> Any:
        """A key's value with variables filled in, converted to the key's type."""
        value = expand_variables(
            self.data.get(key), f"{self.source}: {key}", strict=not self.offline
        )
        wanted = CONFIG_KEYS[key].type
        with looking_in(self.base_dir):  # a component may import one of its options by itself
            for module in _modules_named(value):
                prepare_import(module)
        if wanted == "array":
            return as_list(value)
        with self.at(key):
            return value if wanted == "spec" or value is None else _convert(value, wanted)

    def specs(self, key: str) -> Iterator[tuple[str, Any]]:
        """Each spec under ``key``, with its place in the file."""
        is_list = CONFIG_KEYS[key].type == "array"
        value = self.value(key) if key in self.data else None
        for index, spec in enumerate(as_list(value) if is_list or value is None else [value]):
            place = f"{key}[{index}]" if is_list else key
            if not is_spec(spec):
                raise ConfigError(
                    f"{self.source}: {place}: expected the name of a {CONFIG_KEYS[key].kind}, "
                    f"or {{use: NAME, ...}}, not {to_data(spec, 200)!r}."
                )
            yield place, spec

    def spec_or_default(self, key: str) -> dict[str, Any]:
        spec: Any = next((spec for _, spec in self.specs(key)), {})
        return {
            "use": CONFIG_KEYS[key].default_use,
            **({"use": spec} if isinstance(spec, str) else spec),
        }

    def components(self, key: str, **offered: Any) -> list[Any]:
        """Build whatever ``key`` names."""
        built = []
        for place, spec in self.specs(key):
            with self.at(place):
                built.append(create(str(CONFIG_KEYS[key].kind), spec, **offered))
        return built

    @contextmanager
    def at(self, key: str) -> Iterator[None]:
        """Name the file and ``key`` in any ``ConfigError`` raised inside."""
        try:
            with looking_in(self.base_dir):
                yield
        except ConfigError as error:
            if str(error).startswith(f"{self.source}: "):
                raise
            raise ConfigError(f"{self.source}: {key}: {error}") from error


def _modules_named(value: Any) -> Iterator[str]:
    if isinstance(value, Mapping | list):
        for item in value.values() if isinstance(value, Mapping) else value:
            yield from _modules_named(item)
    elif isinstance(value, str) and (target := re.fullmatch(r"([\w.]+):[\w.]*", value)):
        yield target[1]


def as_list(value: Any) -> list[Any]:
    """A config's value as a list, whether it gave one item or several."""
    return value if isinstance(value, list) else [] if value is None else [value]


@functools.cache
def _adapter(wanted: str) -> Any:
    import pydantic

    return pydantic.TypeAdapter(_TYPES[wanted])


def _convert(value: Any, wanted: str) -> Any:
    import pydantic

    try:
        is_flag = isinstance(value, bool)  # which must not pass for the number 1
        return _adapter(wanted).validate_python(value, strict=is_flag)
    except pydantic.ValidationError as error:
        raise ConfigError(f"{error.errors()[0]['msg']}, got {to_data(value, 200)!r}.") from None
