"""The trials of an experiment, checked before any of them starts."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from qitos.bench._contracts import Job, Sample
from qitos.bench._experiment.file import Experiment
from qitos.config import Config
from qitos.config.variables import expand
from qitos.core.errors import ConfigError
from qitos.core.spec import ExperimentSpec, RunSpec
from qitos.plugins import catalog
from qitos.plugins.factory import accepts, is_spec

_RATE = "requests_per_minute"


class Plan:
    """``rate`` is the number of requests a minute that one process may send to a server."""

    def __init__(self, experiment: Experiment, folder: Path, rate: float | None = None) -> None:
        self.experiment, self.folder = experiment, folder
        self.samples = experiment.samples[: experiment.settings.limit]
        self._rate = rate
        self._run_spec = RunSpec.infer(environment={})  # each worker describes its own machine

    def __len__(self) -> int:
        return self.experiment.settings.epochs * len(self.samples) * len(self.experiment.arms)

    def trials(self) -> Iterator[tuple[str, Sample, int]]:
        """The arms take turns, so that they meet like conditions and a partial run is paired."""
        for epoch in range(self.experiment.settings.epochs):
            for sample in self.samples:
                for arm in self.experiment.arms:
                    yield arm, sample, epoch

    def check(self) -> dict[str, str | None]:
        """Build every arm, and return the name of each one's model."""
        models = {}
        for arm, config in self.experiment.arms.items():
            profile = getattr(config.check().llm, "profile", None)
            if self.experiment.settings.max_total_cost and not (profile and profile.priced):
                raise ConfigError(
                    f"{config.source}: max_total_cost needs the model's prices. "
                    "Give it input_price and output_price."
                )
            if self._rate and _RATE not in self._config(arm, 0).data["model"]:
                raise ConfigError(f"{config.source}: its model has no {_RATE} option.")
            models[arm] = profile and profile.name
        return models

    def job(self, arm: str, sample: Sample, epoch: int) -> Job:
        experiment, benchmark = self.experiment, self.experiment.benchmark
        place = {"arm": arm, "epoch": epoch}
        return Job(
            self.folder,
            arm,
            epoch,
            sample,
            self._config(arm, epoch),
            self._limited(experiment.scorer),
            experiment.path.absolute(),
            dataclasses.replace(self._run_spec, metadata=place),
            ExperimentSpec(experiment.name, benchmark.name, benchmark.split, place),
            benchmark.answer_packages,
        )

    def _config(self, arm: str, epoch: int) -> Config:
        config = self.experiment.arms[arm]
        model = config.data.get("model")
        if epoch and isinstance(model, dict) and model.get("seed") is not None:
            seed = int(config.value("model")["seed"]) + epoch  # or every epoch would be the same
            config = config.with_overrides({"model.seed": seed})
        if self._rate is None:
            return config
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
        name = expand(options["use"], "model", strict=False)
        return {**options, _RATE: self._rate} if accepts("model", name, _RATE) else spec
