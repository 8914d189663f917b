"""The ``command`` scorer, and the confinement in which generated code is scored."""

from __future__ import annotations

import os
import re
import shutil
import tempfile
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, closing, contextmanager, nullcontext
from pathlib import Path
from typing import Any

from qitos.bench._contracts import Sample, Score, Scorer, Submission
from qitos.bench._scorers.matching import require_expected
from qitos.sdk import (
    ConfigError,
    Env,
    EnvError,
    PathLike,
    ToolError,
    as_text,
    create,
    is_spec,
    normalize_name,
    split_spec,
)

_CONFINED = ("sandbox", "container")
_FENCED = re.compile(r"^[ \t]*```[^\n`]*\n(.*?)(?:^[ \t]*```|\Z)", re.DOTALL | re.MULTILINE)


def code_blocks(text: str) -> list[str]:
    """The fenced blocks of ``text``, or else all of it."""
    return _FENCED.findall(text) or [text]


@contextmanager
def scratch_env(spec: Any, copy_of: str | None = None) -> Iterator[Env]:
    """A started env in a folder of its own, so that tests never touch a trial's workspace."""
    with tempfile.TemporaryDirectory(prefix="qitos-score-", ignore_cleanup_errors=True) as folder:
        if copy_of and os.path.isdir(copy_of):
            copy_workspace(copy_of, folder)
        with closing(create("env", spec, workspace_root=folder)) as env:
            env.reset(workspace=folder)
            yield env


def copy_workspace(
    source: PathLike, target: PathLike, leave_out: Callable[[Path], bool] | None = None
) -> None:
    def ignored(folder: str, names: list[str]) -> list[str]:
        unwanted = [name for name in names if leave_out and leave_out(Path(folder, name))]
        return _special(folder, names) + unwanted

    shutil.copytree(source, target, symlinks=True, ignore=ignored, dirs_exist_ok=True)


def _special(folder: str, names: list[str]) -> list[str]:
    """Sockets and pipes, which cannot be copied."""
    kinds = (os.path.isfile, os.path.isdir, os.path.islink)
    return [name for name in names if not any(kind(os.path.join(folder, name)) for kind in kinds)]


class CommandScorer(Scorer):
    """A command exits with 0: in the trial's own env, or in another on a copy of its workspace.

    Args:
        command: A shell command. Defaults to each task's expected answer.
        answer_file: Save the answer, or its first fenced block, under this name first.
        expected_file: Save the task's expected answer, such as hidden tests, under this name first.
        timeout: Seconds after which the answer counts as wrong.
        env: Defaults to the trial's env if that is a sandbox or a container, and else to sandbox.
            Choose host to run generated code unconfined.
        live: With false, the command never runs in the trial's own env, but in a new one.
    """

    expects_answer = False

    def __init__(
        self,
        command: str | None = None,
        answer_file: str | None = None,
        expected_file: str | None = None,
        timeout: float = 60,
        env: Any = None,
        live: bool = True,
    ) -> None:
        if not timeout > 0:
            raise ValueError(f"timeout must be positive, not {timeout}.")
        for name in filter(None, (answer_file, expected_file)):
            if os.path.isabs(name) or ".." in name.split("/"):
                raise ValueError(f'"{name}" must be a path inside the workspace.')
        self.command, self.timeout, self.env, self.live = command, timeout, env, live
        self.answer_file, self.expected_file = answer_file, expected_file
        create("env", env)  # a misspelt one is refused before any trial

    def wants_live_env(self, spec: Any) -> bool:
        trials = _innermost(spec)
        is_the_trials = _innermost(self.env) == trials if self.env else trials["use"] in _CONFINED
        return self.live and is_the_trials

    def check(self, sample: Sample) -> None:
        if self.command is None or self.expected_file:
            require_expected(sample)

    def score(self, submission: Submission) -> Score:
        with self._env_for(submission) as env:
            if not (env.has_ops("process") and env.has_ops("file")):
                raise ConfigError(f"{type(env).__name__} cannot run a test command.")
            try:
                for name, text in self._files(submission).items():
                    env.get_ops("file").write(name, text.encode())
            except ToolError as error:  # the agent left a folder or a link in the way
                return Score(False, str(error))
            command = self.command or as_text(submission.sample.expected)
            done = env.get_ops("process").run(command, timeout=self.timeout, max_output=2000)
        if done.timed_out:
            return Score(False, f"The command took over {self.timeout:g} seconds.")
        if done.returncode == 0:
            return Score(True)
        return Score(False, f"Exit status {done.returncode}.\n{done.stdout}{done.stderr}".strip())

    def _env_for(self, submission: Submission) -> AbstractContextManager[Env]:
        if submission.live_env is not None:
            return nullcontext(submission.live_env)
        trials = _innermost(submission.env)
        spec = self.env or (trials if trials["use"] in _CONFINED else "sandbox")
        if not (leaves_files(trials) or self.answer_file):
            raise EnvError(
                "The agent's files were in its container, so the command must run there."
            )
        return scratch_env(spec, submission.workspace)

    def _files(self, submission: Submission) -> dict[str, str]:
        files = {}
        if self.answer_file:
            answer = "" if submission.prediction is None else as_text(submission.prediction)
            files[self.answer_file] = code_blocks(answer)[0]
        if self.expected_file:
            files[self.expected_file] = as_text(submission.sample.expected)
        return files


def leaves_files(spec: Any) -> bool:
    """Whether what an agent writes in this env is in the workspace once it has closed."""
    return bool(_innermost(spec).get("workspace_mode", "mount") == "mount")


def _innermost(spec: Any) -> dict[str, Any]:
    """The env in which commands run, spelt in one way. A terminal runs inside another."""
    if not is_spec(spec := spec or "host"):
        return {"use": spec}
    name, options = split_spec("env", spec)
    if "inside" in options or normalize_name(name) == "tmux":
        return _innermost(options.get("inside"))
    return {"use": name if ":" in name else normalize_name(name), **options}
