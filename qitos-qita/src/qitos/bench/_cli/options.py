"""The flags that choose tasks, which several commands take."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeVar

import click

Command = TypeVar("Command", bound=Callable[..., Any])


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
