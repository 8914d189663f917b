"""The one loop, and the points at which it can be extended."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from qitos.core.protocol import BaseParser as BaseParser
    from qitos.core.protocol import PromptProtocol as PromptProtocol
    from qitos.engine._approval import ApprovalRequest as ApprovalRequest
    from qitos.engine._approval import Permissions as Permissions
    from qitos.engine._async import AsyncEngine as AsyncEngine
    from qitos.engine._journal.divergence import Divergence as Divergence
    from qitos.engine._journal.divergence import DivergenceError as DivergenceError
    from qitos.engine._validation import StateValidationGate as StateValidationGate
    from qitos.engine.critic import Critic as Critic
    from qitos.engine.critic import CriticResult as CriticResult
    from qitos.engine.engine import Engine as Engine
    from qitos.engine.hooks import EngineHook as EngineHook
    from qitos.engine.hooks import HookContext as HookContext
    from qitos.engine.hooks import ToolHookContext as ToolHookContext
    from qitos.engine.recovery import RecoveryPolicy as RecoveryPolicy
    from qitos.engine.search import BranchSelector as BranchSelector
    from qitos.engine.search import FirstCandidateSelector as FirstCandidateSelector
    from qitos.engine.search import Search as Search
    from qitos.engine.states import CriticTrace as CriticTrace
    from qitos.engine.states import EngineConfig as EngineConfig
    from qitos.engine.states import EngineResult as EngineResult
    from qitos.engine.states import HandoffTrace as HandoffTrace
    from qitos.engine.states import RuntimeBudget as RuntimeBudget
    from qitos.engine.states import StepRecord as StepRecord
else:
    from qitos._lazy import lazy_exports

    __getattr__, __dir__ = lazy_exports(__name__)
