"""Builds an agent and its run from config data. Errors name the file and the key."""

from __future__ import annotations

import difflib
import os
import re
import sys
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from qitos.agent.module import AgentModule
from qitos.agent.toolsets import build_toolset
from qitos.checkpoint.saver import DurabilityMode
from qitos.config.documents import read_document
from qitos.config.keys import KEYS, LIMITS, parse_override, with_value
from qitos.config.variables import expand, load_dotenv
from qitos.core.data import to_data
from qitos.core.errors import ConfigError, did_you_mean
from qitos.core.history import HistoryPolicy
from qitos.core.model import Model, RecordedModel
from qitos.core.signature import Parameters
from qitos.core.task import Task, TaskBudget
from qitos.core.tokens import ESTIMATE
from qitos.core.tool_registry import ToolRegistry
from qitos.engine.approval import Permissions
from qitos.engine.prompt import choose_dialect
from qitos.engine.states import EngineResult, RuntimeBudget
from qitos.plugins import create
from qitos.plugins.factory import accepts, is_spec, split_spec
from qitos.tracing.files import PathLike

_TYPES: dict[str, Any] = {
    "string": str,
    "integer": int,
    "number": float,
    "boolean": bool,
    "object": dict,
}
_RUN_KEYS = (
    *("protocol", "parser", "env", "search", "critics", "history_policy", "permissions"),
    *("snapshots", "hooks", "trace_processors", "checkpoint_store"),
)


def load_config(path: PathLike | None, overrides: Iterable[str] = ()) -> Config:
    """Read ``.env`` and a config file, and apply ``a.b=v`` overrides. None is the empty config."""
    base_dir = os.path.dirname(os.path.abspath(path)) if path else None
    load_dotenv(".", base_dir)
    data = read_document(path) if path else None
    config = Config({} if data is None else data, str(path or "config"), base_dir)
    return config.with_overrides(dict(map(parse_override, overrides)))


class Config:
    """``data`` keeps ``${VAR}`` unexpanded. ``source`` names it in errors.

    Relative paths and ``module:attr`` specs are looked up from ``base_dir``.
    """

    def __init__(
        self, data: Mapping[str, Any], source: str = "config", base_dir: PathLike | None = None
    ) -> None:
        if not isinstance(data, Mapping):
            raise ConfigError(
                f"{source}: expected keys such as agent and model, not a {type(data).__name__}."
            )
        for key in data:
            if key not in KEYS:
                hint = did_you_mean(str(key), KEYS) or f" The keys are: {', '.join(KEYS)}."
                raise ConfigError(f'{source}: there is no key named "{key}".{hint}')
        self.data = {key: value for key, value in data.items() if value is not None}
        self.source = source
        self.base_dir = os.path.abspath(base_dir) if base_dir else None
        self.offline = False
        """For a rerun: variables may be unset, and the record stands in for the model."""

    def with_overrides(self, overrides: Mapping[str, Any]) -> Config:
        """A copy with a value set at each dotted path, such as ``critics.0.max_retries``."""
        data = self.data
        for path, value in overrides.items():
            parts = re.sub(r"\[(\d+)\]", r".\1", path).split(".")
            if parts[0] in KEYS and KEYS[parts[0]].type == "array":
                data = {**data, parts[0]: _as_list(data.get(parts[0]))}
            with self.at(path):
                data = with_value(data, parts, value)
        changed = Config(data, self.source, self.base_dir)
        changed.offline = self.offline
        return changed

    def check(self) -> AgentModule[Any, Any, Any]:
        """Build every component once, raising ``ConfigError`` for the first mistake."""
        agent = self.build_agent()
        self.run_arguments(agent)
        return agent

    def run(self, task: str | Task, **run_kwargs: Any) -> EngineResult[Any]:
        """Build the agent afresh and run it. Keywords are ``AgentModule.run``'s, and win."""
        given = {key: value for key, value in run_kwargs.items() if value is not None}
        as_data = {k: v for k, v in given.items() if k in KEYS and k != "workspace" and _is_data(v)}
        config = self.with_overrides(as_data)  # so that the record has what was really used
        agent = config.build_agent()
        arguments = merge_run_arguments(config.run_arguments(agent), _without(given, as_data))
        return agent.run(task, **{**arguments, "return_state": True})  # type: ignore[no-any-return]

    def build_model(self) -> Model:
        """The ``model`` key's, or else the one that the environment names."""
        spec, family = self._spec("model"), self._family()
        if spec["use"] == "auto" and "base_url" in spec:
            spec = {**spec, "use": "openai-compatible"}
        with self.at("model"):
            model: Model = create("model", spec, family=family)
        return model

    def build_agent(self) -> AgentModule[Any, Any, Any]:
        spec = self._spec("agent")
        with self.at("agent"):
            name, options = split_spec("agent", spec)
            takes_llm = accepts("agent", name, "llm")
        model, no_model = self._model_if_any(takes_llm and "llm" not in options)
        parts: dict[str, Any] = {"llm": model, "toolset": self._toolsets(model)}
        if "team" in self.data:
            from qitos.config.team import team_tools  # which builds its members from configs

            parts["toolset"] += team_tools(self)
        if self.offline and not takes_llm:
            del parts["llm"]
        for key in ("history", "memory"):
            if key in self.data:
                self._build(key, llm=model)
                parts[key] = self.value(key)
        with self.at("agent"):
            agent = create("agent", {**{k: v for k, v in parts.items() if v}, **spec})
            if not isinstance(agent, AgentModule):
                raise ConfigError(f'"{name}" is a {type(agent).__name__}, not an AgentModule.')
            _refuse_stray_options(agent)
        decides_alone = type(agent).decide is not AgentModule.decide and not _is_ours(agent)
        if no_model and agent.llm is None and not decides_alone:
            raise no_model
        return agent

    def run_arguments(self, agent: AgentModule[Any, Any, Any]) -> dict[str, Any]:
        """The keywords for ``agent.run``, each checked."""
        left_out = ("hooks", "trace_processors", "checkpoint_store") if self.offline else ()
        keys = [key for key in _RUN_KEYS if key in self.data and key not in left_out]
        arguments = {key: self.value(key) for key in keys}
        for key in keys:
            if KEYS[key].kind:
                built = self._build(key, llm=agent.llm or RecordedModel(), workspace_root=".")
                arguments[key] = built if key in ("hooks", "trace_processors") else arguments[key]
        if "family" in self.data and not {"protocol", "parser"} & self.data.keys():
            arguments |= self._family_protocol(agent)
        with self.at("permissions"):
            self._check_rules(Permissions.of(arguments.get("permissions")), agent.tool_registry)
        if "history_policy" in arguments:
            arguments["history_policy"] = self._history_policy(arguments["history_policy"])
        for key, name in (("workspace", "workspace"), ("logdir", "trace_logdir")):
            if key in self.data:
                arguments[name] = os.path.join(
                    self.base_dir or "", os.path.expanduser(self.value(key))
                )
        if not (self.offline or os.path.isdir(arguments.get("workspace", "."))):
            raise ConfigError(f"{self.source}: workspace: {arguments['workspace']} is no folder.")
        if agent.examples and agent._model and not self.offline:
            with self.at("agent"):
                chosen = (arguments.get("protocol"), arguments.get("parser"))
                choose_dialect(*chosen, agent, agent._model.profile).write_examples(agent.examples)
        return arguments | self._budget(agent) | {"engine_kwargs": self._engine_kwargs()}

    def limits(self) -> dict[str, Any]:
        return {key: self.value(key) for key in LIMITS if key in self.data}

    def value(self, key: str) -> Any:
        """A key's value with variables filled in, converted to the key's type."""
        value = expand(self.data.get(key), f"{self.source}: {key}", strict=not self.offline)
        wanted = KEYS[key].type
        if wanted == "array":
            return _as_list(value)
        if wanted == "spec" or value is None:
            return value
        if isinstance(value, bool) and wanted != "boolean":
            raise ConfigError(f"{self.source}: {key}: expected a value of type {wanted}.")
        import pydantic

        try:
            return pydantic.TypeAdapter(_TYPES[wanted]).validate_python(value)
        except pydantic.ValidationError as error:
            raise ConfigError(
                f"{self.source}: {key}: {error.errors()[0]['msg']}, got {to_data(value)!r}."
            ) from None

    @contextmanager
    def at(self, key: str) -> Iterator[None]:
        """Name the file and ``key`` in any ``ConfigError`` raised inside."""
        for folder in (self.base_dir, os.getcwd()):
            if folder and folder not in sys.path:
                sys.path.append(folder)  # last, so that nothing installed is shadowed
        try:
            yield
        except ConfigError as error:
            if str(error).startswith(f"{self.source}: "):
                raise
            raise ConfigError(f"{self.source}: {key}: {error}") from error

    def _spec(self, key: str) -> dict[str, Any]:
        value = self.value(key)
        with self.at(key):
            _check_spec(key, {} if value is None else value)
        return {
            "use": KEYS[key].default_use,
            **({"use": value} if isinstance(value, str) else value or {}),
        }

    def _build(self, key: str, **offered: Any) -> Any:
        kind, value = str(KEYS[key].kind), self.value(key)
        places = (
            [(f"{key}[{i}]", v) for i, v in enumerate(value)]
            if KEYS[key].type == "array"
            else [(key, value)]
        )
        built = []
        for place, spec in places:
            with self.at(place):
                _check_spec(kind, spec)
                built.append(create(kind, spec, **offered))
        return built if KEYS[key].type == "array" else built[0]

    def _check_rules(self, rules: Permissions, tools: ToolRegistry) -> None:
        """A misspelt rule would leave its tool open. Others may be for a server's or a child's."""
        names = [name for entry in tools for name in (entry.spec.name, entry.tool.name)]
        for pattern in rules.unmatched(names):
            if near := difflib.get_close_matches(pattern, names, n=1, cutoff=0.88):
                raise ConfigError(f'no tool named "{pattern}". Did you mean "{near[0]}"?')

    def _history_policy(self, options: Mapping[str, Any]) -> HistoryPolicy:
        try:
            return HistoryPolicy(**Parameters(HistoryPolicy).validate(options, "option"))
        except ValueError as error:
            raise ConfigError(f"{self.source}: history_policy: {error}.") from None

    def _family(self) -> Any:
        return self._build("family") if "family" in self.data else None

    def _family_protocol(self, agent: AgentModule[Any, Any, Any]) -> dict[str, Any]:
        """For a model that knows nothing of families, such as the scripted one."""
        family, model = self._family(), agent.llm
        has_own = agent.model_protocol or agent.model_parser
        is_blind = isinstance(model, Model) and model.profile.family is None and not self.offline
        return {"protocol": family.default_protocol} if is_blind and not has_own else {}

    def _model_if_any(self, is_wanted: bool) -> tuple[Model | None, ConfigError | None]:
        if self.offline:
            stand_in = RecordedModel()
            if self._spec("model")["use"] != "auto":
                vars(stand_in)["system_prompt"] = self._spec("model").get("system_prompt")
            return stand_in, None
        if "model" in self.data:
            return self.build_model(), None
        self._family()
        try:
            return self.build_model() if is_wanted else None, None
        except ConfigError as error:  # only an error if the agent turns out to need a model
            return None, error

    def _toolsets(self, model: Model | None) -> list[Any]:
        specs, gathered = self.value("toolsets"), ToolRegistry()
        for index, spec in enumerate(specs):
            with self.at(f"toolsets[{index}]"):
                _check_spec("toolset", spec)
                gathered.include(build_toolset(spec, model))
        return list(specs)

    def _budget(self, agent: AgentModule[Any, Any, Any]) -> dict[str, Any]:
        limits = self.limits()
        with self.at("budget"):
            budget = RuntimeBudget(**limits)
        profile = getattr(agent.llm, "profile", None)
        if budget.max_cost and not self.offline and not (profile and profile.priced):
            raise ConfigError(
                f"{self.source}: max_cost: the model has no prices. Add them, or use max_tokens."
            )
        return (
            {"budget": TaskBudget(**limits), "max_steps": limits.get("max_steps")} if limits else {}
        )

    def _engine_kwargs(self) -> dict[str, Any]:
        self.value("agent"), self.value("model")  # registers their secrets before they are recorded
        kwargs = {
            "config": self.data,
            "config_dir": self.base_dir,
            "token_counter": self.value("token_counter"),
        }
        if kwargs["token_counter"] not in (None, ESTIMATE):
            from tiktoken import list_encoding_names

            if kwargs["token_counter"] not in (known := [ESTIMATE, *list_encoding_names()]):
                raise ConfigError(
                    f"{self.source}: token_counter: choose one of {', '.join(known)}."
                )
        if durability := self.value("checkpoint_durability"):
            if durability not in tuple(DurabilityMode):
                raise ConfigError(
                    f"{self.source}: checkpoint_durability: choose sync, async or exit."
                )
            kwargs["checkpoint_durability"] = durability
        if "team" in self.data:
            from qitos.config.team import build_team

            kwargs["agent_registry"] = build_team(self)
        return kwargs


def merge_run_arguments(first: Mapping[str, Any], second: Mapping[str, Any]) -> dict[str, Any]:
    """``second`` wins, except that hooks and trace processors add up."""
    merged = {**first, **second}
    for key in ("hooks", "trace_processors"):
        merged[key] = [*(first.get(key) or ()), *(second.get(key) or ())]
    merged["engine_kwargs"] = {
        **(first.get("engine_kwargs") or {}),
        **(second.get("engine_kwargs") or {}),
    }
    return merged


def _as_list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [] if value is None else [value]


def _is_data(value: Any) -> bool:
    if isinstance(value, list | dict):
        return all(map(_is_data, value.values() if isinstance(value, dict) else value))
    return isinstance(value, str | int | float | None)


def _without(mapping: Mapping[str, Any], keys: Iterable[str]) -> dict[str, Any]:
    return {key: value for key, value in mapping.items() if key not in keys}


def _check_spec(kind: str, spec: Any) -> None:
    if not is_spec(spec):
        raise ConfigError(
            f"expected the name of a {kind}, or {{use: NAME, ...}}, not {to_data(spec, 200)!r}."
        )


def _is_ours(agent: object) -> bool:
    return type(agent).__module__.startswith("qitos.")


def _refuse_stray_options(agent: AgentModule[Any, Any, Any]) -> None:
    """Our agents read nothing from ``**config``, so whatever landed there is a misspelling."""
    for option in agent.config if _is_ours(agent) else ():
        known = [*Parameters(type(agent)).named, *Parameters(AgentModule).named]
        raise ConfigError(f'unknown option "{option}".{did_you_mean(option, known)}')
