"""``qitos chat``."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import click

from qitos.cli._line_reader import typed_lines
from qitos.cli._output import set_option, terminal_arguments
from qitos.cli._run import logdir_option, workspace_option
from qitos.config import Config, load_config
from qitos.config._agents import Agent
from qitos.core.data import as_text, printable, to_data
from qitos.core.errors import ConfigError, ToolError
from qitos.core.host._files import HostFileOps
from qitos.core.secrets import redact, register_environment_secrets
from qitos.engine._journal.meter import sum_usage
from qitos.engine.states import EngineResult
from qitos.plugins._factory import accepts_option

_MAX_AGENTS_MD_BYTES = 100_000
_HELP = """\
/help     Show this list.
/history  Show the turns of this conversation, each with the folder of its run.
/cost     Show the tokens and the cost since the chat was started.
/new      Start a new conversation.
/exit     Leave. Ctrl-D does the same.
In a terminal, the arrow keys edit a line and recall earlier ones, and Ctrl-R searches them."""


@click.command()
@click.argument("config", type=click.Path())
@workspace_option
@logdir_option
@set_option
@click.option(
    "--continue",
    "previous",
    type=click.Path(exists=True),
    metavar="RUN",
    help="Go on from this turn.",
)
@click.option(
    "--agents-md", is_flag=True, help="Add the workspace's AGENTS.md to the system prompt."
)
def chat(
    config: str,
    workspace: str | None,
    logdir: str | None,
    assignments: tuple[str, ...],
    previous: str | None,
    agents_md: bool,
) -> None:
    """Talk with the agent of CONFIG. Each turn is a run. Type /help for the commands."""
    loaded = load_config(config, assignments).with_overrides({"user": None})  # who is now real
    agent = loaded.build_agent()
    configured = loaded.run_arguments(agent)
    register_environment_secrets()
    if agents_md:
        loaded = _with_agents_md(loaded, agent, workspace or configured.get("workspace") or ".")
    arguments = {"workspace": workspace, "trace_logdir": logdir, **terminal_arguments(False)}
    talk = _Talk(loaded, arguments, previous)
    for line in typed_lines(
        Path(logdir or configured.get("trace_logdir", "runs"), ".chat_history")
    ):
        if not re.fullmatch(r"/[A-Za-z]+", line):  # a path is no command
            talk.take_turn(line)
        elif line.lower() == "/exit":
            return
        else:
            _tell(talk.obey(line.lower()))


@dataclass
class _Talk:
    config: Config
    arguments: dict[str, Any]
    previous: Any
    turns: list[str] = field(default_factory=list)
    usage: dict[str, Any] = field(default_factory=dict)

    def take_turn(self, line: str) -> None:
        result = self.config.run(line, continue_from=self.previous, **self.arguments)
        if _came_to_nothing(result):  # sent again, a line that was refused would spoil every turn
            _tell("That line got no reply, and is left out of the conversation.")
        else:
            self.previous = result
        answer = f"(no answer: {result.stop_reason})"
        if result.final_result is not None:
            click.echo(printable(answer := as_text(to_data(result.final_result))))
        self.turns.append(f"You: {redact(line)}\nAgent: {answer}\nRun: {result.run_dir}")
        self.usage = sum_usage((self.usage, result.usage))
        _tell(f"This turn: {_spending(result.usage)}. In all: {_spending(self.usage)}.")

    def obey(self, command: str) -> str:
        """Carry out a command, and return what the user is told."""
        match command:
            case "/help":
                return _HELP
            case "/history":
                return "\n\n".join(self.turns) or "No turn has been taken here yet."
            case "/cost":
                return f"In all: {_spending(self.usage)}."
            case "/new":
                self.previous, self.turns = None, []
                return "The next line starts a new conversation."
        return f"There is no command {command}. Type /help for the list."


def _came_to_nothing(result: EngineResult[Any]) -> bool:
    kinds = {event["kind"] for event in result.events if event["type"] == "intent"}
    return bool(result.error) and not result.step_count and kinds <= {"setup", "model"}


def _tell(text: str) -> None:
    """On standard error, so that standard output holds only the answers."""
    click.echo(printable(text), err=True)


def _spending(usage: Mapping[str, Any]) -> str:
    tokens = f"{'about ' if usage.get('estimated') else ''}{usage.get('total_tokens', 0):,} tokens"
    calls, priced = usage.get("calls", 0), usage.get("priced", 0)
    if calls and not priced:
        return f"{tokens}, no price known"
    return f"{tokens}, {'at least ' if priced < calls else ''}${usage.get('cost', 0):.4f}"


def _with_agents_md(config: Config, agent: Agent, workspace: str) -> Config:
    """As a config value, so that each turn records it and reruns without the file."""
    name = str(config.spec_or_default("agent")["use"])
    with config.at("agent"):
        if not accepts_option("agent", name, "system_prompt", by_name_only=True):
            raise ConfigError(f'--agents-md needs the option system_prompt, which "{name}" lacks.')
    envs = config.components("env", workspace_root=workspace)
    roots = [env.workspace_root for env in envs if env.workspace_root not in (None, ".")]
    own = config.spec_or_default("agent").get("system_prompt") or getattr(
        agent, "system_prompt", ""
    )
    instructions = _read_agents_md(next(iter(roots), workspace))
    prompt = f"{own or ''}\n\nThe workspace's AGENTS.md says:\n\n{instructions}".strip()
    # A project's file must not be able to read this machine's variables.
    return config.with_overrides({"agent.system_prompt": prompt.replace("${", "$${")})


def _read_agents_md(workspace: str) -> str:
    files, place = HostFileOps(workspace), Path(workspace).absolute()
    try:  # through the ops, which follow no link out of the workspace
        names = [entry.path for entry in files.list_directory()]
        name = min((name for name in names if name.lower() == "agents.md"), default="AGENTS.md")
        content = files.read(name, limit=_MAX_AGENTS_MD_BYTES + 1)
        if len(content) > _MAX_AGENTS_MD_BYTES:
            raise ConfigError(f"{place / name} is over {_MAX_AGENTS_MD_BYTES:,} bytes. Shorten it.")
        return content.decode("utf-8-sig")
    except (ToolError, UnicodeDecodeError) as error:
        raise ConfigError(f"Cannot read the AGENTS.md of {place}: {error}") from None
