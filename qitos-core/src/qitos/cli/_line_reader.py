"""Reads what the user types, with editing and recall where there is a terminal."""

from __future__ import annotations

import sys
from collections.abc import Iterator
from importlib.util import find_spec
from pathlib import Path

import click

from qitos.core.secrets import redact

_PROMPT = "You: "
_LINES_KEPT = 1000


def typed_lines(history: Path) -> Iterator[str]:
    """Each line that is not blank, until the input ends. ``history`` keeps them for recall."""
    can_edit = sys.stdin.isatty() and sys.stdout.isatty() and find_spec("readline")
    return filter(None, _edited_lines(history) if can_edit else _plain_lines())


def _plain_lines() -> Iterator[str]:
    while True:
        if sys.stdin.isatty():
            click.echo(_PROMPT, nl=False, err=True)
        if not (line := sys.stdin.readline()):
            return
        yield line.strip()


def _edited_lines(history: Path) -> Iterator[str]:
    import readline

    readline.set_auto_history(False)
    readline.set_history_length(_LINES_KEPT)
    try:
        if history.exists():
            readline.read_history_file(history)
    except OSError as error:
        click.echo(f"Earlier lines cannot be read from {history}: {error.strerror}.", err=True)
    while True:
        try:
            line = input(_PROMPT).strip()
        except KeyboardInterrupt:
            click.echo("\nTo leave, type /exit or press Ctrl-D.", err=True)
            continue
        except EOFError:
            click.echo(err=True)
            return
        if line and redact(line) == line:  # a secret stays off the disk
            readline.add_history(line)
            try:
                history.parent.mkdir(parents=True, exist_ok=True)
                readline.write_history_file(history)
            except OSError as error:
                click.echo(f"This line cannot be kept in {history}: {error.strerror}.", err=True)
        yield line
