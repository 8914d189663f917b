"""Turns an experiment's ``arms`` and ``grid`` into a config for each arm."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator, Mapping
from typing import Any

from qitos.bench._analysis.rows import DEFAULT_ARM
from qitos.sdk import Config, ConfigError, as_text

MAX_ARMS = 1000

_MAX_LABEL = 40

Choices = list[tuple[str, Mapping[str, Any]]]
"""The alternatives along one axis: a label, and the overrides."""


def build_arms(base: Config, arms: Any, grid: Any) -> dict[str, Config]:
    """Every named arm at every point of the grid, in the file's order."""
    axes = [_named(arms)] if arms is not None else []
    axes += [_axis(key, values, grid) for key, values in _mapping("grid", grid or {}).items()]
    if math.prod(map(len, axes)) > MAX_ARMS:
        raise ConfigError(f"arms and grid make more than {MAX_ARMS} arms.")
    configs: dict[str, Config] = {}
    for point in itertools.product(*axes):
        name = ",".join(label for label, _ in point) or DEFAULT_ARM
        if name in configs:
            raise ConfigError(f'two arms are named "{name}".')
        config = Config(base.data, f'{base.source}: arm "{name}"', base.base_dir)
        for _, overrides in point:
            config = config.with_overrides(dict(_flatten(overrides)))
        configs[name] = config
    return configs


def _named(arms: Any) -> Choices:
    if not _mapping("arms", arms):
        raise ConfigError("arms is empty.")
    return [
        (_label(name), _mapping(f"arms.{name}", changes or {})) for name, changes in arms.items()
    ]


def _axis(key: str, values: Any, grid: Mapping[str, Any]) -> Choices:
    if not values or not isinstance(values, list | dict) or "use" in _keys(values):
        raise ConfigError(f"grid.{key}: expected a list of values, or labels with a value each.")
    if isinstance(values, dict):
        return [(_label(label), {key: value}) for label, value in values.items()]
    last = str(key).rpartition(".")[2]
    is_clear = sum(str(other).rpartition(".")[2] == last for other in grid) == 1
    texts = [as_text(value) for value in values]
    if any(len(text) > _MAX_LABEL for text in texts):
        texts = [f"#{number}" for number in range(1, len(values) + 1)]
    labels = [f"{last if is_clear else key}={text}" for text in texts]
    return [(label, {key: value}) for label, value in zip(labels, values, strict=True)]


def _flatten(overrides: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """A mapping changes only the keys that it has, unless ``use`` makes it a whole new spec."""
    for key, value in overrides.items():
        if isinstance(value, dict) and value and "use" not in value:
            yield from _flatten(value, f"{prefix}{key}.")
        else:
            yield f"{prefix}{key}", value


def _label(name: Any) -> str:
    if isinstance(name, bool) or name is None or not str(name).strip():
        raise ConfigError(
            f"{name!r} cannot name an arm. YAML reads on, off, yes and no as true and false, "
            "so put such a name in quotes."
        )
    return str(name)


def _keys(value: Any) -> list[Any]:
    return list(value) if isinstance(value, dict) else []


def _mapping(where: str, value: Any) -> Mapping[str, Any]:
    if not isinstance(value, dict):
        raise ConfigError(
            f"{where}: expected names with their values, not a {type(value).__name__}."
        )
    return value
