"""For testing agents and plugins: a scripted model, and conformance suites, which need pytest."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from qitos.bench._conformance.benchmarks import BenchmarkConformance as BenchmarkConformance
    from qitos.bench._conformance.executors import ExecutorConformance as ExecutorConformance
    from qitos.bench._conformance.scorers import ScorerConformance as ScorerConformance
    from qitos.testing._agents import AgentConformance as AgentConformance
    from qitos.testing._agents import CommandConformance as CommandConformance
    from qitos.testing._base import Conformance as Conformance
    from qitos.testing._basic_envs import BasicEnvConformance as BasicEnvConformance
    from qitos.testing._checkpoints import CheckpointStoreConformance as CheckpointStoreConformance
    from qitos.testing._choosers import BranchSelectorConformance as BranchSelectorConformance
    from qitos.testing._choosers import SearchConformance as SearchConformance
    from qitos.testing._choosers import StopCriteriaConformance as StopCriteriaConformance
    from qitos.testing._critics import CriticConformance as CriticConformance
    from qitos.testing._envs import EnvConformance as EnvConformance
    from qitos.testing._families import FamilyConformance as FamilyConformance
    from qitos.testing._histories import HistoryConformance as HistoryConformance
    from qitos.testing._memories import EmbedderConformance as EmbedderConformance
    from qitos.testing._memories import MemoryConformance as MemoryConformance
    from qitos.testing._models import ModelConformance as ModelConformance
    from qitos.testing._parsers import ParserConformance as ParserConformance
    from qitos.testing._processors import HookConformance as HookConformance
    from qitos.testing._processors import TraceProcessorConformance as TraceProcessorConformance
    from qitos.testing._protocols import ProtocolConformance as ProtocolConformance
    from qitos.testing._scripted import ScriptedModel as ScriptedModel
    from qitos.testing._toolsets import ToolsetConformance as ToolsetConformance
else:
    from qitos._lazy import lazy_exports

    __getattr__, __dir__ = lazy_exports(__name__)
