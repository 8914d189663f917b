"""``qitos rerun``, ``qitos resume`` and ``qitos fork``."""

from __future__ import annotations

import sys
from typing import Any

import click

from qitos.cli._output import (
    ask_on_terminal,
    finish,
    json_option,
    print_json,
    set_option,
    terminal_arguments,
)
from qitos.config import _replay
from qitos.config._keys import parse_override
from qitos.core.data import printable
from qitos.core.errors import TraceError
from qitos.tracing._trace import Trace

_RUN = click.Path(exists=True, file_okay=False)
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
@config_option
@agent_option
@set_option
@json_option
def fork(
    run: str,
    step: int,
    workspace: str | None,
    logdir: str | None,
    config: str | None,
    agent: str | None,
    assignments: tuple[str, ...],
    as_json: bool,
) -> None:
    """Start a new run that keeps RUN's steps before --step. RUN is left as it is."""
    arguments = terminal_arguments(as_json) | _changes(config, assignments)
    finish(
        _replay.fork(run, agent, step=step, workspace=workspace, trace_logdir=logdir, **arguments),
        as_json,
    )
