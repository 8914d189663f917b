"""The engine for a recorded run. It builds the recorded config, so a trace needs its trust."""

from __future__ import annotations

import dataclasses
import logging
import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from qitos.agent._module import AgentModule, split_run_arguments
from qitos.config._config import Config, load_config
from qitos.config._keys import LIMITS
from qitos.config._runs import merge_run_arguments
from qitos.config._variables import load_dotenv
from qitos.core.errors import ConfigError
from qitos.core.model import RecordedModel
from qitos.core.secrets import REDACTED
from qitos.core.task import Task
from qitos.engine._journal.divergence import Divergence
from qitos.engine._journal.modes import Mode
from qitos.engine._keywords import check_keywords, own_keywords
from qitos.engine.engine import Engine
from qitos.engine.states import EngineResult, RuntimeBudget
from qitos.plugins import create
from qitos.plugins._factory import accepts_option
from qitos.tracing._items import unpack
from qitos.tracing._places import relocated
from qitos.tracing._trace import Trace

log = logging.getLogger("qitos")

_ONLY_FOR_NEW_RUNS = ("trace", "trace_logdir", "trace_prefix", "return_state", "continue_from")


class Plan:
    """The engine for a recorded run: the record's settings, the config's, then the caller's."""

    def __init__(self, mode: Mode, trace: Trace, agent: Any, run_kwargs: Mapping[str, Any]) -> None:
        self._mode, self._trace, self._is_offline = mode, trace, not mode.writes
        given = {
            k: v for k, v in run_kwargs.items() if v is not None and k not in _ONLY_FOR_NEW_RUNS
        }
        task = given.pop("task", self._trace.start["task"])
        self._task = Task.from_dict(task) if isinstance(task, dict) else task
        config = self._config(given.pop("config", None), given.pop("overrides", {}), agent)
        with _naming_a_lost_folder(config):
            agent = self._agent(config, agent)
        if not isinstance(agent, AgentModule):
            raise ConfigError(f"The agent must be an AgentModule, not a {type(agent).__name__}.")
        mode.limits = self._new_limits(config, given)
        with _naming_a_lost_folder(config):
            inherited = self._inherited(config, agent, "workspace" in given)
        arguments = merge_run_arguments(inherited, given)
        arguments = {
            k: v for k, v in arguments.items() if k not in ("max_steps", *_ONLY_FOR_NEW_RUNS)
        }
        engine_kwargs, state_kwargs = split_run_arguments(arguments, self._keywords_of(agent))
        check_keywords(agent, state_kwargs, (*LIMITS, "config", "overrides", "task"))
        self._state_kwargs = {**unpack(self._trace.start["state_kwargs"]), **state_kwargs}
        if missing := set(self._trace.start.get("unrecorded_kwargs", ())) - state_kwargs.keys():
            raise ConfigError(f"The run's {min(missing)}= was not JSON data. Pass it again.")
        if mode.snapshot:  # a fork's new arguments win over the recorded state
            state = mode.snapshot["progress"]["state"]
            for name in [*state] if mode.snapshot["step"] == 0 else state_kwargs:
                state.pop(name, None)
        self.engine: Engine = agent.build_engine(**engine_kwargs)
        self._check_env()
        self._check_user()
        self._check_passed_again()

    @property
    def has_recorded_env(self) -> bool:
        recorded = self._trace.start["settings"]["arguments"].get("env")
        return bool(recorded and self.engine.env == recorded)

    def execute(self) -> EngineResult[Any]:
        return self.engine._run(self._task, self._mode, self._state_kwargs)

    def with_hint(self, divergence: Divergence) -> Divergence:
        recorded = self._trace.manifest["components"].get("critic", ())
        if len(recorded) <= len(self.engine.critics) + len(self.engine.agent.build_critics()):
            return divergence
        names = ", ".join(critic["class"] for critic in recorded)
        hint = f"The recorded run had the critics {names}. Pass them again."
        return dataclasses.replace(divergence, diff=f"{divergence.diff}\n{hint}")

    def _config(self, given: Any, overrides: Mapping[str, Any], agent: Any) -> Config | None:
        manifest = self._trace.manifest
        if given is not None:
            config = given if isinstance(given, Config) else load_config(given)
        elif manifest["config"] is not None:
            folder = manifest["config_dir"] and self._relocated(manifest["config_dir"])
            load_dotenv(".", folder)
            source = os.path.join(self._trace.run_dir, "manifest.json")
            config = Config(_without_redacted(manifest["config"]), source, folder)
            self._warn_of_redacted(config, overrides)
        elif agent is None:
            raise ConfigError(
                f"The agent of {self._trace.run_dir} was built in Python, so it has no config. "
                "Pass the agent (--agent module:attr), or a config."
            )
        elif not overrides:
            return None
        elif stray := {path.partition(".")[0] for path in overrides} & {
            "agent",
            "model",
            "toolsets",
            "history",
            "memory",
        }:
            raise ConfigError(
                f"The run has no config, so its {min(stray)} is changed in the agent's code."
            )
        else:
            config = Config({}, "--set")
        config = config.with_overrides(overrides)
        config.offline = self._is_offline
        config._recorded_model = self._trace.start["settings"]["model"]
        return config

    def _warn_of_redacted(self, config: Config, overrides: Mapping[str, Any]) -> None:
        """A secret inside a longer value cannot be left for the environment to supply."""
        for key, value in config.with_overrides(overrides).data.items():
            if not self._is_offline and REDACTED in str(value):
                log.warning(
                    'The recorded config has %s in place of a secret under "%s", and is used so. '
                    "Pass the config file as config= (--config), or write the secret as ${VAR}.",
                    REDACTED,
                    key,
                )

    def _agent(self, config: Config | None, agent: Any) -> Any:
        """A named class or factory that takes a model gets its parts from the config."""
        if isinstance(agent, str):
            with Config({}, "--agent", config.base_dir if config else None).at(agent):
                has_parts = config and {"model", "toolsets"} & config.data.keys()
                if config and has_parts and accepts_option("agent", agent, "toolset"):
                    return config.with_overrides({"agent": agent}).build_agent()
                return create("agent", agent, llm=RecordedModel() if self._is_offline else None)
        return config.build_agent() if config and agent is None else create("agent", agent)

    def _inherited(self, config: Config | None, agent: Any, has_workspace: bool) -> dict[str, Any]:
        settings, manifest = self._trace.start["settings"], self._trace.manifest
        old, new = manifest["config"] or {}, config.data if config else {}
        by_config = {*old, *new}
        if old.get("family") != new.get("family") or old.get("parser") != new.get("parser"):
            by_config.add("protocol")
        recorded = {k: v for k, v in settings["arguments"].items() if k not in by_config}
        arguments = _without_redacted(recorded)
        workspace = self._trace.workspace and self._relocated(self._trace.workspace)
        is_inherited = not self._config_places_workspace(config, workspace)
        if config and (has_workspace or is_inherited):  # its own is not used, and may be gone
            arguments |= config.with_overrides({"workspace": None}).run_arguments(agent)
            arguments["engine_kwargs"]["config"] = config.data
        elif config:
            arguments |= config.run_arguments(agent)
        if config and config.offline and old.get("family") != new.get("family"):
            for family in () if arguments.get("parser") else config.components("family"):
                arguments.setdefault(
                    "protocol", family.default_protocol
                )  # no model is built to say so
        if is_inherited:
            arguments["workspace"] = workspace
        return dict(arguments)

    def _relocated(self, folder: str) -> str:
        return relocated(folder, self._trace.manifest, self._trace.run_dir)

    def _config_places_workspace(self, config: Config | None, recorded: str | None) -> bool:
        """Whether it names another than the run's, or has moved and taken the run's along."""
        manifest = self._trace.manifest
        named = config.data.get("workspace") if config else None
        if named != (manifest["config"] or {}).get("workspace"):
            return True
        if not (config and named and recorded and manifest["config_dir"]):
            return False
        old_place = os.path.realpath(os.path.join(manifest["config_dir"], named))
        has_moved = config.base_dir != manifest["config_dir"] and not os.path.isdir(recorded)
        return has_moved and recorded == old_place

    def _new_limits(self, config: Config | None, given: dict[str, Any]) -> dict[str, Any]:
        old = self._trace.manifest["config"] or {}
        changed = [key for key in LIMITS if config and config.data.get(key) != old.get(key)]
        limits = {key: config.value(key) for key in changed if config}
        if budget := given.get("budget") or given.get("engine_kwargs", {}).get("budget"):
            limits |= vars(budget)
        limits |= {key: given.pop(key) for key in LIMITS if key in given}
        if limits.get("max_steps", 1) is None:
            del limits["max_steps"]
        RuntimeBudget(**limits)
        return limits

    def _check_user(self) -> None:
        manifest = self._trace.manifest
        was_object = "user" in manifest and "user" not in (manifest["config"] or ())
        if was_object and self.engine.user is None:
            raise ConfigError("The run had a simulated user. Pass it again, as user=.")

    def _keywords_of(self, agent: Any) -> set[str]:
        """Those that went to ``init_state`` do so again."""
        return {*own_keywords(agent), *self._trace.start.get("unrecorded_kwargs", ())}

    def _check_passed_again(self) -> None:
        """The record has only the names of these types. A rerun calls no tool, so needs no deps."""
        settings, config = self._trace.start["settings"], self._trace.manifest["config"] or {}
        for name in ("output_type", *([] if self._is_offline else ["deps"])):
            if settings.get(name) and getattr(self.engine, name) is None and name not in config:
                raise ConfigError(
                    f"The run's {name}=, a {settings[name]}, is not in its record. Pass it again."
                )

    def _check_env(self) -> None:
        """A run that was in a sandbox must never go on on the host by default."""
        recorded = self._trace.start["settings"]["env"]
        has_env = self.engine.env is not None or getattr(self._task, "env_spec", None)
        if not self._is_offline and recorded not in (None, "HostEnv") and not has_env:
            raise ConfigError(
                f"The run used the env {recorded}. Pass it again, as env=. If another harness "
                "lent it, it has gone, and the run can only be rerun."
            )


@contextmanager
def _naming_a_lost_folder(config: Config | None) -> Iterator[None]:
    """A config may need nothing from its folder, so that is only named once something fails."""
    try:
        yield
    except ConfigError as error:
        if not (config and config.base_dir) or os.path.isdir(config.base_dir):
            raise
        raise ConfigError(
            f"{error} The config's folder {config.base_dir} is not there. If it has moved, pass "
            "the config file's new place as config= (--config)."
        ) from error


def _without_redacted(value: Any) -> Any:
    """A key that was written into a config is not in its record, so the environment supplies it."""
    if isinstance(value, dict):
        return {key: _without_redacted(item) for key, item in value.items() if item != REDACTED}
    return [_without_redacted(item) for item in value] if isinstance(value, list) else value
