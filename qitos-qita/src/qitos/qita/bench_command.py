"""``qitos bench``, with the one subcommand that needs the viewer."""

from __future__ import annotations

import click

from qitos.bench._analysis.results import read_results
from qitos.bench._cli.commands import bench as bench
from qitos.bench._cli.selection import find_trial
from qitos.sdk import TraceError


@bench.command()
@click.argument("results", metavar="DIR")
@click.argument("task_id", required=False)
@click.option("--arm", help="Default: the first.")
@click.option("--epoch", type=int, default=0, help="Counted from 0.")
@click.option("--port", type=click.IntRange(0, 65535), help="Default: as for qita.")
def replay(
    results: str, task_id: str | None, arm: str | None, epoch: int, port: int | None
) -> None:
    """Open one trial of DIR in qita."""
    trial = find_trial(read_results(results), task_id, arm, epoch)
    if trial.run_dir is None:
        raise TraceError(f'That trial of task "{trial.task_id}" has no trace.')
    from qitos.qita.server import serve_run

    serve_run(trial.run_dir, port=port)
