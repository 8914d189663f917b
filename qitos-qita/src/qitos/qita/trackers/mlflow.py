"""Runs in MLflow."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping
from datetime import datetime
from functools import cached_property
from typing import Any

from qitos.qita.reading import Json
from qitos.qita.trackers.metrics import Metrics, MetricsProcessor
from qitos.qita.trackers.outbox import Outbox, outbox_for, require

_STATUS = {"failed": "FAILED", "interrupted": "KILLED"}
_KEY_CHARS, _VALUE_CHARS = 250, 6_000  # MLflow's limits


class MlflowTraceProcessor(MetricsProcessor):
    """Logs each run as an MLflow run, and leaves MLflow's own active run alone.

    Args:
        experiment_name: It is created if there is none of that name.
        run_name: By default, the run's id.
        tracking_uri: By default, MLflow's own setting.
        tags: Put on every run.
        flush_timeout: The seconds that a flush, and so an exit, waits for a silent server.
    """

    def __init__(
        self,
        experiment_name: str = "qitos",
        run_name: str | None = None,
        tracking_uri: str | None = None,
        tags: Mapping[str, Any] | None = None,
        flush_timeout: float = 10,
    ) -> None:
        require("mlflow", "mlflow")
        super().__init__(flush_timeout)
        self.experiment_name, self.run_name = experiment_name, run_name
        self.tracking_uri, self.tags = tracking_uri, dict(tags or {})

    @property
    def _outbox(self) -> Outbox:
        return outbox_for("MLflow", self.tracking_uri)

    @cached_property
    def _client(self) -> Any:
        os.environ.setdefault("MLFLOW_DISABLE_TELEMETRY", "true")
        with self._outbox.starting_up():
            from mlflow import MlflowClient

            return MlflowClient(self.tracking_uri)

    @cached_property
    def _experiment_id(self) -> str:
        client = self._client
        from mlflow.exceptions import MlflowException

        if (found := client.get_experiment_by_name(self.experiment_name)) is None:
            try:
                return str(client.create_experiment(self.experiment_name))
            except MlflowException as error:
                if error.error_code != "RESOURCE_ALREADY_EXISTS":  # else another process made it
                    raise
                found = client.get_experiment_by_name(self.experiment_name)
        return str(found.experiment_id)

    def _open(self, manifest: Json, params: Json) -> str:
        tags = {name: str(value) for name, value in self.tags.items()}
        started, name = _milliseconds(manifest["started_at"]), self.run_name or manifest["run_id"]
        run_id = self._client.create_run(self._experiment_id, started, tags, name).info.run_id
        self._outbox.put(lambda: self._log_params(run_id, params), self.flush_timeout)
        return str(run_id)

    def _log_params(self, run_id: str, params: Json) -> None:
        from mlflow.entities import Param

        named = {re.sub(r"[^\w.-]", "_", key)[:_KEY_CHARS]: value for key, value in params.items()}
        batch = [Param(key, str(value)[:_VALUE_CHARS]) for key, value in named.items()]
        self._client.log_batch(run_id, params=batch, synchronous=True)

    def _log(self, handle: str, step: int, metrics: Metrics, when: float) -> None:
        from mlflow.entities import Metric

        batch = [Metric(name, value, int(when * 1000), step) for name, value in metrics.items()]
        self._client.log_batch(handle, metrics=batch, synchronous=True)

    def _close(self, handle: str, manifest: Json, totals: Metrics) -> None:
        summary, ended = manifest["summary"], _milliseconds(manifest["ended_at"])
        self._log(handle, summary["steps"], totals, ended / 1000)
        self._client.set_tag(handle, "stop_reason", summary["stop_reason"], synchronous=True)
        self._client.set_tag(handle, "outcome", manifest["status"], synchronous=True)
        self._client.set_terminated(handle, _STATUS.get(manifest["status"], "FINISHED"), ended)


def _milliseconds(moment: str) -> int:
    return int(datetime.fromisoformat(moment).timestamp() * 1000)
