"""What a run's page says of the trial that the run was."""

from __future__ import annotations

import functools
from pathlib import Path
from typing import Any

from qitos.bench._analysis.results import read_record
from qitos.bench._experiment.watching import expected_answers
from qitos.qita._experiments.figures import trial_figures
from qitos.qita._experiments.selection import Query, selected
from qitos.qita._experiments.snapshot import Entry, Snapshot
from qitos.qita._experiments.store import Experiments, scored_fork, verdict_of
from qitos.qita.reading import Json, NotFound, id_below
from qitos.qita.run import RunDir, is_run
from qitos.sdk import QitosRuntimeError, TraceError, as_text, shorten, to_data

_EXPECTED_CHARS = 20_000


def trial_view(experiments: Experiments, run: RunDir, root: str) -> Json:
    """The run's ``verdict`` and ``trial``, both None unless it is a trial or a scored fork."""
    try:
        snapshot, entry = experiments.find(run.path) or (None, None)
    except TraceError as error:
        return {"verdict": "error", "trial": {"error": f"The verdict cannot be read: {error}"}}
    if entry is None and (fork := scored_fork(run.path, run.row)):
        reasons = {"scorer": fork.trial.explanation} if fork.trial.explanation else {}
        judged = {"reasons": reasons, "error": fork.trial.error, **trial_figures(fork.trial)}
        return {"verdict": verdict_of(fork, run.row, is_awaited=False), "trial": judged}
    if snapshot is None or (entry is None and run.row["parent"]):
        return {"verdict": None, "trial": None}
    verdict = verdict_of(entry, run.row, is_awaited=True)
    about = {"experiment": snapshot.results.name, "id": id_below(snapshot.folder, root)}
    details = _details(snapshot, entry) if entry and verdict else {}
    return {"verdict": verdict, "trial": about | details}


def _details(snapshot: Snapshot, entry: Entry) -> Json:
    trial, scorer = entry.trial, snapshot.results.arms[entry.arm].scorer
    if isinstance(scorer, dict):
        scorer = scorer.get("use") or next(iter(scorer), None)  # one spec, or several by name
    reasons = {as_text(scorer or "scorer"): trial.explanation, **(trial.explanations or {})}
    return {
        "arm": entry.arm,
        "task": trial.task_id,
        "epoch": trial.epoch,
        "scorer": scorer,
        "reasons": {name: reason for name, reason in reasons.items() if reason},
        "error": trial.error,
        "metadata": to_data(trial.metadata),
        **trial_figures(trial),
    }


def expected_view(experiments: Experiments, run: RunDir) -> Json:
    """The trial's ``expected`` answer, or the ``problem`` that keeps it from being shown."""
    snapshot, entry = _scored(experiments, run)
    folder = Path(snapshot.folder)
    if (record := read_record(folder)) is None:
        return {"problem": "Only an experiment of qitos bench run says where its answers are."}
    try:
        expected = _answers(folder, record.get("answers_digest")).get(entry.trial.task_id)
    except QitosRuntimeError as error:
        return {"problem": str(error)}
    text = None if expected is None else shorten(as_text(to_data(expected)), _EXPECTED_CHARS)
    return {"expected": text}


@functools.lru_cache(maxsize=4)
def _answers(folder: Path, digest: str | None) -> dict[str, Any]:
    return expected_answers(folder)


def neighbouring_failures(experiments: Experiments, run: RunDir, root: str, among: Query) -> Json:
    """The ``previous`` and ``next`` failure's run, under the filters and order of ``among``."""
    snapshot, own = _scored(experiments, run)
    chosen = set(selected(snapshot, among))
    order = selected(snapshot, {"sort": among.get("sort", "")})
    at = order.index(own)

    def first(entries: list[Entry]) -> str | None:
        runs = (e.trial.run_dir for e in entries if e.cause and e in chosen)
        return next(filter(None, (link_to(run_dir, root) for run_dir in runs)), None)

    return {"previous": first(order[:at][::-1]), "next": first(order[at + 1 :])}


def link_to(run_dir: str | None, root: str) -> str | None:
    """The run's id. A results file may point anywhere."""
    return id_below(run_dir, root) if run_dir and is_run(run_dir) else None


def _scored(experiments: Experiments, run: RunDir) -> tuple[Snapshot, Entry]:
    snapshot, entry = experiments.find(run.path) or (None, None)
    if snapshot is None or entry is None:
        raise NotFound(f"{run.row['run_id']} has no row in an experiment.")
    return snapshot, entry
