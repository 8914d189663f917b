"""Critics: each judges a step, and lets the run continue, asks for a retry or stops it."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from qitos.kit.critic.judge import JudgeCritic as JudgeCritic
    from qitos.kit.critic.loop_guard import LoopGuardCritic as LoopGuardCritic
    from qitos.kit.critic.reflection import PassThroughCritic as PassThroughCritic
    from qitos.kit.critic.reflection import ReActSelfReflectionCritic as ReActSelfReflectionCritic
    from qitos.kit.critic.reflection import SelfReflectionCritic as SelfReflectionCritic
else:
    from qitos.sdk import lazy_exports

    __getattr__, __dir__ = lazy_exports(__name__)
