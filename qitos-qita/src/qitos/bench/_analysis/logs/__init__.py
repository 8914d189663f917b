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


def refuse_folder_of_logs(folder: Path) -> None:
    """Both harnesses keep all their runs in one folder, which is easily given in place of one."""
    if logs := sorted(filter(is_log, folder.iterdir())):
        raise TraceError(f"{folder} holds another harness's runs. Give one, such as {logs[-1]}")
