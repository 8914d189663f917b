"""The trials of an experiment, checked before any of them starts."""

from __future__ import annotations

import dataclasses
import functools
import logging
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from qitos.bench._analysis.tables import count
from qitos.bench._contracts import Job, Sample
from qitos.bench._execution.scoring import models_of
from qitos.bench._experiment.builds import describe_build
from qitos.bench._experiment.choosing import chosen_samples
from qitos.bench._experiment.envs import config_for, merged_env
from qitos.bench._experiment.file import Experiment
from qitos.sdk import (
    Config,
    ConfigError,
    ExperimentSpec,
    RunSpec,
    accepts_option,
    catalog,
    create,
    expand_variables,
    is_spec,
    normalize_name,
    split_spec,
)

_RATE = "requests_per_minute"
_PRICES = "prices. Give it input_price and output_price."

log = logging.getLogger("qitos")


class Plan:
    """``rate`` is the number of requests a minute that one process may send to a server."""

    def __init__(self, experiment: Experiment, folder: Path, rate: float | None = None) -> None:
        self.experiment, self.folder = experiment, folder
        self._rate = rate
        self._needs_terminal: set[str] = set()
        self._has_ops: set[str] = set()
        self._run_spec = RunSpec.infer(environment={})  # each worker describes its own machine

    @functools.cached_property
    def samples(self) -> list[Sample]:
        return chosen_samples(self.experiment)

    def __len__(self) -> int:
        return self.experiment.settings.epochs * len(self.samples) * len(self.experiment.arms)

    def trials(self) -> Iterator[tuple[str, Sample, int]]:
        """The arms take turns, so that they meet like conditions and a partial run is paired."""
        for epoch in range(self.experiment.settings.epochs):
            for sample in self.samples:
                for arm in self.experiment.arms:
                    yield arm, sample, epoch

    def check(self) -> tuple[dict[str, str | None], dict[str, dict[str, str]]]:
        """Build every arm. Returns the name of each one's model, and the digests of its code."""
        models, builds = {}, {}
        self._check_scorers_prices()
        for arm, config in self.experiment.arms.items():
            agent = config.check()
            profile = getattr(agent.llm, "profile", None)
            if self.experiment.settings.max_total_cost and not (profile and profile.priced):
                raise ConfigError(f"{config.source}: max_total_cost needs the model's {_PRICES}")
            if any("terminal" in spec.required_ops for spec in agent.tool_registry.specs):
                self._needs_terminal.add(arm)
            if any(spec.required_ops for spec in agent.tool_registry.specs):
                self._has_ops.add(arm)
            self.check_envs(arm)
            self._check_user(config)
            if equipped := next((sample for sample in self.samples if sample.tools), None):
                config_for(equipped, config).check()
            if self._rate and _RATE not in self._config(arm, 0).data["model"]:
                raise ConfigError(f"{config.source}: its model has no {_RATE} option.")
            models[arm], builds[arm] = profile and profile.name, describe_build(config, agent)
        return models, builds

    def check_envs(self, arm: str) -> None:
        """Build the env of each sample that has its own, and say what the config replaces."""
        config = self.experiment.arms[arm]
        replaced: Counter[str] = Counter()
        for sample in self.samples:
            if sample.task.env_spec:
                merged = config_for(sample, config, arm in self._needs_terminal)
                with merged.at(f'the env of task "{sample.task.id}"'):
                    create("env", merged.value("env"))
                replaced.update(merged_env(sample, config.data.get("env"))[1])
        for option, tasks in replaced.items():
            tally = count(tasks, "task")
            log.warning("%s: env: %s replaces the own value of %s.", config.source, option, tally)

    def _check_user(self, config: Config) -> None:
        if talker := next((sample for sample in self.samples if sample.user), None):
            if "user" not in config.data and "model" not in talker.user:
                raise ConfigError(
                    f'{config.source}: the task "{talker.task.id}" is a talk with a simulated '
                    "user. Say which model plays it, with user: {model: ...}."
                )
            config = config_for(talker, config)
        user = config.build_user()
        if user and self.experiment.settings.max_total_cost and not user.model.profile.priced:
            raise ConfigError(f"{config.source}: max_total_cost needs the user model's {_PRICES}")

    def _check_scorers_prices(self) -> None:
        experiment = self.experiment
        for name, spec in experiment.scorers.items() if experiment.settings.max_total_cost else ():
            if not all(m.profile.priced for m in models_of(experiment.build("scorer", spec))):
                raise ConfigError(
                    f'{experiment.path}: the scorer "{name}" has a model, and max_total_cost '
                    f"needs that model's {_PRICES}"
                )

    def job(self, arm: str, sample: Sample, epoch: int) -> Job:
        experiment, benchmark = self.experiment, self.experiment.benchmark
        place = {"arm": arm, "epoch": epoch}
        config = config_for(sample, self._config(arm, epoch), arm in self._needs_terminal)
        if (arm in self._has_ops or sample.files) and "snapshots" not in config.data:
            config = _with_snapshots_on_the_host(config)
        return Job(
            self.folder,
            arm,
            epoch,
            sample,
            config,
            self._limited(experiment.scorer),
            experiment.path.absolute(),
            dataclasses.replace(self._run_spec, metadata=place),
            ExperimentSpec(experiment.name, benchmark.name, benchmark.split, place),
            benchmark.answer_packages,
            {name: self._limited(spec) for name, spec in experiment.several_scorers.items()},
        )

    def _config(self, arm: str, epoch: int) -> Config:
        config = self.experiment.arms[arm]
        models = {"model": config.value("model")} if epoch else {}
        models |= {"user.model": (config.value("user") or {}).get("model")} if epoch else {}
        for path, model in models.items():  # with one seed, every epoch would be the same
            if isinstance(model, dict) and model.get("seed") is not None:
                config = config.with_overrides({f"{path}.seed": int(model["seed"]) + epoch})
        if self._rate is None:
            return config
        with config.at("model"):  # whose module may be beside the config
            data = self._limited({"model": "auto", **config.data})
        return Config(data, config.source, config.base_dir)

    def _limited(self, node: Any) -> Any:
        """``node`` with the rate limit on every model spec in it that takes one."""
        if self._rate is None or not isinstance(node, list | dict):
            return node
        if isinstance(node, list):
            return [self._limited(item) for item in node]
        return {
            key: self._limited_model(value)
            if key in ("model", "llm") and is_spec(value)
            else self._limited(value)
            for key, value in node.items()
        }

    def _limited_model(self, spec: Any) -> Any:
        if isinstance(spec, str) and spec not in catalog()["model"]:
            return spec  # a name on some server, such as an embedder's
        options = {"use": spec} if isinstance(spec, str) else {"use": "auto", **spec}
        name = expand_variables(options["use"], "model", strict=False)
        return {**options, _RATE: self._rate} if accepts_option("model", name, _RATE) else spec


def _with_snapshots_on_the_host(config: Config) -> Config:
    """Commands there cannot be repeated, so a fork has no other way to get a step's files."""
    is_host = normalize_name(split_spec("env", config.value("env") or "host")[0]) == "host"
    return config.with_overrides({"snapshots": True}) if is_host else config
