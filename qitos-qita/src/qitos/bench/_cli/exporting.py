"""``qitos bench export``."""

from __future__ import annotations

import functools
import json
from pathlib import Path

import click

from qitos.bench._analysis.results import RESULTS, read_results, read_source
from qitos.bench._analysis.tables import count
from qitos.bench._cli.options import scorer_option
from qitos.bench._whole_file import replacing
from qitos.sdk import ConfigError, printable


@click.command()
@click.argument("results", metavar="DIR[:ARM]")
@click.option("--output", "-o", required=True, metavar="FILE", help="The JSON Lines file to write.")
@click.option(
    "--format",
    "form",
    type=click.Choice(["sft", "preference"]),
    default="sft",
    help="A row for each decision (the default), or pairs of a better and a worse reply.",
)
@click.option("--min-score", type=float, help="The least score of a trial, or of a chosen one.")
@click.option("--max-score", type=float, help="The greatest score, or that of a rejected trial.")
@scorer_option
def export(results: str, output: str, form: str, scorer: str | None, **scores: float) -> None:
    """Write the scored trials of DIR as training data, in TRL's columns."""
    from qitos.bench._analysis.training import preference_rows, supervised_rows

    _, found, arm = read_source(results, functools.partial(read_results, scorer=scorer))
    target = Path(output)
    if target.is_dir() or target.resolve() in (
        found.path.resolve(),
        found.path.resolve() / RESULTS,
    ):
        raise ConfigError(f"{output} is a folder, or holds the results. Name a new file.")
    make_rows = supervised_rows if form == "sft" else preference_rows
    written = 0
    with replacing(target) as partial:
        with partial.open("w", encoding="utf-8") as stream:
            for row in make_rows([arm] if arm else found.arms.values(), **scores):
                stream.write(json.dumps(row) + "\n")
                written += 1
        if not written:
            needed = (
                "a scored trial that called a model"
                if form == "sft"
                else "two epochs of a task with unequal scores and different replies to one prompt"
            )
            raise ConfigError(f"There are no rows. It takes {needed}, within the scores asked for.")
    click.echo(printable(f"Wrote {count(written, 'row')} to {output}."), err=True)
