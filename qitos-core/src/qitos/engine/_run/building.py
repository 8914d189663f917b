"""Chooses a run's model and counter, and builds its components."""

from __future__ import annotations

from typing import Any

from qitos.core._deps import Deps
from qitos.core._output_type import OutputType, output_type_of
from qitos.core._revive import revive
from qitos.core._tokens import TokenCounter, choose_counter, recorded_counter
from qitos.core._type_names import type_named
from qitos.core.errors import ConfigError
from qitos.core.history import History
from qitos.core.model import ModelProfile, RecordedModel
from qitos.core.task import Task
from qitos.engine._journal.modes import Mode
from qitos.engine._parts import Components, RunSetup, Settings
from qitos.engine._run.components import own_copy
from qitos.plugins import create
from qitos.plugins._registry import import_target


def build_setup(
    settings: Settings,
    agent: Any,
    task: Task | str,
    state_kwargs: dict[str, Any],
    mode: Mode,
    parent: RunSetup | None,
    caller: RunSetup | None,
) -> RunSetup:
    model = agent._model
    profile = model and model.profile
    if recorded := mode.recorded_settings.get("model"):  # to make its requests as the record did
        profile = revive(ModelProfile, recorded)
    model = model or (profile and RecordedModel())
    if isinstance(model, RecordedModel):  # a member's profile is in its own trace alone
        model.recorded = model.recorded or profile
    return RunSetup(
        settings,
        agent,
        parent,
        task if isinstance(task, Task) else Task("task", task),
        isinstance(task, Task) or not task.strip(),
        state_kwargs,
        model,
        profile,
        parent.counter if parent else _choose_counter(settings.token_counter, mode),
        build_output_type(settings.output_type),
        _choose_deps(settings.deps, parent or caller, mode),
    )


def build_output_type(given: Any) -> OutputType | None:
    """From a type, its name as in ``list[module:attr]``, or a JSON Schema."""
    if given is None:
        return None
    return output_type_of(type_named(given, import_target) if isinstance(given, str) else given)


def _choose_deps(given: Any, outer: RunSetup | None, mode: Mode) -> Deps:
    """The run's own, or else those of the run that started it. A rerun needs only their name."""
    given = outer.deps.value if given is None and outer else given
    recorded = mode.recorded_settings.get("deps")
    if recorded and given is None and mode.writes:
        raise ConfigError(f"The run's deps=, a {recorded}, is not in its record. Pass it again.")
    return Deps(given, recorded)


def _choose_counter(asked: str | None, mode: Mode) -> TokenCounter:
    name = mode.recorded_settings.get("token_counter")
    may_download = not name or (name == asked and mode.writes)
    return choose_counter(asked) if may_download else recorded_counter(str(name))


def build_components(setup: RunSetup, workspace: str | None) -> Components:
    settings, agent = setup.settings, setup.agent

    def build(kind: str, spec: Any) -> Any:
        return own_copy(create(kind, spec, llm=setup.model, workspace_root=workspace))

    history = agent._history
    if history is None:
        history = (setup.profile and setup.profile.history) or History()
    given = [build("critic", critic) for critic in settings.critics]
    own = [build("critic", critic) for critic in agent.build_critics()]
    return Components(
        build("history", history),
        build("branch_selector", settings.branch_selector),
        settings.search and build("search", settings.search),
        [c for c in own if not any(isinstance(other, type(c)) for other in given)] + given,
        [build("stop_criteria", criteria) for criteria in settings.stop_criteria],
    )
