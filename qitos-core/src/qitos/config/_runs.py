"""Turns a config into checked keywords for ``AgentModule.run``."""

from __future__ import annotations

import difflib
import os
from collections.abc import Mapping
from typing import Any

from qitos.checkpoint._saver import DurabilityMode
from qitos.config._agents import Agent, build_user
from qitos.config._documents import read_document
from qitos.config._keys import LIMITS
from qitos.config._values import ConfigValues
from qitos.core._signature.parameters import Parameters
from qitos.core._spelling import as_used
from qitos.core._tokens import ESTIMATE
from qitos.core.errors import ConfigError
from qitos.core.history import HistoryPolicy
from qitos.core.model import RecordedModel
from qitos.core.task import TaskBudget
from qitos.engine._approval import Permissions
from qitos.engine._prompt.dialect import choose_dialect
from qitos.engine._run.building import build_output_type
from qitos.engine.states import RuntimeBudget


def run_arguments(config: ConfigValues, agent: Agent) -> dict[str, Any]:
    arguments = _components(config, agent) | _places(config) | _budget(config, agent)
    arguments["permissions"] = _permissions(config, agent)
    arguments["history_policy"] = _history_policy(config)
    arguments["output_type"] = _output_type(config)
    arguments["snapshots"] = config.value("snapshots")
    if not config.offline:
        _settle_protocol(config, agent, arguments)
    given = {name: value for name, value in arguments.items() if value is not None}
    return given | {"engine_kwargs": _engine_kwargs(config)}


def merge_run_arguments(first: Mapping[str, Any], second: Mapping[str, Any]) -> dict[str, Any]:
    """``second`` wins, except that hooks and trace processors add up."""
    merged = {**first, **second}
    for key in ("hooks", "trace_processors"):
        merged[key] = [*(first.get(key) or ()), *(second.get(key) or ())]
    merged["engine_kwargs"] = {**first.get("engine_kwargs", {}), **second.get("engine_kwargs", {})}
    return merged


def _components(config: ConfigValues, agent: Agent) -> dict[str, Any]:
    """Each is built once as a check. The engine gets the specs of those that are a run's own."""
    offered = {"llm": agent.llm or RecordedModel(), "workspace_root": "."}
    arguments = {}
    for key in (
        "protocol",
        "parser",
        "env",
        "search",
        "critics",
        "branch_selector",
        "stop_criteria",
    ):
        arguments[key] = config.value(key) if config.components(key, **offered) else None
    if not config.offline:
        arguments |= {
            key: config.components(key, **offered) for key in ("hooks", "trace_processors")
        }
        arguments["checkpoint_store"] = next(iter(config.components("checkpoint_store")), None)
    return arguments


def _places(config: ConfigValues) -> dict[str, Any]:
    workspace, logdir = (
        path and os.path.join(config.base_dir or "", os.path.expanduser(path))
        for path in map(config.value, ("workspace", "logdir"))
    )
    if workspace and not config.offline and not os.path.isdir(workspace):
        raise ConfigError(f"{config.source}: workspace: {workspace} is not a folder.")
    return {"workspace": workspace, "trace_logdir": logdir}


def _budget(config: ConfigValues, agent: Agent) -> dict[str, Any]:
    limits = {key: config.value(key) for key in LIMITS if key in config.data}
    for key, limit in limits.items():
        with config.at(key):
            RuntimeBudget(**{key: limit})
            is_priced = agent._model is not None and agent._model.profile.priced
            if key == "max_cost" and not (is_priced or config.offline):
                raise ConfigError("the model has no prices. Add them, or use max_tokens.")
    return {"budget": TaskBudget(**limits), "max_steps": limits.get("max_steps")} if limits else {}


def _permissions(config: ConfigValues, agent: Agent) -> Permissions | None:
    """A misspelt rule would leave its tool open. Other unknown names may be a server's tools."""
    if "permissions" not in config.data:
        return None
    names = [name for entry in agent.tool_registry for name in (entry.spec.name, entry.tool.name)]
    with config.at("permissions"):
        rules = Permissions.of(config.value("permissions"))
        for pattern in rules.unmatched(names):
            if near := difflib.get_close_matches(pattern, names, n=1, cutoff=0.88):
                raise ConfigError(f'no tool named "{pattern}". Did you mean "{near[0]}"?')
    return rules


def _history_policy(config: ConfigValues) -> HistoryPolicy | None:
    if (options := config.value("history_policy")) is None:
        return None
    try:
        return HistoryPolicy(**Parameters(HistoryPolicy).validate(options, "option"))
    except ValueError as error:
        raise ConfigError(f"{config.source}: history_policy: {error}.") from None


def _output_type(config: ConfigValues) -> Any:
    given = config.value("output_type")
    with config.at("output_type"):
        if isinstance(given, str) and given.lower().endswith((".json", ".yaml", ".yml")):
            path = os.path.join(config.base_dir or "", os.path.expanduser(given))
            given = read_document(path) or {}
        build_output_type(given)
    return given


def _settle_protocol(config: ConfigValues, agent: Agent, arguments: dict[str, Any]) -> None:
    """Apply ``family`` to a model that knows of none, and check the examples in that protocol."""
    if agent._model is None:
        return
    profile, parser = agent._model.profile, arguments["parser"]
    is_chosen = arguments["protocol"] or parser or agent.model_protocol or agent.model_parser
    for family in () if is_chosen or profile.family else config.components("family"):
        arguments["protocol"] = family.default_protocol
    if agent.examples:
        with config.at("agent"):
            choose_dialect(arguments["protocol"], parser, agent, profile).write_examples(
                agent.examples
            )


def _engine_kwargs(config: ConfigValues) -> dict[str, Any]:
    kwargs: dict[str, Any] = {"config": as_used(config.data), "config_dir": config.base_dir}
    kwargs |= {"user": build_user(config)} if "user" in config.data else {}
    if "token_counter" in config.data:
        from tiktoken import list_encoding_names

        kwargs |= _one_of(config, "token_counter", [ESTIMATE, *list_encoding_names()])
    if "checkpoint_durability" in config.data:
        kwargs |= _one_of(config, "checkpoint_durability", list(DurabilityMode))
    return kwargs


def _one_of(config: ConfigValues, key: str, choices: list[str]) -> dict[str, str]:
    if (value := config.value(key)) not in choices:
        raise ConfigError(f"{config.source}: {key}: choose one of {', '.join(choices)}.")
    return {key: value}
