"""The ``qitos_run`` fixture: record a run once, and rerun it for free from then on."""

from __future__ import annotations

import itertools
import os
import re
import shutil
from collections.abc import Callable
from pathlib import Path
from typing import Any

import pytest

_FORBID_VARIABLE = "QITOS_FORBID_MODEL_CALLS"  # as in qitos.core.model, which is slow to import


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("qitos")
    group.addoption("--qitos-record", action="store_true", help="Record each qitos_run anew.")
    group.addoption("--qitos-offline", action="store_true", help="Forbid real model calls.")


def pytest_configure(config: pytest.Config) -> None:
    if config.getoption("qitos_offline"):
        patch = pytest.MonkeyPatch()
        patch.setenv(_FORBID_VARIABLE, "1")
        config.add_cleanup(patch.undo)


@pytest.fixture
def qitos_run(request: pytest.FixtureRequest) -> Callable[..., Any]:
    """``qitos_run(agent, task, **run_kwargs)`` gives an ``EngineResult``.

    The first call records to ``recordings/`` beside the test file. Later ones rerun the record,
    and fail with a diff if the agent has changed. ``agent`` may be a ``Config``.
    """
    test = re.sub(r"[^\w.-]+", "_", request.node.nodeid.partition("::")[2]).strip("_")
    folder = request.path.parent / "recordings" / request.path.stem
    calls = itertools.count(1)

    def run(agent: Any, task: Any, **run_kwargs: Any) -> Any:
        __tracebackhide__ = True
        number = next(calls)
        run_dir = folder / (test if number == 1 else f"{test}.{number}")
        if run_dir.exists() and not request.config.getoption("qitos_record"):
            return _rerun(run_dir, agent, task, run_kwargs)
        if os.environ.get(_FORBID_VARIABLE, "") not in ("", "0"):
            pytest.fail(
                f"{run_dir} must be recorded, and model calls are forbidden.", pytrace=False
            )
        return _record(run_dir, agent, task, run_kwargs)

    return run


def _rerun(run_dir: Path, agent: Any, task: Any, run_kwargs: dict[str, Any]) -> Any:
    from qitos.config import Config
    from qitos.config._replay import rerun

    source = {"config": agent} if isinstance(agent, Config) else {"agent": agent}
    report = rerun(run_dir, task=task, **source, **run_kwargs)
    if not report.matched:
        pytest.fail(
            f"{report.divergence}\nIf this is meant, run pytest with --qitos-record.", pytrace=False
        )
    return report.result


def _record(run_dir: Path, agent: Any, task: Any, run_kwargs: dict[str, Any]) -> Any:
    """The old recording stays until the new one has succeeded."""
    from qitos.tracing._writer import TraceWriter

    staging = run_dir.with_name(f".{run_dir.name}.new")
    shutil.rmtree(staging, ignore_errors=True)
    try:
        writer = TraceWriter(staging, run_dir.name)
        result = agent.run(task, **{**run_kwargs, "trace": writer, "return_state": True})
        if result.stop_reason == "unrecoverable_error":
            pytest.fail(f"The run failed, so it was not recorded: {result.error}", pytrace=False)
        shutil.rmtree(run_dir, ignore_errors=True)
        os.rename(result.run_dir, run_dir)
    finally:
        shutil.rmtree(staging, ignore_errors=True)
    result.run_dir = str(run_dir)
    return result
