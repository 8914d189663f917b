"""The run that is forked, with all that is needed to set a fork up and to score it."""

from __future__ import annotations

import dataclasses
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from qitos.bench._analysis.results import RUNS, read_record
from qitos.bench._contracts import Job, Sample
from qitos.bench._execution.plan import Plan
from qitos.bench._experiment.file import build_component
from qitos.bench._experiment.recorded import reload_experiment
from qitos.sdk import (
    Config,
    ConfigError,
    ExperimentSpec,
    PathLike,
    RunFolder,
    RunSpec,
    Task,
    Trace,
    load_config,
    to_data,
)


@dataclass(frozen=True)
class Subject:
    """``job`` is the trial's, or stands in for one. ``arguments`` go to each ``fork``."""

    trace: Trace
    job: Job
    is_trial: bool
    arguments: dict[str, Any]

    @property
    def files(self) -> Path | None:
        """The run's workspace, which may have moved with it."""
        trace = self.trace
        if trace.workspace is None:
            return None
        is_the_trial = self.is_trial and trace.run_dir.name == self.job.id
        return self.job.workspace if is_the_trial else Path(trace.workspace)

    def changed_by(self, arguments: dict[str, Any]) -> Subject:
        """The env is built from the job if it is set up or scored live, so that follows too."""
        given = {name: value for name, value in arguments.items() if value is not None}
        changes: dict[str, Any] = {}
        if config := given.get("config"):
            data = (config if isinstance(config, Config) else load_config(config)).data
            changes |= {"env": data["env"]} if data.get("env") else {}
        overrides = given.get("overrides", {}).items()
        changes |= {path: value for path, value in overrides if path.partition(".")[0] == "env"}
        changes |= {"env": given["env"]} if isinstance(given.get("env"), str | dict) else {}
        job = dataclasses.replace(self.job, config=self.job.config.with_overrides(changes))
        return dataclasses.replace(self, job=job, arguments=self.arguments | given)


class Trials:
    """The trials of one experiment folder, whose file is read once."""

    def __init__(
        self, folder: Path, experiment: PathLike | None = None, scorer: Any = None
    ) -> None:
        record = read_record(folder) or {}
        loaded, _ = reload_experiment(folder, record, experiment, scorer=scorer)
        self._current = {
            name: config
            for name, config in loaded.arms.items()
            if to_data(config.data) == record["arms"].get(name)
        }
        recorded = {
            name: Config(data, name, loaded.path.parent) for name, data in record["arms"].items()
        }
        loaded.arms = recorded | self._current
        self._plan = Plan(loaded, folder.absolute(), loaded.settings.requests_per_minute)
        self._samples = {sample.task.id: sample for sample in loaded.samples}

    def subject(self, run_dir: PathLike) -> Subject:
        trace, trial = Trace(run_dir), trial_behind(run_dir)
        assert trial is not None
        manifest = RunFolder(trial).manifest()
        place = manifest["experiment_spec"]["metadata"]
        job = self._plan.job(place["arm"], self._samples[manifest["task"]["id"]], place["epoch"])
        if env := (trace.manifest["config"] or {}).get("env"):  # with the terminal that it needed
            job.config = job.config.with_overrides({"env": env})
        # The file has the secrets that a record lacks, but only the record is sure to be what ran.
        is_current = place["arm"] in self._current and trace.run_dir == trial
        return Subject(trace, job, True, {"config": job.local_config()} if is_current else {})


def trial_behind(run_dir: PathLike) -> Path | None:
    """The trial of an experiment that this run is, or was forked from."""
    folder = Path(run_dir).absolute()
    while (folder / RunFolder.MANIFEST).exists():
        manifest = RunFolder(folder).manifest()
        parent = manifest["parent"] or {}
        if parent.get("relation") == "fork" and parent.get("run_dir"):
            folder = Path(parent["run_dir"])
            continue
        place = (manifest.get("experiment_spec") or {}).get("metadata") or {}
        is_trial = "arm" in place and folder.parent.name == RUNS and read_record(folder.parents[1])
        return folder if is_trial else None
    return None


def subject_of(
    run_dir: PathLike,
    scorer: Any = None,
    expected: Any = None,
    experiment: PathLike | None = None,
    **arguments: Any,
) -> Subject:
    """``scorer`` and ``expected`` replace a trial's own. Any other run needs a scorer."""
    if trial := trial_behind(run_dir):
        subject = Trials(trial.parents[1], experiment, scorer).subject(run_dir)
    elif scorer is None:
        Trace(run_dir)  # a folder that holds no run is refused as that
        raise ConfigError(
            f"{run_dir} is no trial of an experiment, so it has no scorer. Name one with --scorer, "
            "and give the right answer with --expected."
        )
    else:
        subject = _standing_alone(Trace(run_dir), scorer)
    job = subject.job
    if expected is not None:
        job.sample = dataclasses.replace(job.sample, expected=expected)
    try:
        build_component("scorer", job.scorer, job.experiment_path).check(job.sample)
    except ValueError as error:
        raise ConfigError(f"The scorer cannot score this run: {error}. See --expected.") from None
    return subject.changed_by(arguments)


def _standing_alone(trace: Trace, scorer: Any) -> Subject:
    manifest = trace.manifest
    env = (manifest["config"] or {}).get("env") or trace.start["settings"]["arguments"].get("env")
    config = Config({"env": env} if env else {}, str(trace.run_dir), manifest["config_dir"])
    sample, here = Sample(Task.from_dict(manifest["task"])), Path.cwd() / "--scorer"
    job = Job(trace.run_dir, "", 0, sample, config, scorer, here, RunSpec(), ExperimentSpec())
    return Subject(trace, job, False, {})
