"""The root of the command line. A command's module is imported only when it is called."""

from __future__ import annotations

import logging
import sys
from typing import Any

import click

from qitos import __version__
from qitos.core.data import printable
from qitos.core.errors import ConfigError, QitosRuntimeError, TraceError
from qitos.plugins import catalog


class _Commands(click.Group):
    """Every command is a plugin, ours too."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return sorted({component.name for component in catalog()["command"]})

    def get_command(self, ctx: click.Context, name: str) -> click.Command | None:
        if ctx.resilient_parsing and name not in catalog()["command"]:
            return None
        command = catalog()["command"].find(name).load()
        if not isinstance(command, click.Command):
            raise ConfigError(f'the command "{name}" is not a click command.')
        return command

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Commands"):
            formatter.write_dl([(c.name, c.summary) for c in catalog()["command"]])

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except QitosRuntimeError as error:
            click.echo(printable(f"Error: {error}"), err=True)
            ctx.exit(2 if isinstance(error, ConfigError | TraceError) else 1)
        except KeyboardInterrupt as interrupt:
            if run_dir := getattr(getattr(interrupt, "result", None), "run_dir", None):
                click.echo(f"Interrupted. To go on: qitos resume {run_dir}", err=True)
            ctx.exit(getattr(interrupt, "code", 130))


class _Notices(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        click.echo(printable(record.getMessage()), err=True)


@click.group(cls=_Commands, name="qitos")
@click.version_option(__version__, prog_name="qitos")
def cli() -> None:
    """Build, journal and study LLM agents."""


def main() -> None:
    for stream in (sys.stdout, sys.stderr):
        if hasattr(stream, "reconfigure"):
            stream.reconfigure(errors="backslashreplace")
    logging.getLogger("qitos").addHandler(_Notices(logging.WARNING))
    logging.getLogger("qitos").propagate = False
    cli(prog_name="qitos")
