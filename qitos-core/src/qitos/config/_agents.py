"""Builds a config's model, agent and user."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from qitos.agent._module import AgentModule
from qitos.agent._toolsets import build_toolset
from qitos.config._values import ConfigValues
from qitos.core._revive import revive
from qitos.core._signature.parameters import Parameters
from qitos.core.errors import ConfigError, did_you_mean
from qitos.core.model import Model, ModelProfile, RecordedModel
from qitos.core.tool_registry import ToolRegistry
from qitos.engine._user import SimulatedUser
from qitos.plugins import create
from qitos.plugins._factory import accepts_option

Agent = AgentModule[Any, Any, Any]


def build_model(config: ConfigValues) -> Model:
    spec, family = config.spec_or_default("model"), next(iter(config.components("family")), None)
    if spec["use"] == "auto" and "base_url" in spec:
        spec["use"] = "openai-compatible"
    with config.at("model"):
        model: Model = create("model", spec, family=family)
    return model


def build_agent(config: ConfigValues, more_tools: Sequence[Any] = ()) -> Agent:
    spec = config.spec_or_default("agent")
    with config.at("agent"):
        takes_llm = accepts_option("agent", str(spec["use"]), "llm") and "llm" not in spec
    model, why_no_model = _model_for_agent(config, takes_llm)
    parts: dict[str, Any] = {
        "llm": model,
        "toolset": [*_checked_toolsets(config, model), *more_tools],
    }
    for key in ("history", "memory"):
        config.components(key, llm=model)  # here, so that a mistake is named by its own key
        parts[key] = config.value(key)
    with config.at("agent"):
        agent = create("agent", {**{key: part for key, part in parts.items() if part}, **spec})
        if not isinstance(agent, AgentModule):
            raise ConfigError(f'"{spec["use"]}" is a {type(agent).__name__}, not an AgentModule.')
        vars(agent)["_config_dir"] = config.base_dir
        is_ours = type(agent).__module__.startswith("qitos.")
        if is_ours:
            _refuse_stray_options(agent)
    may_decide_alone = type(agent).decide is not AgentModule.decide and not is_ours
    if why_no_model and agent.llm is None and not may_decide_alone:
        raise why_no_model
    return agent


def build_user(config: ConfigValues) -> SimulatedUser | None:
    if (options := config.value("user")) is None:
        return None
    with config.at("user"):
        try:
            options = Parameters(SimulatedUser).validate(options, "option")
        except ValueError as error:
            raise ConfigError(f"{error}.") from None
        if options["model"] is not None:
            written = {"model": config.data["user"]["model"]}
            part = ConfigValues(written, f"{config.source}: user", config.base_dir)
            options["model"] = RecordedModel() if config.offline else build_model(part)
        return SimulatedUser(**options)


def _model_for_agent(
    config: ConfigValues, takes_llm: bool
) -> tuple[Model | None, ConfigError | None]:
    """Having no model in the environment is an error only if the agent turns out to need one."""
    if config.offline:
        return _stand_in(config) if takes_llm else None, None
    if "model" in config.data:
        return build_model(config), None
    config.components("family")
    try:
        return build_model(config) if takes_llm else None, None
    except ConfigError as error:
        return None, error


def _stand_in(config: ConfigValues) -> Model:
    """It has its profile at once, since an agent may read that as it is built."""
    spec, recorded = config.spec_or_default("model"), config._recorded_model
    model = RecordedModel(revive(ModelProfile, dict(recorded)) if recorded else None)
    if spec["use"] != "auto":  # a rerun compares it, since it is part of every request
        vars(model)["system_prompt"] = spec.get("system_prompt")
    return model


def _checked_toolsets(config: ConfigValues, model: Model | None) -> list[Any]:
    """The agent gets specs, so that it can build them again for each run's workspace."""
    gathered = ToolRegistry()
    for place, spec in config.specs("toolsets"):
        with config.at(place):
            gathered.include(build_toolset(spec, model))
    return list(config.value("toolsets"))


def _refuse_stray_options(agent: Agent) -> None:
    """Our agents read nothing from ``**config``, so whatever landed there is a misspelling."""
    for option in agent.config:
        known = [*Parameters(type(agent)).named, *Parameters(AgentModule).named]
        raise ConfigError(f'unknown option "{option}".{did_you_mean(option, known)}')
