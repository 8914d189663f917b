"""``qitos rerun``, ``qitos resume`` and ``qitos fork``."""

from __future__ import annotations

import importlib
import json
import sys
from pathlib import Path
from typing import Any

import click

from qitos._lazy import where_to_get
from qitos.cli._output import (
    ask_on_terminal,
    finish,
    json_option,
    print_json,
    set_option,
    terminal_arguments,
)
from qitos.config import _replay
from qitos.config._documents import parse_spec
from qitos.config._keys import parse_override
from qitos.core.data import printable
from qitos.core.errors import ConfigError, TraceError
from qitos.plugins import catalog
from qitos.tracing._files import read_manifest
from qitos.tracing._trace import Trace


class _RunFolder(click.Path):
    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        for folder in (Path(value), *Path(value).parents):
            if folder.suffix == ".zip" and folder.is_file():
                self.fail(f"{folder} is an archive. First run: qitos bench unpack {folder}")
        return super().convert(value, param, ctx)


_RUN = _RunFolder(exists=True, file_okay=False)
config_option = click.option(
    "--config", type=click.Path(), help="Use this config in place of the recorded one."
)
agent_option = click.option("--agent", metavar="MODULE:ATTR", help="An agent, or what makes one.")


def _changes(config: str | None, assignments: tuple[str, ...]) -> dict[str, Any]:
    return {"config": config, "overrides": dict(map(parse_override, assignments))}


@click.command()
@click.argument("runs", nargs=-1, required=True, type=_RUN, metavar="RUN...")
@config_option
@agent_option
@set_option
@json_option
def rerun(
    runs: tuple[str, ...],
    config: str | None,
    agent: str | None,
    assignments: tuple[str, ...],
    as_json: bool,
) -> None:
    """Run today's code against each recorded RUN, with no model, tool or env call.

    Exits with 0 if all match, 1 if one differs, and 2 if one cannot be read.
    """
    rows = []
    for run_dir in runs:
        row: dict[str, Any] = {
            "run_dir": run_dir,
            "matched": False,
            "divergence": None,
            "error": None,
        }
        try:
            report = _replay.rerun(run_dir, agent, **_changes(config, assignments))
            row |= {"matched": report.matched, "divergence": report.divergence}
        except TraceError as error:  # the other runs can still be checked
            row["error"] = str(error)
            click.echo(printable(f"Error: {error}"), err=True)
        if not as_json and not row["error"]:
            verdict = "match" if row["matched"] else f"DIFFERS\n{row['divergence']}"
            click.echo(printable(f"{run_dir}: {verdict}"))
        rows.append(row)
    if as_json:
        print_json(rows)
    elif not (config or agent or assignments) and any(row["matched"] for row in rows):
        click.echo("This used the recorded config. To check a changed one, add --config.", err=True)
    sys.exit(
        2 if any(row["error"] for row in rows) else int(not all(row["matched"] for row in rows))
    )


@click.command()
@click.argument("run", type=_RUN)
@click.option(
    "--approve/--deny", "answer", default=None, help="Answer the approval that the run waits for."
)
@click.option(
    "--workspace", type=click.Path(file_okay=False), help="Where its files have moved to."
)
@config_option
@agent_option
@set_option
@json_option
def resume(
    run: str,
    answer: bool | None,
    workspace: str | None,
    config: str | None,
    agent: str | None,
    assignments: tuple[str, ...],
    as_json: bool,
) -> None:
    """Go on with RUN, repeating no finished call. Raise a budget with --set max_steps=N."""
    arguments = terminal_arguments(as_json) | _changes(config, assignments)
    if answer is not None:
        arguments["approve"] = _replay.answer_pending(Trace(run), answer, ask_on_terminal)
    finish(_replay.resume(run, agent, workspace=workspace, **arguments), as_json)


@click.command()
@click.argument("run", type=_RUN)
@click.option(
    "--step", type=click.IntRange(min=0), required=True, help="The first step to take anew."
)
@click.option("--workspace", type=click.Path(file_okay=False), help="Where the fork's files go.")
@click.option(
    "--logdir", type=click.Path(file_okay=False), help="Where its trace goes. Default: beside RUN."
)
@click.option(
    "--reply", metavar="TEXT", help="What the model says at --step, in place of its reply."
)
@click.option(
    "--reply-json", metavar="JSON", help='The same, as {"text": ..., "tool_calls": [...]}.'
)
@click.option(
    "--tool-result", metavar="TEXT", help="What the agent is told that a call there gave."
)
@click.option("--call", type=click.IntRange(min=0), default=0, help="Which call that is, from 0.")
@click.option(
    "--rebuild/--no-rebuild", default=None, help="Repeat the run's calls in a new env, or do not."
)
@click.option("--samples", type=click.IntRange(min=1), help="Make so many forks, and score them.")
@click.option("--scorer", metavar="SPEC", help="Scores the fork. A trial has its experiment's.")
@click.option("--expected", metavar="ANSWER", help="The right answer, for the scorer.")
@click.option("--experiment", metavar="FILE", help="A trial's experiment file, if it has moved.")
@config_option
@agent_option
@set_option
@json_option
def fork(
    run: str,
    logdir: str | None,
    reply_json: str | None,
    samples: int | None,
    scorer: str | None,
    expected: str | None,
    experiment: str | None,
    config: str | None,
    assignments: tuple[str, ...],
    as_json: bool,
    **arguments: Any,
) -> None:
    """Start a new run that keeps RUN's steps before --step. RUN is left as it is.

    A fork of an experiment's trial is scored by that experiment's scorer.
    """
    if reply_json is not None:
        arguments["reply"] = _read_reply(reply_json, arguments["reply"])
    arguments |= {"trace_logdir": logdir, **_changes(config, assignments)}
    arguments |= {} if samples else terminal_arguments(as_json)
    scoring = {
        "scorer": scorer and parse_spec(scorer),
        "expected": expected,
        "experiment": experiment,
    }
    if not (samples or any(scoring.values()) or _can_be_scored(run, arguments["workspace"])):
        finish(_replay.fork(run, **arguments), as_json)
    forks = _from_bench("scored_forks")(run, samples=samples or 1, **scoring, **arguments)
    first = forks.forks[0]
    if not samples and first.result:
        if not as_json:
            click.echo(printable(f"Scored: {first}"), err=True)
        scores = {name: getattr(first, name) for name in ("success", "score", "explanation")}
        finish(first.result, as_json, **scores, scoring_error=first.error)
    if as_json:
        print_json(forks.to_dict())
    else:
        click.echo(printable(str(forks)))
    sys.exit(0 if len(forks.outcomes) == len(forks.forks) else 1)


def _read_reply(text: str, other: str | None) -> Any:
    if other is not None:
        raise click.UsageError("Give --reply or --reply-json, not both.")
    try:
        reply = json.loads(text)
    except ValueError as error:
        raise click.BadParameter(str(error), param_hint="--reply-json") from None
    if not isinstance(reply, dict):
        raise click.BadParameter("it is not a JSON object", param_hint="--reply-json")
    return reply


def _can_be_scored(run: str, workspace: str | None) -> bool:
    """A trial whose experiment cannot be read any more is still forked, as any run is."""
    manifest = read_manifest(run)
    may_be_trial = manifest.get("experiment_spec") or (manifest["parent"] or {}).get("run_dir")
    if not may_be_trial or "bench" not in catalog()["command"]:
        return False
    obstacle = _from_bench("obstacle_to_scoring")(run, workspace)
    if obstacle:
        click.echo(printable(f"The fork is not scored. {obstacle}"), err=True)
    return obstacle is None


def _from_bench(name: str) -> Any:
    if missing := where_to_get("qitos.bench"):
        raise ConfigError(f"Scoring a fork needs qitos.bench.{missing}")
    return getattr(importlib.import_module("qitos.bench._why.forks"), name)
