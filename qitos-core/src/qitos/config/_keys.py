"""The keys of a config file, and changing one by its dotted path."""

from __future__ import annotations

import re
from dataclasses import dataclass
from typing import Any

from qitos.config._documents import parse_yaml
from qitos.core.errors import ConfigError


@dataclass(frozen=True)
class Key:
    """``kind`` is the kind of component that the key names; otherwise ``type`` is its JSON type."""

    description: str
    kind: str | None = None
    type: str = "spec"
    default_use: str | None = None


CONFIG_KEYS = {
    "agent": Key("The agent. Default: react.", "agent", default_use="react"),
    "model": Key("The model. Default: from the environment.", "model", default_use="auto"),
    "family": Key("The model's family preset. Default: found from the model's name.", "family"),
    "protocol": Key("The reply format. Default: the parser's, or the family's.", "protocol"),
    "parser": Key("What reads replies. Default: the protocol's.", "parser"),
    "toolsets": Key("The tools. A spec may add a namespace for their names.", "toolset", "array"),
    "env": Key("Where tools act. Default: host.", "env"),
    "workspace": Key("The folder that tools work in, relative to this file.", type="string"),
    "history": Key("What goes back to the model. Default: all that fits.", "history"),
    "history_policy": Key("Limits on the history in each request.", type="object"),
    "memory": Key("Records that outlive a run.", "memory"),
    "search": Key("Chooses among the candidates of a branch.", "search"),
    "branch_selector": Key("Chooses a candidate if there is no search.", "branch_selector"),
    "stop_criteria": Key("Reasons to stop. Default: final-result.", "stop_criteria", "array"),
    "critics": Key("Critics, which judge each step.", "critic", "array"),
    "team": Key("Other agents, to delegate or hand off to.", type="object"),
    "output_type": Key("The answer's type: module:attr, a JSON Schema, or a file that holds one."),
    "user": Key("A simulated user: its model, persona and other options.", type="object"),
    "max_steps": Key("The step budget. Default: 10.", type="integer"),
    "max_runtime_seconds": Key("The time budget.", type="number"),
    "max_tokens": Key("The budget of tokens over all model calls.", type="integer"),
    "max_cost": Key("The money budget. The model must have prices.", type="number"),
    "permissions": Key("Lists of allow, deny and ask rules for tool calls.", type="object"),
    "snapshots": Key("Save the workspace after each step, for forks.", type="boolean"),
    "logdir": Key("Where traces go, relative to this file. Default: ./runs.", type="string"),
    "hooks": Key("Hooks, which watch the run.", "hook", "array"),
    "trace_processors": Key("Send the run to trackers.", "trace_processor", "array"),
    "checkpoint_store": Key("Where checkpoints go. Default: none are made.", "checkpoint_store"),
    "checkpoint_durability": Key("When checkpoints are saved: sync, async or exit.", type="string"),
    "token_counter": Key(
        "A tiktoken encoding, which may be downloaded, or estimate.", type="string"
    ),
}
"""Each key that a config may have, with its meaning."""
LIMITS = ("max_steps", "max_runtime_seconds", "max_tokens", "max_cost")

_NOT_TEXT = re.compile(r"""[\[{"'].*|true|false|null|-?(0|[1-9]\d*)(\.\d+)?""", re.DOTALL)


def parse_override(assignment: str) -> tuple[str, Any]:
    """``a.b=v``. The value is text, unless it is a number, true, false, null or bracketed YAML."""
    path, equals, text = assignment.partition("=")
    if not equals or not path.strip():
        raise ConfigError(f'--set takes KEY=VALUE, as in model.temperature=0, not "{assignment}".')
    try:
        return path.strip(), parse_yaml(text) if _NOT_TEXT.fullmatch(text) else text
    except ValueError as error:
        raise ConfigError(f"--set {path}: {str(error).lstrip('0123456789: ')}.") from None


def with_value(node: Any, path: list[str], value: Any) -> Any:
    """A copy of ``node`` with ``value`` at ``path``. A name on the way becomes ``{use: name}``."""
    if not path:
        return value
    key, *rest = path
    if isinstance(node, list):
        if not key.isdigit() or int(key) > len(node):
            raise ConfigError(f'"{key}" is not an index from 0 to {len(node)}')
        index = int(key)
        item = with_value(node[index] if index < len(node) else None, rest, value)
        return [*node[:index], item, *node[index + 1 :]]
    if isinstance(node, str):
        node = {"use": node}
    if node is not None and not isinstance(node, dict):
        raise ConfigError(f'{node!r} has no "{key}"')
    return {**(node or {}), key: with_value((node or {}).get(key), rest, value)}
