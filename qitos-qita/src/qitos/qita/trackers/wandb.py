"""Runs in Weights & Biases."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from typing import Any

from qitos.qita.reading import Json
from qitos.qita.trackers.metrics import Metrics, MetricsProcessor
from qitos.qita.trackers.outbox import Outbox, outbox_for, require


class WandbTraceProcessor(MetricsProcessor):
    """Logs each run as a W&B run, and leaves ``wandb.run`` alone.

    Args:
        project: The W&B project.
        name: By default, the run's id.
        config: Added to the settings that are logged for every run.
        tags: Put on every run.
        entity: The W&B user or team.
        flush_timeout: The seconds that a flush, and so an exit, waits for a silent server.
    """

    def __init__(
        self,
        project: str = "qitos",
        name: str | None = None,
        config: Mapping[str, Any] | None = None,
        tags: Sequence[str] | None = None,
        entity: str | None = None,
        flush_timeout: float = 30,
    ) -> None:
        require("wandb", "wandb")
        super().__init__(flush_timeout)
        self.project, self.name, self.entity = project, name, entity
        self.config, self.tags = dict(config or {}), list(tags or ())

    @property
    def _outbox(self) -> Outbox:
        return outbox_for("W&B")

    def _open(self, manifest: Json, params: Json) -> Any:
        os.environ.setdefault("WANDB_ERROR_REPORTING", "false")
        with self._outbox.starting_up():
            import wandb

        # Console capture would put one run's output, and whatever else is printed, into all.
        settings = wandb.Settings(console="off", silent=True, x_disable_stats=True)
        return wandb.init(
            project=self.project,
            entity=self.entity,
            name=self.name or manifest["run_id"],
            config=params | self.config,
            tags=self.tags,
            reinit="create_new",
            settings=settings,
        )

    def _log(self, handle: Any, step: int, metrics: Metrics, when: float) -> None:
        handle.log(metrics, step=step, commit=True)

    def _close(self, handle: Any, manifest: Json, totals: Metrics) -> None:
        ending = {"stop_reason": manifest["summary"]["stop_reason"], "outcome": manifest["status"]}
        handle.summary.update({**totals, **ending})
        handle.finish(exit_code=int(manifest["status"] in ("failed", "interrupted")))
