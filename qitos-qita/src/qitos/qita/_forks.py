"""The command that forks a run."""

from __future__ import annotations

import os
import re
import shlex

from qitos.qita.reading import Json
from qitos.qita.run import RunDir, is_run
from qitos.qita.summary import summarise
from qitos.sdk import RunFolder


def fork_view(run: RunDir, relative_to: str | None = None) -> Json:
    """A child agent has no config of its own, and only its parent's code can start it.

    So its ``fork_command`` is that of the topmost run, and ``fork_step`` the step that started it.
    """
    top, step = run.path, None
    while os.path.basename(os.path.dirname(top)) == RunFolder.CHILDREN and is_run(_above(top)):
        started = re.match(r"\d+", os.path.basename(top))  # or else before the first step
        top, step = _above(top), int(started[0]) if started else 0
    row, manifest = (run.row, run.manifest) if top == run.path else summarise(top)
    if run.is_legacy or row["problem"] or row["relation"] == "child" or _was_a_guest(manifest):
        return {"fork_command": None}
    folder = os.path.relpath(top, relative_to) if relative_to else top
    return {
        "fork_command": f"qitos fork {shlex.quote(folder)}",
        "fork_step": step,
        "fork_needs_agent": manifest.get("config") is None,
    }


def _was_a_guest(manifest: Json) -> bool:
    """Whether the run's env was lent to its config, as by Inspect or Harbor, and is gone."""
    config = manifest.get("config")
    if config is None or "env" in config or manifest.get("experiment_spec"):
        return False
    return any(
        env.get("name") in ("remote", "tmux") or env["class"].startswith("qitos.bridges.")
        for env in manifest.get("components", {}).get("env", ())
    )


def _above(child: str) -> str:
    return os.path.dirname(os.path.dirname(child))
