"""Registers the trackers by name."""

from qitos.sdk import Register, hookimpl


@hookimpl
def qitos_register_trace_processors(register: Register) -> None:
    register(
        "mlflow",
        "qitos.qita.trackers.mlflow:MlflowTraceProcessor",
        "Logs each run's metrics to MLflow.",
        requires=["mlflow"],
        extra="mlflow",
    )
    register(
        "wandb",
        "qitos.qita.trackers.wandb:WandbTraceProcessor",
        "Logs each run's metrics to Weights & Biases.",
        requires=["wandb"],
        extra="wandb",
    )
    register(
        "otel",
        "qitos.qita.trackers.otel:OtelTraceProcessor",
        "Sends OpenTelemetry spans in the GenAI conventions.",
        requires=["opentelemetry.sdk"],
        extra="otel",
    )
