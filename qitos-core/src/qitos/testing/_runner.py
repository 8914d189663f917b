"""``qitos plugins check``: the conformance suites, on each component of a distribution."""

from __future__ import annotations

import importlib.util
import textwrap
from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any

import importlib_metadata

from qitos.config._keys import parse_override, with_value
from qitos.config._variables import expand_variables, load_dotenv
from qitos.core.data import printable
from qitos.core.errors import ConfigError, did_you_mean
from qitos.core.secrets import redact
from qitos.plugins import Component, catalog
from qitos.plugins._loader import DISABLE_VARIABLE, ENTRY_POINT_GROUP
from qitos.plugins._registry import normalize_name

_MAX_NOTE_CHARS = 600


def check_distribution(
    distribution: str,
    echo: Callable[[str], object],
    *,
    live: bool = False,
    assignments: Sequence[str] = (),
) -> bool:
    """Report on each component through ``echo``, and return whether none failed.

    Each of ``assignments`` is ``KIND.NAME.OPTION=VALUE``. Only with ``live`` is a server called.
    """
    load_dotenv(".")
    components = _components_of(distribution)
    options = _options_by_component(components, assignments)
    if importlib.util.find_spec("pytest") is None:
        for broken in (component for component in components if component.failure):
            raise ConfigError(f"{distribution} does not load: {broken.failure}")
        raise ConfigError("The conformance suites need pytest. Install it with: pip install pytest")
    from qitos.testing._check import FAILED, check_component

    tally: Counter[str] = Counter()
    for component in components:
        verdict = check_component(component, options.get(_key(component), {}), live)
        tally[verdict.outcome] += 1
        count = f" ({verdict.passed} of {verdict.tests} tests)" if verdict.tests else ""
        echo(printable(f"{verdict.outcome:<15}{component.kind} {component.name}{count}"))
        for note in verdict.notes:
            echo(textwrap.indent(printable(redact(note)[:_MAX_NOTE_CHARS]), " " * 17))
    echo(", ".join(f"{count} {outcome.lower()}" for outcome, count in tally.items()) + ".")
    return FAILED not in tally


def _key(component: Component) -> str:
    return normalize_name(f"{component.kind}.{component.name}")


def _components_of(distribution: str) -> list[Component]:
    name = normalize_name(distribution).replace(".", "-")
    found = [c for c in catalog() if normalize_name(c.distribution).replace(".", "-") == name]
    if found:
        return found
    if name and any(importlib_metadata.distributions(name=name)):
        raise ConfigError(
            f'"{distribution}" registers no component. It needs an entry point in the group '
            f'"{ENTRY_POINT_GROUP}", hooks marked @hookimpl, and not to be in {DISABLE_VARIABLE}.'
        )
    hint = did_you_mean(distribution, {component.distribution for component in catalog()})
    raise ConfigError(
        f'No distribution named "{distribution}" is installed.{hint} See: qitos plugins list'
    )


def _options_by_component(
    components: Sequence[Component], assignments: Sequence[str]
) -> dict[str, dict[str, Any]]:
    keys = sorted(map(_key, components), key=len, reverse=True)  # a name may have a dot in it
    options: dict[str, dict[str, Any]] = {}
    for path, value in map(parse_override, assignments):
        key = next((key for key in keys if normalize_name(path).startswith(f"{key}.")), None)
        if key is None:
            hint = did_you_mean(normalize_name(path.rpartition(".")[0]), keys)
            raise ConfigError(f"--set {path}: expected KIND.NAME.OPTION of a component.{hint}")
        option = path[len(key) + 1 :].split(".")
        options[key] = with_value(options.get(key), option, value)
    return {
        key: expand_variables(given, f"--set {key}", strict=True) for key, given in options.items()
    }
