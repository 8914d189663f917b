"""Gives each fork seeds of its own, so that forks of one step do not all go the same way."""

from __future__ import annotations

import hashlib
import os
from collections.abc import Iterator
from typing import Any

from qitos.bench._why.subject import Subject
from qitos.sdk import Config, accepts_option, catalog, expand_variables, load_config


def seed_for(name: str) -> int:
    return int.from_bytes(hashlib.sha256(name.encode()).digest()[:4]) % 2**31


def seeded(subject: Subject, arguments: dict[str, Any], seed: int | None) -> dict[str, Any]:
    """With ``seed`` for the config's model if that takes one, and for each other that has one.

    A seed that the caller has unset stays so, since some servers refuse one.
    """
    config = arguments.get("config") or _recorded_config(subject)
    config = config if isinstance(config, Config) else load_config(config)
    if seed is None or not config.data:
        return arguments
    overrides = dict(arguments.get("overrides") or {})
    data = config.with_overrides(overrides).data
    with config.at("model"):  # whose module may be beside the config
        paths = [*_seeds_in(data), *["model.seed"] * _takes_a_seed(data.get("model"))]
    seeds = {path: seed for path in paths if overrides.get(path, seed) is not None}
    return arguments | {"overrides": overrides | seeds}


def _recorded_config(subject: Subject) -> Config:
    manifest = subject.trace.manifest
    folder = manifest["config_dir"]
    has_moved = not (folder and os.path.isdir(folder))
    folder = subject.job.config.base_dir if has_moved else folder
    return Config(manifest["config"] or {}, str(subject.trace.run_dir), folder)


def _takes_a_seed(model: Any) -> bool:
    if not isinstance(model, dict):
        return False
    backend = expand_variables(model.get("use", "auto"), "model", strict=False)
    is_known = backend in catalog()["model"] or ":" in backend
    return is_known and accepts_option("model", backend, "seed")


def _seeds_in(node: Any, path: str = "") -> Iterator[str]:
    """Those of models, such as a simulated user's or a team member's. An env keeps its own."""
    if isinstance(node, list):
        node = dict(enumerate(node))
    for key, value in node.items() if isinstance(node, dict) else ():
        if key in ("model", "llm") and isinstance(value, dict) and value.get("seed") is not None:
            yield f"{path}{key}.seed"
        if key != "env":
            yield from _seeds_in(value, f"{path}{key}.")
