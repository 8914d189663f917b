"""The ``team`` key of a config: its members, and who may call on whom."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, TypeVar

from qitos.agent._team import AgentRegistry, AgentSpec, ContextStrategy
from qitos.config._values import ConfigValues
from qitos.core._signature.parameters import Parameters
from qitos.core.errors import ConfigError, did_you_mean
from qitos.core.history import check_counts
from qitos.core.tool import BaseTool

T = TypeVar("T")

_OF_THE_MODEL = ("model", "family", "protocol", "parser")
_OF_THE_ENGINE = ("protocol", "parser", "search", "critics", "history_policy")
_OF_A_CONFIG = ("agent", "toolsets", "history", "memory", *_OF_THE_MODEL, *_OF_THE_ENGINE)


@dataclass
class _Calls:
    """Whom an agent may call on. ``fanout`` is how many members may work at once."""

    delegate_to: list[str] | None = None
    handoff_to: list[str] | None = None
    fanout: int | None = None


@dataclass
class _Member(_Calls):
    description: str = ""
    context_strategy: ContextStrategy = ContextStrategy.SUMMARY
    max_steps: int | None = None


@dataclass
class _Team(_Calls):
    members: dict[str, dict[str, Any] | None] = field(default_factory=dict)
    max_depth: int = 3
    max_handoffs: int = 8


def build_team(config: ConfigValues) -> AgentRegistry:
    """A member with no ``model`` of its own has the config's."""
    team = _read_team(config)
    with config.at("team"):
        registry = AgentRegistry((), team.max_depth, team.max_handoffs)
    members = {
        name: _read(config, f"team.members.{name}", _Member, keys or {}, _OF_A_CONFIG)
        for name, keys in team.members.items()
    }
    for name, member in members.items():
        registry.register(_build_member(config, name, member))
    for name, member in members.items():
        with config.at(f"team.members.{name}"):
            for tool in _tools(registry, member):
                registry.resolve(name).agent.tool_registry.register(tool)
    return registry


def team_tools(config: ConfigValues) -> list[BaseTool]:
    """The main agent's tools. Unless the team says otherwise, it may delegate to every member."""
    if "team" not in config.data:
        return []
    team, registry = _read_team(config), build_team(config)
    if (team.delegate_to, team.handoff_to, team.fanout) == (None, None, None):
        team.delegate_to = list(team.members)
    with config.at("team"):
        return _tools(registry, team)


def _read_team(config: ConfigValues) -> _Team:
    team = _read(config, "team", _Team, config.value("team"))
    if not team.members:
        raise ConfigError(f"{config.source}: team: it has no members.")
    return team


def _read(
    config: ConfigValues,
    place: str,
    shape: Callable[..., T],
    keys: Mapping[str, Any],
    others: tuple[str, ...] = (),
) -> T:
    parameters = Parameters(shape)
    known = [*parameters.named, *dict.fromkeys(others)]
    with config.at(place):
        for key in keys:
            if key not in known:
                hint = did_you_mean(str(key), known) or f" The keys are: {', '.join(known)}."
                raise ConfigError(f'there is no key named "{key}".{hint}')
        own = {k: v for k, v in keys.items() if k not in others and v is not None}
        for key in ("delegate_to", "handoff_to"):
            own |= {key: [own[key]]} if isinstance(own.get(key), str) else {}
        try:
            return shape(**parameters.validate(own, "key"))
        except ValueError as error:
            raise ConfigError(f"{error}.") from None


def _build_member(config: ConfigValues, name: str, member: _Member) -> AgentSpec:
    place = f"team.members.{name}"
    written = {str(key): keys for key, keys in config.data["team"]["members"].items()}[name] or {}
    own = {key: written[key] for key in _OF_A_CONFIG if written.get(key) is not None}
    inherited = () if "model" in own else _OF_THE_MODEL
    data = {key: config.data[key] for key in inherited if key in config.data} | own
    part: Any = type(config)(data, f"{config.source}: {place}", config.base_dir)
    part.offline = config.offline
    agent = part.build_agent()
    engine_kwargs = {k: v for k, v in part.run_arguments(agent).items() if k in _OF_THE_ENGINE}
    with config.at(place):
        check_counts(1, max_steps=member.max_steps)
        strategy, max_steps = member.context_strategy, member.max_steps
        return AgentSpec(name, member.description, agent, strategy, max_steps, engine_kwargs)


def _tools(registry: AgentRegistry, calls: _Calls) -> list[BaseTool]:
    check_counts(1, fanout=calls.fanout)
    return [
        *registry.get_delegate_tools(calls.delegate_to or ()),
        *registry.get_handoff_tools(calls.handoff_to or ()),
        *([registry.get_fanout_tool(calls.fanout)] if calls.fanout else ()),
    ]
