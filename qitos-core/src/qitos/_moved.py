"""Where modules and names of earlier releases are now. Paths leave out the leading ``qitos``.

Stored runs name errors and components by path, and programs import them by it. Whatever moves
gets a row here. So does each path of QitOS 0.6, the other project, for something that we have.
"""

from __future__ import annotations

import importlib
import sys
from importlib.abc import Loader
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

_GAINED_AN_UNDERSCORE = {
    "agent": "module team toolsets",
    "bench": "contracts",
    "checkpoint": "memory saver sqlite store versions",
    "cli": "completion config journal main output plugins run scaffold",
    "config": "agents config documents keys replay runs schema team values variables",
    "core": "aio revive snapshot tokens",
    "engine": "approval state_changes validation",
    "plugins": "builtin factory first_party hookspecs loader registry",
    "testing": """base basic_envs checkpoints critics envs families histories models parsers
        processors pytest_plugin runner stateful toolsets""",
    "tracing": "assets delta file_store files items trace writer",
}
_MODULES = {
    f"{package}.{module}": f"{package}._{module}"
    for package, modules in _GAINED_AN_UNDERSCORE.items()
    for module in modules.split()
} | {
    "bench.arms": "bench._experiment.arms",
    "bench.blame": "bench._analysis.outages",
    "bench.cli": "bench._cli.commands",
    "bench.cluster": "bench._execution.ray",
    "bench.command": "bench._scorers.command",
    "bench.comparison": "bench._analysis.comparison",
    "bench.executors": "bench._execution.executors",
    "bench.experiment": "bench._experiment.file",
    "bench.folder": "bench._experiment.folder",
    "bench.humaneval": "bench._benchmarks.humaneval",
    "bench.judge": "bench._scorers.judge",
    "bench.matching": "bench._scorers.matching",
    "bench.plan": "bench._execution.plan",
    "bench.progress": "bench._cli.progress",
    "bench.rendering": "bench._cli.rendering",
    "bench.results": "bench._analysis.results",
    "bench.revisit": "bench._execution.rescoring",
    "bench.runner": "bench._execution.runner",
    "bench.selection": "bench._cli.selection",
    "bench.statistics": "bench._analysis.statistics",
    "bench.summary": "bench._analysis.summary",
    "bench.tables": "bench._benchmarks.tables",
    "bench.task_file": "bench._benchmarks.task_file",
    "bench.trial": "bench._execution.trial",
    "core._exchange": "_web.exchange",
    "core.addresses": "_web.addresses",
    "core.boundary": "core.host._boundary",
    "core.fetch": "_web.fetch",
    "core.fitting": "engine._prompt.shrinking",
    "core.host_files": "core.host._files",
    "core.host_process": "core.host._process",
    "core.output": "core.host._output",
    "core.process_tree": "core.host._process_tree",
    "core.rounds": "engine._prompt.rounds",
    "core.scripted": "testing._scripted",
    "core.signature": "core._signature.parameters",
    "core.webpage": "_web.webpage",
    "engine.actions": "engine._tools.actions",
    "engine.async_engine": "engine._async",
    "engine.briefing": "engine._subagents.context_transfer",
    "engine.budget": "engine._journal.budget",
    "engine.children": "engine._subagents.children",
    "engine.context": "engine._prompt.window",
    "engine.conversation": "engine._prompt.conversation",
    "engine.divergence": "engine._journal.divergence",
    "engine.failures": "engine._journal.failures",
    "engine.gate": "engine._journal.gate",
    "engine.handoff": "engine._subagents.handoff",
    "engine.journal": "engine._journal.journal",
    "engine.lifecycle": "engine._loop.lifecycle",
    "engine.loop": "engine._loop.loop",
    "engine.manifest": "engine._loop.manifest",
    "engine.meter": "engine._journal.meter",
    "engine.origins": "engine._loop.continuation",
    "engine.progress": "engine._run.snapshots",
    "engine.prompt": "engine._prompt.dialect",
    "engine.recall": "engine._run.memory",
    "engine.recording": "engine._loop.recording",
    "engine.replay": "engine._journal.replay",
    "engine.reply": "engine._prompt.reply",
    "engine.review": "engine._loop.critics",
    "engine.rewind": "engine._run.explorer",
    "engine.run": "engine._run.run",
    "engine.signals": "engine._journal.signals",
    "engine.start": "engine._journal.modes",
    "engine.stopping": "engine._loop.stopping",
    "engine.world": "engine._tools.environment",
    "models.checkup": "models.doctor_checks",
}
_NAMES = {
    "bench.contracts.WorkerLost": "bench._contracts.jobs.WorkerLost",
    "bench.results.DEFAULT_ARM": "bench._analysis.rows.DEFAULT_ARM",
    "bench.results.natural_order": "bench._analysis.trials.natural_order",
    "cli.run.chat": "cli._chat.chat",
    "config.keys.KEYS": "config._keys.CONFIG_KEYS",
    "config.variables.expand": "config._variables.expand_variables",
    "core.fetch.MAX_BYTES": "_web.limits.MAX_BYTES",
    "core.fitting.changed": "engine._prompt.shrinking.replaced_messages",
    "core.fitting.previewed": "engine._prompt.shrinking.preview_message",
    "core.fitting.shrunk": "engine._prompt.shrinking.shrink_message",
    "core.fitting.squeeze": "engine._prompt.shrinking.shrink_to_fit",
    "engine.run.current_run": "engine._parts.current_run",
    "engine.world.InvalidTask": "engine._tools.task_check.InvalidTask",
    "engine.children.report_of": "engine._subagents.children.child_report",
    "core.fitting.fair_share": "kit._sharing.fair_share",
    "plugins.factory.accepts": "plugins._factory.accepts_option",
    "plugins.factory.find": "plugins._factory.find_component",
    "plugins.registry.normalize": "plugins._registry.normalize_name",
    "tracing.delta.under": "tracing._delta.changes_under",
}

_MODULES_OF_0_6 = {
    "benchmark": "bench",
    "core.agent_module": "agent._module",
    "core.agent_spec": "agent._team",
    "core.function_tool_decorator": "core.tool",
    "engine.critic_decorator": "engine.critic",
    "engine.critic_result": "engine.critic",
    "kit.embedding": "models.embedder",
    "kit.embedding.base": "kit.embedder",
    "kit.embedding.dashscope_embedding": "models.embedder",
    "kit.embedding.zhipu_embedding": "models.embedder",
    "kit.env": "kit",
    "kit.env.docker_env": "envs",
    "kit.history.compact_history": "kit.history",
    "kit.memory.vector_memory": "kit.memory",
    "kit.tool.experimental": "kit.tool",
    "kit.tool.experimental.security_research": "kit.tool.security",
    "kit.tool.gui": "kit.tool.computer_use",
    "protocols": "kit.protocol",
    "trace": "tracing",
    "tracing.mlflow_processor": "tracing",
    "tracing.wandb_processor": "tracing",
}
_NAMES_OF_0_6 = {
    "ToolPermission": "core.tool.ToolPermission",
    "ToolSpec": "core.tool.ToolSpec",
    "benchmark.build_experiment_spec": "core.spec.ExperimentSpec",
    "benchmark.evaluate_benchmark_results": "bench.summarize",
    "benchmark.read_benchmark_results": "bench.read_results",
    "core.ToolPermission": "core.tool.ToolPermission",
    "core.ToolRegistry": "core.tool_registry.ToolRegistry",
    "core.errors.StopReason": "core.state.StopReason",
    "harness.resolve_builtin_preset": "harness.resolve_family_preset",
    "kit.critic.pass_through_critic": "kit.critic.PassThroughCritic",
    "kit.critic.self_reflection_critic": "kit.critic.SelfReflectionCritic",
    "kit.env.docker_env.DockerEnv": "envs.ContainerEnv",
    "kit.history.compact_history.compact_history": "kit.history.CompactHistory",
    "models.AsyncOpenAICompatibleModel": "models.OpenAICompatibleModel",
    "models.AsyncOpenAIModel": "models.OpenAIModel",
}
_MODULES |= _MODULES_OF_0_6
_NAMES |= _NAMES_OF_0_6


def present_path(path: str) -> str:
    """Today's ``module.name`` for one that may be from an earlier release."""
    package, _, rest = path.partition(".")
    module, _, name = rest.rpartition(".")
    if package != "qitos":
        return path
    return "qitos." + _NAMES.get(rest, f"{_MODULES[module]}.{name}" if module in _MODULES else rest)


def spec_of_old_module(name: str) -> ModuleSpec | None:
    if (path := name.removeprefix("qitos.")) not in _MODULES:
        return None
    is_package = any(other.startswith(f"{path}.") for other in _MODULES)
    return ModuleSpec(name, _Forwarder(), is_package=is_package)


class _Forwarder(Loader):
    """Loads a module that has nothing of its own, and looks each name up where it is now."""

    def exec_module(self, module: ModuleType) -> None:
        def look_up(name: str) -> Any:
            if name.startswith("__"):
                raise AttributeError(name)
            place, _, name = present_path(f"{module.__name__}.{name}").rpartition(".")
            return getattr(importlib.import_module(place), name)

        vars(module)["__getattr__"] = look_up
        package, _, name = module.__name__.rpartition(".")
        if name in vars(sys.modules[package]):
            sys.modules[package].__class__ = _KeepsItsNames


class _KeepsItsNames(ModuleType):
    """A package with a function named like an old module, which importing that would replace."""

    def __setattr__(self, name: str, value: Any) -> None:
        if not isinstance(getattr(value, "__loader__", None), _Forwarder):
            super().__setattr__(name, value)
