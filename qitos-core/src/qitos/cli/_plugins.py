"""``qitos plugins``."""

from __future__ import annotations

import json
import sys

import click

from qitos._lazy import installer
from qitos.core.data import printable
from qitos.plugins import KINDS, catalog


def _complete_kind(ctx: click.Context, param: click.Parameter, typed: str) -> list[str]:
    return [kind for kind in KINDS if kind.startswith(typed)]


def _complete_name(ctx: click.Context, param: click.Parameter, typed: str) -> list[str]:
    return [c.name for c in catalog() if c.kind == ctx.params["kind"] and c.name.startswith(typed)]


def _print_table(rows: list[list[str]]) -> None:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        click.echo(printable("  ".join(map(str.ljust, row, widths)).rstrip()))


@click.group()
def plugins() -> None:
    """List, inspect, create and check plugins."""


@plugins.command("list")
@click.option("--kind", shell_complete=_complete_kind, help="Only this kind of component.")
@click.option("--json", "as_json", is_flag=True, help="Print a JSON list.")
def list_components(kind: str | None, as_json: bool) -> None:
    """List the installed components, and the plugins that failed to load."""
    components = list(catalog())
    if kind:
        wanted = (catalog()[kind].kind, "plugin")  # a plugin that did not load may have any kind
        components = [component for component in components if component.kind in wanted]
    rows = [component.to_dict() for component in components]
    if as_json:
        click.echo(json.dumps(rows, indent=2))
        return
    table = [["KIND", "NAME", "DISTRIBUTION", "STATUS", "SUMMARY"]]
    for row in rows:
        note = " ".join(filter(None, (row["summary"], row["error"] and f"({row['error']})")))
        source = f"{row['distribution']} {row['version']}"
        table.append([row["kind"], row["name"], source, row["status"], note])
    _print_table(table)


@plugins.command()
@click.argument("kind", shell_complete=_complete_kind)
@click.argument("name", shell_complete=_complete_name)
def show(kind: str, name: str) -> None:
    """Show a component's options, with their types and defaults."""
    from qitos.core.tool import type_text
    from qitos.plugins import options_of

    component = catalog()[kind].find(name)
    title = f"{component.kind} {component.name} ({component.distribution} {component.version})"
    click.echo(printable(f"{title}\n{component.summary}\n"))
    schema = options_of(component.kind, name)
    table = [["OPTION", "TYPE", "DEFAULT", "DESCRIPTION"]]
    for option, shape in schema["properties"].items():
        is_required = option in schema.get("required", ())
        default = "required" if is_required else json.dumps(shape.get("default"))
        table.append([option, type_text(shape, schema), default[:40], shape.get("description", "")])
    if len(table) > 1:
        _print_table(table)
    else:
        click.echo("It has no options of its own.")


@plugins.command()
@click.argument("name")
@click.option(
    "--kind",
    "kinds",
    multiple=True,
    shell_complete=_complete_kind,
    help="Keep only this kind's example.",
)
def new(name: str, kinds: tuple[str, ...]) -> None:
    """Make a working plugin distribution in the new folder NAME."""
    from qitos.cli._scaffold import make_plugin

    folder = make_plugin(name, kinds)
    click.echo(
        f'Made {folder}. Next:\n  {installer()} -e "./{folder}[test]"\n'
        f"  pytest {folder}\n  qitos plugins list"
    )


@plugins.command()
@click.argument("distribution")
@click.option(
    "--live", is_flag=True, help="Let components call real servers, which may cost money."
)
@click.option(
    "--set",
    "assignments",
    multiple=True,
    metavar="KIND.NAME.OPTION=VALUE",
    help="Give a component an option.",
)
def check(distribution: str, live: bool, assignments: tuple[str, ...]) -> None:
    """Run the conformance suites on every component of DISTRIBUTION."""
    from qitos.testing._runner import check_distribution

    passed = check_distribution(distribution, click.echo, live=live, assignments=assignments)
    sys.exit(0 if passed else 1)
