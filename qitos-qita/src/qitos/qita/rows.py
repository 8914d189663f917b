"""Runs and steps as flat rows: ``pandas.DataFrame(read_runs("runs"))``."""

from __future__ import annotations

from qitos.qita.reading import Json
from qitos.qita.run import find_runs
from qitos.qita.step import Step
from qitos.sdk import PathLike


def read_runs(*paths: PathLike) -> list[Json]:
    """A row for each run in or below ``paths``. A damaged run has a ``problem``."""
    return [{**run.row, "run_dir": run.path} for run in find_runs(paths or ["runs"])]


def read_steps(*paths: PathLike) -> list[Json]:
    """A row for each step of each run in or below ``paths``. A damaged run is a ``TraceError``."""
    return [
        {"run_id": run.row["run_id"], **_step_row(step), "run_dir": run.path}
        for run in find_runs(paths or ["runs"])
        for step in run.sound_steps()
    ]


def _step_row(step: Step) -> Json:
    usages = [call.usage for call in step.model_calls]
    costs = [usage["cost"] for usage in usages if usage.get("priced")]
    scores = [c["score"] for c in step.critics if isinstance(c.get("score"), int | float)]
    verdicts = {critic.get("action") for critic in step.critics}
    return {
        "step": step.step,
        "mode": step.mode,
        "thought": step.thought,
        "tools": [call.name for call in step.calls],
        "args": [call.args for call in step.calls],
        "results": [call.result for call in step.calls],
        "tool_errors": sum(call.error is not None for call in step.calls),
        "answer": step.answer,
        "parser_error": step.parser_error,
        "verdict": next((v for v in ("stop", "retry", "continue") if v in verdicts), None),
        "critic_score": sum(scores) / len(scores) if scores else None,
        "context_tokens": step.context_tokens,
        "tokens": sum(usage.get("total_tokens", 0) for usage in usages),
        "cost": sum(costs) if costs else None,
        "seconds": step.seconds,
        "finished": step.finished,
    }
