"""Plans, search, and helpers for an agent's state."""

from qitos.kit.planning.blocks import LLMDecisionBlock, ToolAwareMessageBuilder
from qitos.kit.planning.plan import NumberedPlanBuilder, PlanCursor, parse_numbered_plan
from qitos.kit.planning.search import DynamicTreeSearch, GreedySearch
from qitos.kit.planning.state_ops import append_log, format_action, set_final, set_if_empty

__all__ = [
    "DynamicTreeSearch",
    "GreedySearch",
    "LLMDecisionBlock",
    "NumberedPlanBuilder",
    "PlanCursor",
    "ToolAwareMessageBuilder",
    "append_log",
    "format_action",
    "parse_numbered_plan",
    "set_final",
    "set_if_empty",
]
