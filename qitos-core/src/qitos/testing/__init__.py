"""For testing agents and plugins: a scripted model, and conformance suites, which need pytest."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from qitos.bench._conformance.benchmarks import BenchmarkConformance as BenchmarkConformance
    from qitos.bench._conformance.executors import ExecutorConformance as ExecutorConformance
    from qitos.bench._conformance.scorers import ScorerConformance as ScorerConformance
    from qitos.core.scripted import ScriptedModel as ScriptedModel
    from qitos.testing._agents import AgentConformance as AgentConformance
    from qitos.testing._agents import CommandConformance as CommandConformance
    from qitos.testing._choosers import BranchSelectorConformance as BranchSelectorConformance
    from qitos.testing._choosers import SearchConformance as SearchConformance
    from qitos.testing._choosers import StopCriteriaConformance as StopCriteriaConformance
    from qitos.testing._memories import EmbedderConformance as EmbedderConformance
    from qitos.testing._memories import MemoryConformance as MemoryConformance
    from qitos.testing._protocols import ProtocolConformance as ProtocolConformance
    from qitos.testing.base import Conformance as Conformance
    from qitos.testing.basic_envs import BasicEnvConformance as BasicEnvConformance
    from qitos.testing.checkpoints import CheckpointStoreConformance as CheckpointStoreConformance
    from qitos.testing.critics import CriticConformance as CriticConformance
    from qitos.testing.envs import EnvConformance as EnvConformance
    from qitos.testing.families import FamilyConformance as FamilyConformance
    from qitos.testing.histories import HistoryConformance as HistoryConformance
    from qitos.testing.models import ModelConformance as ModelConformance
    from qitos.testing.parsers import ParserConformance as ParserConformance
    from qitos.testing.processors import HookConformance as HookConformance
    from qitos.testing.processors import TraceProcessorConformance as TraceProcessorConformance
    from qitos.testing.toolsets import ToolsetConformance as ToolsetConformance
else:
    from qitos._lazy import lazy_exports

    __getattr__, __dir__ = lazy_exports(__name__)
