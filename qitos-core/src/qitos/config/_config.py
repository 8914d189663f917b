"""An agent and its run, put together from config data."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Mapping
from typing import Any

from qitos.config._agents import Agent, build_agent, build_model, build_user
from qitos.config._documents import read_document
from qitos.config._keys import CONFIG_KEYS, parse_override, with_value
from qitos.config._runs import merge_run_arguments, run_arguments
from qitos.config._values import ConfigValues, as_list
from qitos.config._variables import load_dotenv
from qitos.core._snapshot import is_plain
from qitos.core.model import Model
from qitos.core.task import Task
from qitos.engine._user import SimulatedUser
from qitos.engine.states import EngineResult
from qitos.tracing._files import PathLike


def load_config(path: PathLike | None, overrides: Iterable[str] = ()) -> Config:
    """Read ``.env`` and a config file, and apply ``a.b=v`` overrides. None is the empty config."""
    base_dir = os.path.dirname(os.path.abspath(path)) if path else None
    load_dotenv(".", base_dir)
    data = read_document(path) if path else None
    config = Config({} if data is None else data, str(path or "config"), base_dir)
    return config.with_overrides(dict(map(parse_override, overrides)))


class Config(ConfigValues):
    """The settings of an agent and its runs, as a config file gives them.

    Whatever it builds raises ``ConfigError`` for a mistake, before any model call.
    """

    def with_overrides(self, overrides: Mapping[str, Any]) -> Config:
        """A copy with a value set at each dotted path, such as ``critics.0.max_retries``."""
        data = self.data
        for path, value in overrides.items():
            parts = re.sub(r"\[(\d+)\]", r".\1", path).split(".")
            if parts[0] in CONFIG_KEYS and CONFIG_KEYS[parts[0]].type == "array":
                data = {**data, parts[0]: as_list(data.get(parts[0]))}
            with self.at(path):
                data = with_value(data, parts, value)
        changed = Config(data, self.source, self.base_dir)
        changed.offline, changed._recorded_model = self.offline, self._recorded_model
        return changed

    def check(self) -> Agent:
        """Build every component once."""
        agent = self.build_agent()
        self.run_arguments(agent)
        return agent

    def run(self, task: str | Task, **run_kwargs: Any) -> EngineResult[Any]:
        """Build the agent afresh and run it. Keywords are ``AgentModule.run``'s, and win."""
        given = {key: value for key, value in run_kwargs.items() if value is not None}
        keys = [
            key
            for key in given
            if key in CONFIG_KEYS and key not in ("workspace", "user") and is_plain(given[key])
        ]
        # As overrides, so that the record has what was really used.
        config = self.with_overrides({key: given.pop(key) for key in keys})
        agent = config.build_agent()
        arguments = merge_run_arguments(config.run_arguments(agent), given)
        result: EngineResult[Any] = agent.run(task, **{**arguments, "return_state": True})
        return result

    def build_model(self) -> Model:
        """The ``model`` key's, or else the one that the environment names."""
        return build_model(self)

    def build_user(self) -> SimulatedUser | None:
        """The ``user`` key's, if there is one."""
        return build_user(self)

    def build_agent(self) -> Agent:
        from qitos.config._team import team_tools  # which builds its members from configs

        return build_agent(self, team_tools(self) if "team" in self.data else ())

    def run_arguments(self, agent: Agent) -> dict[str, Any]:
        """The keywords for ``agent.run``."""
        from qitos.config._team import build_team

        arguments = run_arguments(self, agent)
        if "team" in self.data:
            arguments["engine_kwargs"]["agent_registry"] = build_team(self)
        return arguments
