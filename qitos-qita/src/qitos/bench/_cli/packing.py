"""``qitos bench pack`` and ``unpack``."""

from __future__ import annotations

import shlex
from pathlib import Path
from typing import Any

import click

from qitos.bench._analysis.archive import MAX_GB, unpack_experiment
from qitos.bench._analysis.results import read_record
from qitos.bench._analysis.tables import count
from qitos.sdk import printable


@click.command()
@click.argument("folder", metavar="DIR")
@click.option("--output", "-o", required=True, metavar="FILE.zip", help="The archive to write.")
@click.option("--workspaces", is_flag=True, help="Pack the trials' files and snapshots too.")
@click.option("--forks", is_flag=True, help="Pack the runs that were forked from trials too.")
@click.option("--include", metavar="PATH", multiple=True, help="A further file or folder.")
@click.option("--experiment", metavar="FILE", help="The experiment file, if it has moved.")
def pack(folder: str, output: str, **options: Any) -> None:
    """Put the experiment in DIR into one file, with no secret and no path of yours.

    The commands report, compare and rerun read that file as it is, and so does qita.
    """
    from qitos.bench._packing.writing import pack_experiment

    packed = pack_experiment(folder, output, **options)
    summary = f"Wrote {output}: {count(packed.trials, 'trial')} in {packed.size / 1e6:.2f} MB."
    click.echo(printable("\n  with ".join([summary, *packed.project])))


@click.command()
@click.argument("archive", metavar="FILE.zip")
@click.option("--output", "-o", metavar="DIR", help="A new or empty folder. Default: FILE.")
@click.option(
    "--max-gb",
    type=click.FloatRange(0, min_open=True),
    default=MAX_GB,
    show_default=True,
    help="Refuse an archive that unpacks to more.",
)
def unpack(archive: str, output: str | None, max_gb: float) -> None:
    """Turn a packed experiment back into a folder that can go on."""
    folder = Path(output or Path(archive).stem)
    unpack_experiment(archive, folder, max_gb=max_gb)
    source = folder / str((read_record(folder) or {}).get("source"))
    experiment = str(source) if source.is_file() else "EXPERIMENT"
    command = shlex.join(["qitos", "bench", "run", experiment, "--output", str(folder)])
    click.echo(printable(f"Wrote {folder}. To go on: {command}"))
