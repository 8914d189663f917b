"""``qitos check``, ``qitos init`` and ``qitos config schema``."""

from __future__ import annotations

import json
from importlib.resources import files

import click

from qitos.cli._output import set_option
from qitos.config import load_config
from qitos.config._schema import config_schema
from qitos.core.data import printable
from qitos.core.errors import ConfigError


@click.command()
@click.argument("config", type=click.Path())
@set_option
def check(config: str, assignments: tuple[str, ...]) -> None:
    """Build everything that CONFIG names, without calling a model or starting an env."""
    loaded = load_config(config, assignments)
    try:
        agent = loaded.build_agent()
    except ConfigError as error:
        if "model" in loaded.data or not str(error).startswith(f"{loaded.source}: model: "):
            raise
        loaded.with_overrides({"model": "scripted"}).check()  # any other mistake comes first
        raise ConfigError(f"{error} The rest of the config is fine.") from None
    arguments = loaded.run_arguments(agent)
    with loaded.at("protocol"):
        built = agent.build_engine(
            **{k: arguments.get(k) for k in ("protocol", "parser")}
        ).export_config()
    facts = f"agent {built.agent_name}, model {built.model_id}, protocol {built.protocol_id}"
    click.echo(printable(f"{config}: ok ({facts}, {built.tool_count} tools)"))


@click.command()
@click.argument("path", type=click.Path(dir_okay=False), default="agent.yaml")
def init(path: str) -> None:
    """Write a commented starter config to PATH, agent.yaml by default."""
    try:
        with open(path, "x", encoding="utf-8") as config:
            config.write(files("qitos.cli").joinpath("starter.yaml").read_text(encoding="utf-8"))
    except OSError as error:
        raise ConfigError(f"{path}: {error.strerror}. Nothing was written.") from error
    click.echo(
        f'Wrote {path}. Set a model as it says, then:\n  qitos run {path} "What is in this folder?"'
    )


@click.group()
def config() -> None:
    """Work with config files."""


@config.command()
def schema() -> None:
    """Print a JSON Schema of config files, made from the installed plugins, for editors."""
    click.echo(json.dumps(config_schema(), indent=2))
