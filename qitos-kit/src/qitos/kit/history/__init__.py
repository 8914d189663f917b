"""Histories: what goes back into the next model call."""

from qitos.kit.history.compact import CompactConfig, CompactHistory, TokenBudgetSummaryHistory
from qitos.kit.history.grouper import MessageGrouper
from qitos.kit.history.window import WindowHistory

__all__ = [
    "CompactConfig",
    "CompactHistory",
    "MessageGrouper",
    "TokenBudgetSummaryHistory",
    "WindowHistory",
]
