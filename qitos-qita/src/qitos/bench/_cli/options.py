"""The flags that several commands take."""

from __future__ import annotations

import json
from collections.abc import Callable
from typing import Any, TypeVar

import click

from qitos.sdk import to_data

Command = TypeVar("Command", bound=Callable[..., Any])

json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON.")
latex_option = click.option("--latex", "as_latex", is_flag=True, help="Print LaTeX tables.")
group_option = click.option("--group-by", metavar="FIELD", help="A field of the tasks' metadata.")
scorer_option = click.option(
    "--scorer", metavar="NAME", help="The main score, in an Inspect log or a Harbor job."
)
concurrency_option = click.option("--concurrency", type=int, help="How many trials at a time.")
epochs_option = click.option("--epochs", type=int, help="How often each arm tries each task.")
share_option = click.option(
    "--share-replies/--no-share-replies",
    default=None,
    help="Give arms the same reply to the same request.",
)
stop_option = click.option(
    "--stop-early/--no-stop-early", default=None, help="Stop each arm once its verdict is clear."
)


def _ids(context: click.Context, option: click.Parameter, texts: tuple[str, ...]) -> Any:
    return list(texts) or None


def _conditions(context: click.Context, option: click.Parameter, texts: tuple[str, ...]) -> Any:
    """A field that is named twice may have either value."""
    conditions: dict[str, list[str]] = {}
    for text in texts:
        field, equals, value = text.partition("=")
        if not (equals and field.strip()):
            raise click.BadParameter(f'expected FIELD=VALUE, not "{text}".')
        conditions.setdefault(field.strip(), []).append(value.strip())
    return conditions or None


_TASK_OPTIONS = (
    click.option(
        "--task-ids", metavar="ID,...", multiple=True, callback=_ids, help="Only these tasks."
    ),
    click.option(
        "--where",
        metavar="FIELD=VALUE",
        multiple=True,
        callback=_conditions,
        help="Only the tasks with this metadata.",
    ),
    click.option("--failed-in", metavar="DIR[:ARM]", help="Only the tasks that failed there."),
    click.option("--sample", type=int, help="Only so many tasks, drawn at random."),
    click.option("--sample-seed", type=int, help="The seed of that draw. Default: 0."),
    click.option("--limit", type=int, help="Only the first so many tasks."),
)


def task_options(command: Command) -> Command:
    for option in reversed(_TASK_OPTIONS):
        command = option(command)
    return command


def print_json(data: Any) -> None:
    """What ``json_option`` asks for."""
    click.echo(json.dumps(to_data(data), indent=2))
