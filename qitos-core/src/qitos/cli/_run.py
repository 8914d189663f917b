"""``qitos run``."""

from __future__ import annotations

import sys

import click

from qitos.cli._output import finish, json_option, set_option, terminal_arguments
from qitos.config import load_config
from qitos.core.task import Task

workspace_option = click.option(
    "--workspace",
    type=click.Path(exists=True, file_okay=False),
    help="The folder that tools work in.",
)
logdir_option = click.option(
    "--logdir", type=click.Path(file_okay=False), help="Where traces go. Default: ./runs."
)


@click.command()
@click.argument("config", type=click.Path())
@click.argument("task")
@click.option(
    "--image",
    "images",
    multiple=True,
    metavar="FILE",
    help="An image file or URL to show with the task. It may be repeated.",
)
@workspace_option
@logdir_option
@set_option
@json_option
def run(
    config: str,
    task: str,
    images: tuple[str, ...],
    workspace: str | None,
    logdir: str | None,
    assignments: tuple[str, ...],
    as_json: bool,
) -> None:
    """Run the agent of CONFIG on TASK, or on standard input if TASK is -.

    Exits with 0 if there is an answer, 1 if not, and 2 for a mistake in the command or config.
    """
    task = sys.stdin.read() if task == "-" else task
    if not task.strip():
        raise click.BadParameter("it is empty.", param_hint="TASK")
    places = {"workspace": workspace, "trace_logdir": logdir}
    given = Task("task", task, images=list(images)) if images else task
    loaded = load_config(config, assignments)
    finish(loaded.run(given, **places, **terminal_arguments(as_json)), as_json)
