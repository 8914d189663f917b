"""Critics: each judges a step, and lets the run continue, asks for a retry or stops it."""

from qitos.kit.critic.judge import JudgeCritic
from qitos.kit.critic.loop_guard import LoopGuardCritic
from qitos.kit.critic.reflection import (
    PassThroughCritic,
    ReActSelfReflectionCritic,
    SelfReflectionCritic,
)

__all__ = [
    "JudgeCritic",
    "LoopGuardCritic",
    "PassThroughCritic",
    "ReActSelfReflectionCritic",
    "SelfReflectionCritic",
]
