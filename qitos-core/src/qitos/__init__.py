"""QitOS: build, journal and study LLM agents."""

__path__ = __import__("pkgutil").extend_path(__path__, __name__)
__version__ = "0.2.0"

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from qitos.agent._module import AgentModule as AgentModule
    from qitos.agent._team import AgentRegistry as AgentRegistry
    from qitos.agent._team import AgentSpec as AgentSpec
    from qitos.agent._team import ContextStrategy as ContextStrategy
    from qitos.config._replay import fork as fork
    from qitos.config._replay import rerun as rerun
    from qitos.config._replay import resume as resume
    from qitos.core.action import Action as Action
    from qitos.core.decision import Decision as Decision
    from qitos.core.effects import effect as effect
    from qitos.core.env import Env as Env
    from qitos.core.env import EnvSpec as EnvSpec
    from qitos.core.errors import ConfigError as ConfigError
    from qitos.core.errors import QitosRuntimeError as QitosRuntimeError
    from qitos.core.errors import ToolError as ToolError
    from qitos.core.history import History as History
    from qitos.core.history import HistoryPolicy as HistoryPolicy
    from qitos.core.memory import Memory as Memory
    from qitos.core.model import Model as Model
    from qitos.core.model import ModelResponse as ModelResponse
    from qitos.core.spec import BenchmarkRunResult as BenchmarkRunResult
    from qitos.core.spec import ExperimentSpec as ExperimentSpec
    from qitos.core.spec import RunSpec as RunSpec
    from qitos.core.state import StateSchema as StateSchema
    from qitos.core.state import StopReason as StopReason
    from qitos.core.task import Task as Task
    from qitos.core.task import TaskBudget as TaskBudget
    from qitos.core.task import TaskResource as TaskResource
    from qitos.core.task import TaskResult as TaskResult
    from qitos.core.tool import BaseTool as BaseTool
    from qitos.core.tool import function_tool as function_tool
    from qitos.core.tool import tool as tool
    from qitos.core.tool_registry import ToolRegistry as ToolRegistry
    from qitos.core.tool_registry import ToolSet as ToolSet
    from qitos.engine._async import AsyncEngine as AsyncEngine
    from qitos.engine._user import SimulatedUser as SimulatedUser
    from qitos.engine.critic import critic as critic
    from qitos.engine.engine import Engine as Engine
    from qitos.engine.states import EngineResult as EngineResult
else:
    import sys

    from qitos._lazy import LastFinder, lazy_exports

    sys.meta_path.append(LastFinder)
    __getattr__, __dir__ = lazy_exports(__name__)
