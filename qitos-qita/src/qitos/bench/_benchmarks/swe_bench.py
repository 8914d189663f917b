"""SWE-bench (Jimenez et al., 2024): its rows as samples, and the agents' patches as predictions."""

from __future__ import annotations

import json
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from urllib.parse import quote

from qitos.bench._analysis.results import read_results
from qitos.bench._benchmarks.huggingface import read_dataset
from qitos.bench._benchmarks.swe_bench_scorer import MARK_START, PATCH, REPOSITORY
from qitos.bench._benchmarks.tables import Record, column_key, is_blank, read_table
from qitos.bench._contracts import Benchmark, Sample, Script, Solution
from qitos.sdk import ConfigError, EnvSpec, Task, as_list, did_you_mean, write_atomically

_REQUEST = (
    f"Resolve the issue below by changing the repository in {REPOSITORY}. Leave your changes in "
    "its files. They will be judged by tests that you cannot see."
)
_HOW_TO_TEST = ("image", "eval_script", "log_parser", "eval_type")
_TEST_LISTS = ("FAIL_TO_PASS", "PASS_TO_PASS")
_NEEDED = ("instance_id", "problem_statement", "repo", *_TEST_LISTS, *_HOW_TO_TEST)
_METADATA = ("repo", "version", "difficulty")
_APPLY_GOLD = "git apply /tmp/gold.diff || patch --batch --forward --fuzz=5 -p1 -i /tmp/gold.diff"
_MAX_PROCESSES = 4096


class SWEBench(Benchmark):
    """Issues of real repositories, each in its own image. A task's id is its instance_id.

    Args:
        path: A JSON, JSONL or Parquet file of the data set's rows.
        dataset: In place of path, a name on the Hub, such as SWE-bench/SWE-bench_Verified.
        split: Which split of dataset, and the split's name in results.
        revision: A commit, tag or branch of dataset.
        tasks: Take only the instances with these ids.
        base_dir: The folder that path is relative to.
    """

    name = "swe-bench"
    scorer = "swe-bench"

    def __init__(
        self,
        path: str | None = None,
        dataset: str | None = None,
        split: str = "test",
        revision: str | None = None,
        tasks: str | list[str] | None = None,
        base_dir: str = ".",
    ) -> None:
        if not (source := path or dataset) or (path and (dataset or revision)):
            raise ValueError("give either path, which is a file, or dataset, a name on the Hub.")
        local = Path(base_dir, Path(source).expanduser())
        self.path = local if path or local.is_dir() else Path(source)
        self.dataset, self.split, self.revision = dataset, split, revision
        self.tasks = as_list(tasks)

    def samples(self) -> Iterator[Sample]:
        rows = list(self._read())
        ids = [str(row.get("instance_id")) for _, row in rows]
        for task in self.tasks:
            if task not in ids:
                raise ConfigError(f'{self.path} has no instance "{task}".{did_you_mean(task, ids)}')
        for task, (where, row) in zip(ids, rows, strict=True):
            if not self.tasks or task in self.tasks:
                yield _sample(where, row)

    def write_submission(self, folder: Path) -> None:
        """The harness takes one patch for each instance, so each arm and epoch has its own file."""
        results = read_results(folder)
        lines: defaultdict[tuple[str, int], list[str]] = defaultdict(list)
        for arm in results.arms.values():
            for trial in sorted(arm.trials, key=lambda trial: trial.task_id):
                of_trial = lines[arm.name, trial.epoch]
                if trial.run_dir and (patch := Path(trial.run_dir, PATCH)).exists():
                    prediction = {
                        "instance_id": trial.task_id,
                        "model_name_or_path": _safe(f"{results.name}.{arm.name}.{trial.epoch}"),
                        "model_patch": patch.read_bytes().decode(),
                    }
                    of_trial.append(f"{json.dumps(prediction)}\n")
        for (name, epoch), found in lines.items():
            part = f".{_safe(name)}.{epoch}" if len(lines) > 1 else ""
            text = "".join(found).encode()
            write_atomically(folder / f"predictions{part}.jsonl", text)

    def _read(self) -> Iterator[Record]:
        if self.dataset:
            return read_dataset(self.path, None, self.split, self.revision)
        return read_table(self.path, [column_key(name) for name in _NEEDED])


def _sample(where: str, row: dict[str, Any]) -> Sample:
    instance: dict[str, Any] = {name: row.get(column_key(name)) for name in (*_NEEDED, "version")}
    if missing := [name for name in _NEEDED if is_blank(instance[name])]:
        is_old = set(missing) >= set(_HOW_TO_TEST[1:])
        advice = " Copies from before swebench 5 lack them. Take a current one." * is_old
        raise ConfigError(f"{where}: the instance has no {', '.join(missing)}.{advice}")
    for name in _TEST_LISTS:
        instance[name] = _decoded(instance[name], list, f"{where}: {name}")
    assets = _decoded(row.get("image_assets") or {}, dict, f"{where}: image_assets")
    if any(assets.values()):
        raise ConfigError(f"{where}: image_assets, as in SWE-bench Multimodal, is not supported.")
    container = {
        "image": instance["image"],
        "workspace_mode": "image",
        "workdir": REPOSITORY,
        "run_args": ["--user=0"],
        "memory_mb": None,
        "max_processes": _MAX_PROCESSES,
        "variables": {"BASH_ENV": "/root/.bashrc"},  # where the images activate their Python
    }
    objective = f"{_REQUEST}\n\n{instance.pop('problem_statement')}"
    gold = Script(_APPLY_GOLD, {"gold.diff": row.get("patch") or ""}, "/tmp")
    return Sample(
        Task(instance["instance_id"], objective, env_spec=EnvSpec("container", container)),
        instance,
        origin=where,
        setup=[MARK_START],
        metadata={name: row[name] for name in _METADATA if not is_blank(row.get(name))},
        solution=Solution(steps=[gold]) if row.get("patch") else None,
    )


def _decoded(value: Any, kind: type, where: str) -> Any:
    """The Hub's copies keep some columns as JSON text."""
    try:
        value = json.loads(value) if isinstance(value, str) else value
    except ValueError as error:
        raise ConfigError(f"{where} is not JSON: {error}.") from error
    if not isinstance(value, kind):
        raise ConfigError(f"{where} is not a JSON {'list' if kind is list else 'object'}.")
    return value


def _safe(name: str) -> str:
    return quote(name, safe="=,")
