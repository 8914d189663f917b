"""A search's hits on the command line. Whatever comes from a trace is printed inert."""

from __future__ import annotations

import json
import sys
from collections.abc import Iterable, Iterator

import click

from qitos.qita._search import Hit, Search
from qitos.qita.run import real_path, run_folders
from qitos.sdk import printable


def print_hits(phrase: str, paths: Iterable[str], as_json: bool, runs_only: bool) -> bool:
    """Returns whether there were any."""
    is_terminal, last = sys.stdout.isatty(), None
    for run_dir, hit in _hits(Search(phrase), paths):
        if hit.is_damage:
            click.echo(printable(f"Not wholly searched: {run_dir}: {hit.before}"), err=True)
            continue
        if as_json and not runs_only:
            text = hit.before + hit.match + hit.after
            print(
                json.dumps({"run_dir": run_dir, "step": hit.step, "where": hit.where, "text": text})
            )
        elif not runs_only:
            print(_line(run_dir, hit, is_terminal))
        elif run_dir != last:
            print(json.dumps({"run_dir": run_dir}) if as_json else printable(run_dir))
        last = run_dir
    return last is not None


def _hits(search: Search, paths: Iterable[str]) -> Iterator[tuple[str, Hit]]:
    """Each run is named from the path that was given."""
    for path in paths:
        real = real_path(path)
        for folder, first, rest in search.in_runs(run_folders(path)):
            name = path.rstrip("/") + folder.removeprefix(real)
            yield from ((name, hit) for hit in (first, *rest))


def _line(run_dir: str, hit: Hit, is_terminal: bool) -> str:
    place = f"{run_dir}: {'' if hit.step is None else f'step {hit.step}: '}{hit.where}: "
    if not is_terminal:
        return printable(place + hit.before + hit.match + hit.after)
    match = click.style(printable(hit.match), bold=True, fg="red")
    return (
        click.style(printable(place), dim=True)
        + printable(hit.before)
        + match
        + printable(hit.after)
    )
