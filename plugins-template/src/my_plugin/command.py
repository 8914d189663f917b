"""A command is a click command. Its registered name becomes ``qitos NAME``."""

import json
from collections import Counter
from pathlib import Path

import click


@click.command()
@click.argument("folder", default="runs", type=click.Path(exists=True, file_okay=False))
def stops(folder: str) -> None:
    """Count the runs in FOLDER by why they stopped."""
    manifests = (json.loads(path.read_bytes()) for path in Path(folder).glob("*/manifest.json"))
    reasons = Counter((manifest.get("summary") or {}).get("stop_reason") for manifest in manifests)
    for reason, count in reasons.most_common():
        click.echo(f"{count} {reason or 'unfinished'}")
