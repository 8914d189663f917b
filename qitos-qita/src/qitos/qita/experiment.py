"""The data behind the experiment page. The statistics are those of ``qitos bench``."""

from __future__ import annotations

from dataclasses import asdict
from typing import Any

from qitos import bench
from qitos.qita.reading import Json, is_inside
from qitos.qita.run import is_run
from qitos.qita.views import NotFound, RunViews

PAGE_TASKS = 100

_FILES = ("experiment.json", "results.jsonl")


def experiment_view(views: RunViews, name: str, baseline: str, flipped: bool, page: int) -> Json:
    folder = views.folder(name)
    is_ours = all(is_inside(f"{folder}/{file}", views.root) for file in _FILES)
    if not is_ours or not bench.is_experiment(folder):
        raise NotFound(f"{name} is not an experiment.")
    results = bench.read_results(folder)
    baseline = baseline if baseline in results.arms else next(iter(results.arms), "")
    comparisons = bench.compare_to_baseline(results, baseline) if baseline else []
    flips = {(c.b, flip.task_id): flip for c in comparisons for flip in c.flipped}
    changed = {task for _, task in flips}
    tasks = [task for task in results.task_ids if not flipped or task in changed]
    pages = max(-(-len(tasks) // PAGE_TASKS), 1)
    page = min(max(page, 1), pages)
    trials = {arm.name: arm.by_task() for arm in results.arms.values()}
    return {
        "id": name,
        "name": results.name,
        "benchmark": results.benchmark,
        "baseline": baseline,
        "arms": [{"name": a.name, **asdict(bench.summarize(a))} for a in results.arms.values()],
        "comparisons": [
            asdict(c) | {"flipped": len(c.flipped), "gained": sum(_is_gain(f) for f in c.flipped)}
            for c in comparisons
        ],
        "tasks": [
            {
                "id": task,
                "cells": [
                    _cell(views, by_task.get(task, []), flips.get((arm, task)))
                    for arm, by_task in trials.items()
                ],
            }
            for task in tasks[(page - 1) * PAGE_TASKS : page * PAGE_TASKS]
        ],
        "task_count": len(results.task_ids),
        "flipped_count": len(changed),
        "page": page,
        "pages": pages,
    }


def _is_gain(flip: Any) -> bool:
    return bool(flip.rate_b > flip.rate_a)


def _cell(views: RunViews, trials: list[Any], flip: Any) -> Json:
    return {
        "trials": [
            {
                "epoch": trial.epoch,
                "success": trial.success,
                "why": trial.error or trial.stop_reason,
                "run": _link(views, trial.run_dir),
            }
            for trial in trials
        ],
        "flip": flip
        and {"gain": _is_gain(flip), "a": _link(views, flip.run_a), "b": _link(views, flip.run_b)},
    }


def _link(views: RunViews, run_dir: str | None) -> str | None:
    """A results file may point anywhere."""
    if run_dir and "\0" not in run_dir and is_inside(run_dir, views.root) and is_run(run_dir):
        return views.id_of(run_dir)
    return None
