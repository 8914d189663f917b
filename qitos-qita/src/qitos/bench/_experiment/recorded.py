"""Goes back from an output folder to the experiment file that made it."""

from __future__ import annotations

from pathlib import Path
from typing import Any

from qitos.bench._experiment.file import Experiment, load_experiment
from qitos.bench._experiment.record import Record, describe, for_recorded_tasks, task_changes
from qitos.sdk import ConfigError, PathLike


def reload_experiment(
    folder: Path, record: Record, moved_to: PathLike | None, **changes: Any
) -> tuple[Experiment, Record]:
    """The file as it is now, and the record that it would have. Other tasks are refused."""
    source = Path(moved_to) if moved_to else (folder.resolve() / record["source"]).resolve()
    if not source.exists():
        raise ConfigError(f"{source} is not there. Give the experiment file with --experiment.")
    loaded = load_experiment(source, **changes)
    now = for_recorded_tasks(folder, record, describe(loaded, folder, [], {}, {}), loaded.samples)
    if differences := task_changes(record, now):
        raise ConfigError(f"{source} is not what ran in {folder}: {'; '.join(differences)}.")
    return loaded, now
