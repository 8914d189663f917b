"""An experiment file, read and checked."""

from __future__ import annotations

import logging
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

import pydantic

from qitos.bench._contracts import Benchmark, Executor, Files, Sample, Scorer, Script
from qitos.bench._experiment.arms import build_arms
from qitos.bench._experiment.stop_early import StopEarly, from_switch
from qitos.sdk import (
    CONFIG_KEYS,
    Config,
    ConfigError,
    PathLike,
    as_list,
    create,
    did_you_mean,
    expand_variables,
    is_spec,
    load_config,
    load_dotenv,
    read_document,
    share_modules,
)

_CONTRACTS = {"benchmark": Benchmark, "scorer": Scorer, "executor": Executor}
_TASK_FILE_SUFFIXES = (".jsonl", ".ndjson", ".json", ".csv", ".tsv", ".parquet")
_INSTEAD = {
    "workspace": "each trial has its own. A task's files column fills it",
    "logdir": "traces go to the output folder",
}

log = logging.getLogger("qitos")


class Settings(pydantic.BaseModel, allow_inf_nan=False, coerce_numbers_to_str=True):
    """How much is run, and how. All of it may change between two runs into one folder."""

    epochs: int = pydantic.Field(1, ge=1, le=10_000)
    task_ids: Annotated[list[str], pydantic.BeforeValidator(as_list)] | None = None
    where: dict[str, Any] = {}
    failed_in: str | None = None
    sample: int | None = pydantic.Field(None, ge=1)
    sample_seed: int = 0
    limit: int | None = pydantic.Field(None, ge=1)
    share_replies: bool = False
    stop_early: Annotated[StopEarly | None, pydantic.BeforeValidator(from_switch)] = None
    concurrency: int = pydantic.Field(4, ge=1, le=1024)
    retries: int = pydantic.Field(2, ge=0, le=100)
    executor: Any = "threads"
    requests_per_minute: float | None = pydantic.Field(None, gt=0)
    max_total_cost: float | None = pydantic.Field(None, gt=0)


_KEYS = ("name", "config", "benchmark", "scorer", "scorers", "arms", "grid", *Settings.model_fields)


@dataclass
class Experiment:
    """``scorers`` are specs with ``${VAR}`` unexpanded. ``samples`` are all, chosen or not."""

    path: Path
    name: str
    arms: dict[str, Config]
    benchmark: Benchmark
    samples: list[Sample]
    scorers: dict[str, Any]
    settings: Settings

    @property
    def scorer(self) -> Any:
        """The first, which decides whether a trial is a success."""
        return next(iter(self.scorers.values()))

    @property
    def several_scorers(self) -> dict[str, Any]:
        return self.scorers if len(self.scorers) > 1 else {}

    def build(self, kind: str, spec: Any) -> Any:
        return build_component(kind, spec, self.path)


def load_experiment(path: PathLike, **changes: Any) -> Experiment:
    """Read the file and all its tasks. ``changes`` that are not None replace its top-level keys."""
    path = Path(path)
    load_dotenv(".", str(path.parent))
    data = read_document(path)
    if not isinstance(data, dict):
        raise ConfigError(f"{path}: expected keys such as config, benchmark and scorer.")
    if changes.get("scorer") is not None:
        data.pop("scorers", None)
    if changes.get("failed_in") is not None:  # only the file's own is looked up beside it
        changes["failed_in"] = str(Path(changes["failed_in"]).absolute())
    if changes.get("stop_early") is True and isinstance(data.get("stop_early"), dict):
        del changes["stop_early"]  # it is on, with the file's options
    data = {k: v for given in (data, changes) for k, v in given.items() if v is not None}
    with _naming(path):
        _check_keys(data)
        settings = _settings(data, path)
        arms = build_arms(_base_config(data, path), data.get("arms"), data.get("grid"))
        if settings.stop_early and len(arms) < 2:
            raise ConfigError("stop_early compares arms with the first, and there is only one.")
    benchmark = build_component("benchmark", benchmark_spec(data["benchmark"]), path)
    with _naming(path):
        scorers = _named_scorers(data, benchmark)
    built = [build_component("scorer", spec, path) for spec in scorers.values()]
    samples = checked_samples(benchmark, built)
    name = str(data.get("name", path.stem))
    return Experiment(path, name, _isolated(arms), benchmark, samples, scorers, settings)


def task_file_samples(path: Path, column: str) -> list[Sample] | None:
    """The experiment's samples with ``column`` as metadata. None unless they are a task file's."""
    data = read_document(path)
    spec = benchmark_spec(data.get("benchmark") if isinstance(data, dict) else None)
    if not (isinstance(spec, dict) and spec["use"] == "file"):
        return None
    return list(build_component("benchmark", spec | {"metadata": [column]}, path).samples())


def build_component(kind: str, spec: Any, experiment_path: Path) -> Any:
    """Variables are filled in, and paths and modules are looked up beside the experiment file."""
    folder = experiment_path.parent
    with Config({}, str(experiment_path), folder).at(kind):
        if not is_spec(spec):
            raise ConfigError(f"expected a name or {{use: NAME, ...}}, not {spec!r}.")
        filled = expand_variables(spec, f"{experiment_path}: {kind}", strict=True)
        built = create(kind, filled, base_dir=str(folder))
        if not isinstance(built, _CONTRACTS[kind]):
            raise ConfigError(f"{type(built).__name__} is not a qitos.bench.{kind.title()}.")
    return built


@contextmanager
def _naming(path: Path) -> Iterator[None]:
    try:
        yield
    except ConfigError as error:
        if str(error).startswith(f"{path}:"):
            raise
        raise ConfigError(f"{path}: {error}") from error


def _check_keys(data: Mapping[str, Any]) -> None:
    for key in data:
        if key not in _KEYS:
            hint = did_you_mean(str(key), _KEYS) or f" The keys are: {', '.join(_KEYS)}."
            if key in CONFIG_KEYS:
                hint = " The agent's settings go under config."
            raise ConfigError(f'an experiment has no key "{key}".{hint}')
    if "benchmark" not in data:
        raise ConfigError("there is no benchmark. Name one, or give the path of a task file.")


def _settings(data: Mapping[str, Any], path: Path) -> Settings:
    given = {key: data[key] for key in Settings.model_fields if key in data}
    executor = given.pop("executor", "threads")
    try:
        return Settings(executor=executor, **expand_variables(given, str(path), strict=True))
    except pydantic.ValidationError as error:
        problem = error.errors()[0]
        key, reason = problem["loc"][0], problem["msg"].removeprefix("Value error, ")
        if key == "stop_early":
            key = ".".join(map(str, problem["loc"]))
        raise ConfigError(f"{key}: {reason}, got {problem['input']!r}.") from None


def _base_config(data: Mapping[str, Any], path: Path) -> Config:
    config = data.get("config", {})
    if isinstance(config, str):
        share_modules(str(path.parent.absolute()))  # an arm may name a module beside the experiment
        return load_config(path.parent / Path(config).expanduser())
    return Config(config, f"{path}: config", path.parent)


def benchmark_spec(spec: Any) -> Any:
    if isinstance(spec, str) and spec.lower().endswith(_TASK_FILE_SUFFIXES):
        return {"use": "file", "path": spec}
    return {"use": "file", **spec} if isinstance(spec, dict) else spec


def _named_scorers(data: Mapping[str, Any], benchmark: Benchmark) -> dict[str, Any]:
    if "scorer" in data and "scorers" in data:
        raise ConfigError("give scorer or scorers, not both.")
    given = data.get("scorers", data.get("scorer", benchmark.scorer))
    if given in ([], {}):
        raise ConfigError("there is no scorer.")
    if "scorers" in data and isinstance(given, dict) and "use" not in given:
        return {str(name): spec for name, spec in given.items()}
    specs = as_list(given)
    named = {str(spec.get("use") if isinstance(spec, dict) else spec): spec for spec in specs}
    if len(named) < len(specs):
        raise ConfigError("two scorers have one name. Name each, as in scorers: {strict: SPEC}.")
    return named


def _isolated(arms: dict[str, Config]) -> dict[str, Config]:
    """The arms, less whatever would make trials share a folder."""
    for key, reason in _INSTEAD.items():
        if any(key in config.data for config in arms.values()):
            log.warning('The config\'s "%s" is not used: %s.', key, reason)
    for config in arms.values():
        if isinstance(env := config.data.get("env"), dict) and "workspace_root" in env:
            raise ConfigError(
                f"{config.source}: env: leave out workspace_root. Each trial has its own."
            )
    return {name: config.with_overrides(dict.fromkeys(_INSTEAD)) for name, config in arms.items()}


def checked_samples(benchmark: Benchmark, scorers: list[Scorer]) -> list[Sample]:
    samples: dict[str, Sample] = {}
    for sample in benchmark.samples():
        task_id = sample.task.id = str(sample.task.id)
        where = sample.origin or f'{benchmark.name}: task "{task_id}"'
        if first := samples.get(task_id):
            earlier = f" at {first.origin}" if first.origin else ""
            raise ConfigError(f'{where}: the id "{task_id}" is a duplicate of the one{earlier}.')
        try:
            _check_parts(sample)
            for scorer in scorers:
                scorer.check(sample)
        except ValueError as error:
            raise ConfigError(f"{where}: {str(error).rstrip('.')}.") from error
        samples[task_id] = sample
    if not samples:
        raise ConfigError(f"{benchmark.name}: there are no tasks.")
    return list(samples.values())


def _check_parts(sample: Sample) -> None:
    if not all(isinstance(step, Script) for step in sample.setup):
        raise ValueError("setup is a list of qitos.bench.Script")
    if is_spec(sample.tools) or not all(map(is_spec, sample.tools)):
        raise ValueError(
            "tools is a list of toolset specs, such as module:attr, so that a rerun can build them"
        )
    for files in (sample.files, *(step.files for step in sample.setup)):
        if files:
            (files if isinstance(files, Files) else Files(dict.fromkeys(files, b""))).check()
    sample.task.validate()
