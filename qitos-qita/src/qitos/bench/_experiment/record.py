"""``experiment.json``: what an output folder has run, and which changes to that it accepts."""

from __future__ import annotations

import json
import os
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

from qitos.bench._analysis.comparison import config_difference
from qitos.bench._analysis.results import FORMAT_VERSION, RECORD, RESULTS, read_record
from qitos.bench._analysis.trials import natural_order
from qitos.bench._contracts import Sample
from qitos.bench._experiment.digests import describe_samples, digest, recorded_samples, tasks_digest
from qitos.bench._experiment.file import Experiment, task_file_samples
from qitos.bench._experiment.folder import stored_rows
from qitos.bench._experiment.stop_early import describe_rule, extended_rule
from qitos.sdk import (
    Config,
    ConfigError,
    as_text,
    expand_variables,
    is_secret_name,
    shorten,
    to_data,
    write_atomically,
)

Record = dict[str, Any]

_ADDRESSES = ("base_url", "endpoint")


def describe(
    experiment: Experiment,
    folder: Path,
    planned: Iterable[Sample],
    models: Mapping[str, str | None],
    builds: Mapping[str, Mapping[str, str]],
) -> Record:
    """What ``experiment.json`` holds. Tasks and answers are there only as digests."""
    samples, arms = experiment.samples, experiment.arms
    ids, chosen = ([sample.task.id for sample in some] for some in (samples, planned))
    stop_early = experiment.settings.stop_early
    return {
        "format_version": FORMAT_VERSION,
        "name": experiment.name,
        "source": os.path.relpath(experiment.path.resolve(), folder.resolve()),
        "benchmark_name": experiment.benchmark.name,
        "benchmark_split": experiment.benchmark.split,
        "epochs": experiment.settings.epochs,
        "scorer": to_data(experiment.scorer),
        "scorers": to_data(experiment.several_scorers),
        **describe_samples(samples),
        "arms": {name: to_data(config.data) for name, config in arms.items()},
        "models": dict(models),
        "builds": dict(builds),
        "variables_digests": {name: _variables_digest(config) for name, config in arms.items()},
        "task_ids": ids,
        **_planned(ids, set(chosen)),
        **({"stop_early": describe_rule(stop_early, chosen)} if stop_early else {}),
    }


def for_recorded_tasks(folder: Path, old: Record, new: Record, samples: list[Sample]) -> Record:
    """``new`` as it would be without the tasks that were added after ``old``."""
    if new["tasks_digest"] == old["tasks_digest"]:
        return new
    known = recorded_samples(old, samples, _tried(folder))
    return new | describe_samples(known) | {"task_ids": [sample.task.id for sample in known]}


def extend_record(
    folder: Path, new: Record, samples: list[Sample], allow_code_changes: bool = False
) -> None:
    """Record the experiment. It may have more arms, epochs and tasks, and no other change."""
    old = read_record(folder)
    if old is None and any((folder / name).exists() for name in (RESULTS, RECORD)):
        raise ConfigError(f"{folder} holds results that qitos bench did not write. Choose another.")
    if old is not None:
        kept = for_recorded_tasks(folder, old, new, samples)
        if changes := [*task_changes(old, kept), *_arm_changes(old, new)]:
            raise _refusal(folder, changes, "Undo that, or choose another --output.")
        if changes := _scoring_changes(old, kept):
            raise _refusal(folder, changes, f"First run: qitos bench score {folder}")
        edited = _edited_arms(folder, old, new)
        if edited and not allow_code_changes:
            changes = [f'arm "{arm}": {", ".join(parts)} changed' for arm, parts in edited.items()]
            advice = "Undo that, choose another --output, or mix them with --allow-code-changes."
            raise _refusal(folder, changes, advice)
        new = new | {"builds": old.get("builds", {}) | new["builds"]}
        mixed = old.get("mixed_code", {})
        mixed |= {arm: sorted({*mixed.get(arm, ()), *parts}) for arm, parts in edited.items()}
        new |= {"mixed_code": mixed} if mixed else {}
        new |= (
            {"stop_early": rule} if (rule := extended_rule(old, new, set(_tried(folder)))) else {}
        )
        new["epochs"] = max(old["epochs"], new["epochs"])
        new |= _planned(
            new["task_ids"], _planned_ids({"task_ids": kept["task_ids"]} | old) | _planned_ids(new)
        )
        new |= {key: old[key] | new[key] for key in ("arms", "models", "variables_digests")}
    write_record(folder, new)


def write_record(folder: Path, record: Record) -> None:
    text = json.dumps(record, indent=2, ensure_ascii=False)
    write_atomically(folder / RECORD, f"{text}\n".encode())


def task_changes(old: Record, new: Record) -> list[str]:
    is_same = all(old.get(key, new[key]) == new[key] for key in ("tasks_digest", "setups_digest"))
    changes = [] if is_same else ["the tasks are not the same"]
    if gone := sorted({*old.get("task_ids", ())} - {*new["task_ids"]}, key=natural_order):
        changes = [f'the tasks are not the same: "{gone[0]}" has gone']
    names = ("benchmark_name", "benchmark_split")
    return changes + _differences(*({key: r[key] for key in names} for r in (old, new)))


def column_of_task_file(folder: Path, column: str) -> dict[str, Any] | None:
    """By task id, if the experiment in ``folder`` ran on a task file that is still as it was."""
    record = read_record(folder)
    source = folder.resolve() / record["source"] if record else None
    samples = task_file_samples(source, column) if source and source.exists() else None
    if not (record and samples):
        return None
    if tasks_digest(recorded_samples(record, samples, _tried(folder))) != record["tasks_digest"]:
        return None
    return {sample.task.id: sample.metadata.get(column) for sample in samples}


def _tried(folder: Path) -> Iterator[str]:
    return (row["task_id"] for row in stored_rows(folder))


def _planned(ids: list[str], planned: set[str]) -> Record:
    """The planned tasks are listed only if they are not the first so many."""
    is_first = planned == set(ids[: len(planned)])
    listed = None if is_first else [task_id for task_id in ids if task_id in planned]
    return {"planned_tasks": len(planned), "planned_ids": listed}


def _planned_ids(record: Record) -> set[str]:
    return set(record.get("planned_ids") or record["task_ids"][: record["planned_tasks"]])


def _arm_changes(old: Record, new: Record) -> Iterator[str]:
    for name in filter(old["arms"].__contains__, new["arms"]):
        changes = _differences(old["arms"][name], new["arms"][name])
        changes = changes or _differences(*({"model": r["models"][name]} for r in (old, new)))
        if not changes and old["variables_digests"][name] != new["variables_digests"][name]:
            changes = ["a ${VARIABLE} in its config has another value"]
        yield from (f'arm "{name}": {change}' for change in changes)


def _edited_arms(folder: Path, old: Record, new: Record) -> dict[str, list[str]]:
    """What has changed in the code of each arm that has a scored trial."""
    known = old.get("builds", {}).keys() & new["builds"].keys()
    edits = {a: [*config_difference(old["builds"][a], new["builds"][a])] for a in sorted(known)}
    rows = stored_rows(folder) if any(edits.values()) else ()
    scored = {row["metadata"]["arm"] for row in rows if row["metadata"].get("status") != "error"}
    return {arm: parts for arm, parts in edits.items() if parts and arm in scored}


def _scoring_changes(old: Record, new: Record) -> list[str]:
    keys = ("scorer", "scorers")
    changes = _differences(*({key: r.get(key) or None for key in keys} for r in (old, new)))
    is_same = old["answers_digest"] == new["answers_digest"]
    return changes + ([] if is_same else ["the expected answers are not the same"])


def _differences(old: Any, new: Any) -> list[str]:
    return [
        f"{key} was {_brief(sides['a'])} and is now {_brief(sides['b'])}"
        for key, sides in config_difference(old, new).items()
    ]


def _brief(value: Any) -> str:
    return "unset" if value is None else " ".join(shorten(as_text(value), 80).split())


def _refusal(folder: Path, changes: list[str], advice: str) -> ConfigError:
    listed = "".join(f"  {change}\n" for change in changes[:20])
    return ConfigError(f"The experiment has changed since it ran in {folder}:\n{listed}{advice}")


def _variables_digest(config: Config) -> str:
    """Of the config as it is used. A key may be renewed, and a server may move."""

    def lasting(value: Any) -> Any:
        if isinstance(value, dict):
            kept = (k for k in value if k not in _ADDRESSES and not is_secret_name(str(k)))
            return {key: lasting(value[key]) for key in kept if value[key] is not None}
        return [lasting(item) for item in value] if isinstance(value, list) else value

    return digest([to_data(lasting(expand_variables(config.data, config.source, strict=False)))])
