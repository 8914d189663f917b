"""Adds what a sample brings, its env, its tools and its user, to an arm's config."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from qitos.bench._contracts import Sample
from qitos.sdk import (
    Config,
    ConfigError,
    accepts_option,
    as_list,
    expand_variables,
    normalize_name,
    split_spec,
)

# With another value for one of these, it would be another task.
_CONTENTS = ("image", "build", "workspace_mode", "workdir")
_SOURCES = {"image", "build"}


def config_for(sample: Sample, config: Config, needs_terminal: bool = False) -> Config:
    changes: dict[str, Any] = {}
    if sample.task.env_spec:
        with config.at("env"):
            env, _ = merged_env(sample, config.data.get("env"))
        is_bare = normalize_name(env["use"]) in ("container", "sandbox", "host")
        changes["env"] = {"use": "tmux", "inside": env} if needs_terminal and is_bare else env
    if sample.tools:
        changes["toolsets"] = [*as_list(config.data.get("toolsets")), *_literal(sample.tools)]
    if sample.user:
        changes["user"] = _merged_user(_literal(sample.user), config.data.get("user") or {})
    return config.with_overrides(changes) if changes else config


def _merged_user(own: dict[str, Any], given: dict[str, Any]) -> dict[str, Any]:
    """The config's options win, except that its persona follows the sample's."""
    personas = [options["persona"] for options in (own, given) if options.get("persona")]
    return own | given | {"persona": "\n\n".join(personas)}


def merged_env(sample: Sample, spec: Any) -> tuple[dict[str, Any], list[str]]:
    """The sample's env with the options of ``spec``, and those of its own that they replace."""
    own, where = sample.task.env_spec, f'task "{sample.task.id}"'
    assert own is not None
    name, options = split_spec("env", spec or own.type)
    name, own_options = expand_variables(name, "env", strict=True), _literal(own.config)
    if normalize_name(name) != normalize_name(own.type):
        if not accepts_option("env", name, "inside", by_name_only=True):
            raise ConfigError(
                f'{where} has its own env, "{own.type}", which "{name}" would replace. '
                f'Leave env out of the config, or give only options for "{own.type}".'
            )
        inside, replaced = merged_env(sample, options.get("inside"))
        return {"use": name, **options, "inside": inside}, replaced
    replaced = [key for key in options if own_options.get(key, options[key]) != options[key]]
    if _SOURCES & own_options.keys():
        replaced += _SOURCES & options.keys() - own_options.keys()
    for key in filter(_CONTENTS.__contains__, replaced):
        raise ConfigError(f"{where} has its own env, so leave {key} out of the config's.")
    merged = {key: _joined(own_options.get(key), value) for key, value in options.items()}
    lost = [key for key in replaced if _loses(own_options[key], merged[key])]
    return {"use": name, **own_options, **merged}, lost


def _joined(own: Any, given: Any) -> Any:
    """Lists and mappings add up."""
    if isinstance(own, list) and isinstance(given, list) and own != given:
        return own + given
    return own | given if isinstance(own, dict) and isinstance(given, dict) else given


def _loses(own: Any, merged: Any) -> bool:
    if isinstance(own, dict) and isinstance(merged, dict):
        return any(merged[key] != value for key, value in own.items())
    return not (isinstance(own, list) and isinstance(merged, list))


def _literal(value: Any) -> Any:
    """A benchmark's data must not be able to read this machine's variables."""
    if isinstance(value, Mapping):
        return {key: _literal(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_literal(item) for item in value]
    return value.replace("${", "$${") if isinstance(value, str) else value
