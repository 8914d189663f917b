"""The ``qita`` command."""

from __future__ import annotations

import json
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from qitos.bench._whole_file import replacing
from qitos.sdk import QitosRuntimeError, TraceError, printable

if TYPE_CHECKING:
    from qitos.qita.run import RunDir

_port = click.option(
    "--port", type=click.IntRange(0, 65535), help="By default, the first free one from 8765."
)
_OUTPUT = click.Path(dir_okay=False, path_type=Path)


class _Commands(click.Group):
    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except QitosRuntimeError as error:
            raise click.ClickException(printable(str(error))) from error


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="qitos-qita", prog_name="qita")
def main() -> None:
    """Look at recorded runs: why one failed, and what was different in the one that worked."""


@main.command()
@click.option("--logdir", default="./runs", show_default=True, help="Runs are found at any depth.")
@_port
def board(logdir: str, port: int | None) -> None:
    """Browse the runs and experiments in a folder."""
    from qitos.qita.server import serve_board

    serve_board(logdir, port)


@main.command()
@click.option("--run", "run_dir", required=True, help="A run directory.")
@_port
def replay(run_dir: str, port: int | None) -> None:
    """Play a run back, step by step."""
    from qitos.qita.server import serve_run

    serve_run(run_dir, port)


@main.command()
@click.argument("a")
@click.argument("b")
@click.option("--json", "as_json", is_flag=True, help="Print JSON.")
def diff(a: str, b: str, as_json: bool) -> None:
    """Compare two runs: outcome, config, tools, and the step where they part."""
    from qitos.qita.diff import diff_runs
    from qitos.qita.terminal import print_diff

    found = diff_runs(a, b)
    if as_json:
        click.echo(json.dumps(found, indent=2))
    else:
        print_diff(found)


@main.command()
@click.argument("phrase")
@click.argument("more_paths", nargs=-1, metavar="[FOLDER]...")
@click.option(
    "--logdir", "--run", "paths", multiple=True, help="A run, or a folder of runs. Default: ./runs."
)
@click.option("--json", "as_json", is_flag=True, help="Print one JSON object a line.")
@click.option("-l", "--runs-only", is_flag=True, help="Print only the folder of each run.")
def search(
    phrase: str, more_paths: tuple[str, ...], paths: tuple[str, ...], as_json: bool, runs_only: bool
) -> None:
    """Find PHRASE in transcripts: tasks, thoughts, tools' arguments and results, and answers.

    Exits with 1 if there is no match.
    """
    from qitos.qita._search_output import print_hits

    if not print_hits(phrase, paths + more_paths or ("runs",), as_json, runs_only):
        click.echo("Nothing matches.", err=True)
        raise SystemExit(1)


@main.command()
@click.option(
    "--run", "--logdir", "paths", multiple=True, help="A run, or a folder of runs. May be repeated."
)
@click.argument("more_paths", nargs=-1, metavar="[RUN]...")
@click.option("--html", type=_OUTPUT, help="Write one run as a page that works offline.")
@click.option("--jsonl", type=_OUTPUT, help="Write chat-format rows for fine-tuning.")
@click.option("--atif", type=_OUTPUT, help="Write one run as a trajectory in Harbor's format.")
@click.option("--completed", is_flag=True, help="Take only the runs that ended with an answer.")
def export(
    paths: tuple[str, ...],
    more_paths: tuple[str, ...],
    html: Path | None,
    jsonl: Path | None,
    atif: Path | None,
    completed: bool,
) -> None:
    """Write a run as one HTML or ATIF file, or runs as fine-tuning data."""
    from qitos.qita.atif import write_atif
    from qitos.qita.export import run_as_html
    from qitos.qita.run import find_runs

    if not (paths or more_paths) or not (html or jsonl or atif):
        raise click.UsageError("Give --run, and --html FILE, --jsonl FILE or --atif FILE.")
    found = {run.path: run for run in find_runs(paths + more_paths)}.values()
    runs = [run for run in found if not completed or run.row["outcome"] == "completed"]
    for output in filter(None, (html, jsonl, atif)):
        _refuse_overwriting_a_trace(output)
    if html:
        _write(html, [run_as_html(_only(runs, "--html"))])
        click.echo(printable(f"Wrote {html}."))
    if atif:
        with _writing(atif):
            write_atif(_only(runs, "--atif"), atif)
        click.echo(printable(f"Wrote {atif}."))
    if jsonl:
        rows = _write(jsonl, _chat_lines(runs))
        click.echo(printable(f"Wrote {rows} {'row' if rows == 1 else 'rows'} to {jsonl}."))


def _only(runs: list[RunDir], option: str) -> RunDir:
    if len(runs) != 1:
        raise click.UsageError(f"{option} takes one run, and {len(runs)} were found.")
    return runs[0]


def _refuse_overwriting_a_trace(output: Path) -> None:
    from qitos.qita.run import is_run
    from qitos.sdk import RunFolder

    target = output.resolve()
    names = (RunFolder.EVENTS, RunFolder.MANIFEST, RunFolder.STEPS)
    if target.name in names and is_run(target.parent):
        raise click.UsageError(printable(f"{output} is part of a trace. Choose another name."))


def _chat_lines(runs: list[RunDir]) -> Iterator[str]:
    from qitos.qita.chat import chat_rows

    has_rows = False
    for run in runs:
        try:
            rows = chat_rows(run)
        except TraceError as error:
            if len(runs) == 1:
                raise
            click.echo(printable(f"Skipped: {error}"), err=True)
            continue
        has_rows |= bool(rows)
        yield from (f"{json.dumps(row)}\n" for row in rows)
    if not has_rows:
        raise TraceError("None of these runs has a model's reply to export.")


def _write(path: Path, pieces: Iterable[str]) -> int:
    """Replace the file only once all is written. Returns the number of pieces."""
    with _writing(path), replacing(path) as partial, partial.open("w", encoding="utf-8") as stream:
        return sum(1 for _ in map(stream.write, pieces))


@contextmanager
def _writing(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise click.ClickException(printable(f"Cannot write {path}: {error.strerror}.")) from error
