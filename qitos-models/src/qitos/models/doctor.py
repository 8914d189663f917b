"""``qitos doctor``: checks the installation and the model server, and says what to change."""

from __future__ import annotations

import click

from qitos.sdk import clean_text, printable

_COLOURS = {"ok": "green", "warn": "yellow", "fail": "red", "skip": None}


@click.command()
@click.argument("config", required=False)
def doctor(config: str | None) -> None:
    """Check the installation, and the model of CONFIG or of the environment.

    Sends the model three short requests. Exits with 1 if a check fails.
    """
    from qitos.models.doctor_checks import check_everything

    has_failed = False
    for finding in check_everything(config):
        has_failed |= finding.status == "fail"
        status = click.style(f"{finding.status:<5}", fg=_COLOURS[finding.status])
        text = printable(" ".join(clean_text(finding.text).split()))
        click.echo(f"{status} {finding.subject:<11} {text}")
    click.get_current_context().exit(int(has_failed))
