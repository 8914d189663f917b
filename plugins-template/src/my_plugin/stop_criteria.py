"""Stop criteria are asked after each step whether the run should end."""

from collections.abc import Mapping
from typing import Any

from qitos import StopReason
from qitos.sdk import StopCriteria


class MetricReached(StopCriteria):
    """Stops once a number that the agent keeps in ``state.metrics`` is high enough.

    Args:
        metric: The number's key.
        target: The value at which to stop.
    """

    def __init__(self, metric: str = "score", target: float = 1.0) -> None:
        self.metric, self.target = metric, target

    def should_stop(
        self, state: Any, step_count: int, runtime_info: Mapping[str, Any] | None = None
    ) -> tuple[bool, StopReason | None, str | None]:
        value = state.metrics.get(self.metric)
        if value is None or value < self.target:
            return False, None, None
        return True, StopReason.SUCCESS, f"{self.metric} has reached {value}."
