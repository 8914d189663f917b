"""Harbor's job folders."""

from __future__ import annotations

import math
from collections import Counter
from datetime import datetime
from pathlib import Path

from qitos.bench._analysis.logs.common import (
    Json,
    Log,
    check_version,
    choose_score,
    give_score,
    parse_object,
)
from qitos.bench._analysis.trials import Arm, Trial
from qitos.sdk import TraceError

_RESULT, _MAIN_REWARD = "result.json", "reward"


def is_job(path: Path) -> bool:
    """A job's folder, or the result file in it."""
    folder = path.parent if path.name == _RESULT else path
    result = folder / _RESULT
    if not result.is_file():
        return (folder / "job.log").is_file() and (folder / "config.json").is_file()
    return b'"n_total_trials"' in result.read_bytes()


def refuse_trial(path: Path) -> None:
    """A trial's folder looks much like its job's, and has a result file of the same name."""
    folder = path.parent if path.name == _RESULT else path
    result = folder / _RESULT
    if (folder / "trial.log").is_file() or (
        result.is_file() and b'"trial_name"' in result.read_bytes()
    ):
        job = f": {folder.parent}" if is_job(folder.parent) else ", which `harbor run` makes."
        raise TraceError(f"{folder} is one trial of Harbor's. Give the folder of a whole job{job}")


def read_job(path: Path, scorer: str | None) -> Log:
    folder = path.parent if path.name == _RESULT else path
    job = _result(folder) if (folder / _RESULT).is_file() else {}
    if not job.get("finished_at"):
        raise TraceError(
            f"{folder} is unfinished: the job is still running, or was stopped. Wait for it, or "
            f"finish it with: harbor job resume -p {folder}"
        )
    results = {file.parent: _result(file.parent) for file in sorted(folder.glob(f"*/{_RESULT}"))}
    if len(results) < job["n_total_trials"]:
        raise TraceError(
            f"{folder} has the results of {len(results)} of its {job['n_total_trials']} trials. "
            "Copy the job again, with each trial's folder."
        )
    names = {name: None for result in results.values() for name in _rewards(result)}
    chosen = choose_score(
        folder, names, scorer or (_MAIN_REWARD if _MAIN_REWARD in names else None)
    )
    tasks = {(result.get("source"), result["task_name"]) for result in results.values()}
    namesakes = Counter(name for _, name in tasks)
    arms: dict[str, Arm] = {}
    epochs: Counter[tuple[str, str]] = Counter()
    for place, result in sorted(results.items(), key=lambda item: item[1].get("started_at") or ""):
        arm, task = _arm(arms, result, chosen), result["task_name"]
        task = f"{result.get('source')}/{task}" if namesakes[task] > 1 else task
        arm.trials.append(trial := _trial(place, result, task, epochs[arm.name, task]))
        epochs[arm.name, task] += 1
        if checksum := result.get("task_checksum"):
            arm.task_digests[task] = checksum
        give_score(trial, _rewards(result), chosen, f'no reward named "{chosen or _MAIN_REWARD}"')
    sources = sorted({source for source, _ in tasks if source})
    return Log(folder.name, ", ".join(sources) or None, dict(sorted(arms.items())))


def _result(folder: Path) -> Json:
    result = parse_object((folder / _RESULT).read_bytes(), folder / _RESULT)
    check_version(folder / _RESULT, "Harbor", result.get("schema_version", 1), (1,))
    return result


def _rewards(result: Json) -> dict[str, float]:
    """None of them counts if Harbor says that an error has made them invalid."""
    rewards = (result.get("verifier_result") or {}).get("rewards") or {}
    found = {name: float(n) for name, n in rewards.items() if n is not None and math.isfinite(n)}
    return found if result.get("reward_valid", True) else {}


def _arm(arms: dict[str, Arm], result: Json, scorer: str | None) -> Arm:
    """A job may run several agents, and one agent with several settings."""
    info = result["agent_info"]
    # A comparison prints the config, and its variables may hold keys.
    config = {key: value for key, value in result["config"]["agent"].items() if key != "env"}
    name = base = "__".join(
        filter(None, [info["name"], (info.get("model_info") or {}).get("name")])
    )
    number = 1
    while name in arms and arms[name].config != config:
        name = f"{base}-{(number := number + 1)}"
    return arms.setdefault(name, Arm(name, config=config, scorer=scorer))


def _trial(folder: Path, result: Json, task_id: str, epoch: int) -> Trial:
    steps = result.get("step_results") or ()
    usage = [part["agent_result"] for part in (result, *steps) if part.get("agent_result")]
    usage = usage[:1] if result.get("agent_result") else usage
    errors = [part["exception_info"] for part in (result, *steps) if part.get("exception_info")]
    kind = errors[0]["exception_type"] if errors else None
    trace = (usage[-1].get("metadata") or {}).get("trace") if usage else None
    return Trial(
        task_id=task_id,
        epoch=epoch,
        success=None,
        stop_reason=kind or "completed",
        tokens=_total(usage, "n_input_tokens", "n_output_tokens"),
        cost=_total(usage, "cost_usd"),
        seconds=_seconds(result.get("agent_execution") or {}),
        run_dir=str(folder / trace) if trace and result["agent_info"]["name"] == "qitos" else None,
        metadata={"source": result["source"]} if result.get("source") else None,
        run_error=f"{kind}: {errors[0]['exception_message']}" if errors else None,
    )


def _total(usage: list[Json], *keys: str) -> float | None:
    known = [part[key] for part in usage for key in keys if part.get(key) is not None]
    return sum(known) if known else None


def _seconds(timing: Json) -> float | None:
    if not (timing.get("started_at") and timing.get("finished_at")):
        return None
    start, end = (datetime.fromisoformat(timing[key]) for key in ("started_at", "finished_at"))
    return (end - start).total_seconds()
