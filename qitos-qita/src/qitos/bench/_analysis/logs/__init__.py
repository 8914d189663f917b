"""Other harnesses' results as arms, read without those harnesses."""

from __future__ import annotations

from pathlib import Path

from qitos.bench._analysis.logs import harbor, inspect
from qitos.bench._analysis.logs.common import Log
from qitos.sdk import TraceError, describe_error


def is_log(path: Path) -> bool:
    try:
        return inspect.is_log(path) or harbor.is_job(path)
    except OSError as error:
        raise TraceError(f"{error.filename}: {error.strerror}.") from error


def read_log(path: Path, scorer: str | None) -> Log:
    try:
        return (inspect.read_log if inspect.is_log(path) else harbor.read_job)(path, scorer)
    except (KeyError, TypeError, AttributeError) as error:
        raise TraceError(
            f"{path}: damaged, or of a layout that QitOS does not know: {describe_error(error)}."
        ) from error


def refuse_near_miss(path: Path) -> None:
    """A part of a log, or the folder of all a harness's logs, is easily given in place of one."""
    harbor.refuse_trial(path)
    if path.is_dir() and (logs := sorted(filter(is_log, path.iterdir()))):
        raise TraceError(f"{path} holds another harness's runs. Give one, such as {logs[-1]}")
