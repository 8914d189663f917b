"""What makes a run official: its specs, and its row in a benchmark's results."""

from __future__ import annotations

import functools
import os
import platform
import subprocess
from dataclasses import dataclass, field
from typing import Any

from qitos import __version__
from qitos.core.data import to_data


@dataclass
class RunSpec:
    """The model, protocol, tools and versions of a run, for its manifest."""

    model_family: str | None = None
    model_name: str | None = None
    prompt_protocol: str | None = None
    parser_name: str | None = None
    toolset_name: str | None = None
    tool_manifest: list[dict[str, Any]] = field(default_factory=list)
    environment: dict[str, Any] = field(default_factory=dict)
    seed: int | None = None
    git_sha: str | None = None
    package_version: str | None = None
    metadata: dict[str, Any] = field(default_factory=dict)

    @classmethod
    def infer(cls, **fields: Any) -> RunSpec:
        """A spec with the given fields, and the commit and versions of this process."""
        known: dict[str, Any] = {
            "git_sha": _git_sha(os.getcwd()),
            "package_version": __version__,
            "environment": {"python": platform.python_version(), "system": platform.system()},
        }
        return cls(**known | fields)

    def to_dict(self) -> dict[str, Any]:
        return dict(to_data(self))


@dataclass
class ExperimentSpec:
    """The experiment and benchmark that a run belongs to, for its manifest."""

    name: str | None = None
    benchmark_name: str | None = None
    benchmark_split: str | None = None
    metadata: dict[str, Any] = field(default_factory=dict)

    def to_dict(self) -> dict[str, Any]:
        return dict(to_data(self))


@dataclass
class BenchmarkRunResult:
    """One row of an experiment's results: a task, the answer given, and its verdict."""

    task_id: str
    benchmark: str = ""
    split: str = ""
    prediction: Any = None
    success: bool = False
    stop_reason: str | None = None
    steps: int = 0
    latency_seconds: float = 0.0
    token_usage: int = 0
    cost: float | None = None
    trace_run_dir: str | None = None
    run_spec_ref: str | None = None
    metadata: dict[str, Any] = field(default_factory=dict)
    score: float | None = None

    def to_dict(self) -> dict[str, Any]:
        return dict(to_data(self))


@functools.cache
def _git_sha(directory: str) -> str | None:
    command = ["git", "rev-parse", "--verify", "--quiet", "HEAD"]
    try:
        done = subprocess.run(command, cwd=directory, capture_output=True, text=True, timeout=5)
    except (OSError, subprocess.TimeoutExpired):
        return None  # without git, the commit is simply not known
    return done.stdout.strip() or None
