"""Trace processors for experiment trackers. Each imports its library when a run first uses it."""

from qitos.qita.trackers.mlflow import MlflowTraceProcessor
from qitos.qita.trackers.otel import OtelTraceProcessor
from qitos.qita.trackers.wandb import WandbTraceProcessor

__all__ = ["MlflowTraceProcessor", "OtelTraceProcessor", "WandbTraceProcessor"]
