"""A benchmark, and all that one of its samples brings."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from qitos.bench._contracts.files import Files
from qitos.sdk import CommandResult, Env, EnvError, ProcessOps, Task

_MAX_OUTPUT = 4000
_UNPACK = 'mkdir -p "$0" && cd "$0" && tar -xpf - || { cat >/dev/null; exit 1; }'
_UNPACK_SECONDS = 600


@dataclass
class Script:
    """A command for an env, with the files that it needs: a set-up step, a solution or a test.

    Attributes:
        command: A string for the shell, or a program and its arguments. It starts in the env's
            working folder.
        files: Put in ``folder`` just before the command runs. The env needs ``tar`` for that.
        folder: A path as commands see it. In a container, an absolute one is filled by root.
        user: Who runs the command in a container, if not the env's own user. "" is the image's.
        timeout: Seconds after which the command is killed.
        variables: Environment variables for the command.
    """

    command: str | Sequence[str]
    files: Mapping[str, str | bytes] = field(default_factory=dict)
    folder: str = "."
    user: str | int | None = None
    timeout: float = 600
    variables: Mapping[str, str] = field(default_factory=dict)

    def run(self, env: Env) -> CommandResult:
        """Run it to its end. Raises ``EnvError`` only if it could not be started."""
        commands = self._commands(env)
        if self.files:
            is_for_root = self.folder.startswith("/") and hasattr(commands, "as_user")
            done = (env.get_ops("process").as_user("0") if is_for_root else commands).run(
                ["sh", "-c", _UNPACK, self.folder],
                stdin=Files(self.files).as_tar(),
                timeout=_UNPACK_SECONDS,
            )
            if done.returncode != 0:
                raise EnvError(f'Files could not be put in "{self.folder}": {done.stderr}'.strip())
        return commands.run(
            self.command, timeout=self.timeout, max_output=_MAX_OUTPUT, env=self.variables
        )

    def failure(self, done: CommandResult) -> str | None:
        """What went wrong in a run of it, with what it printed. None if it exited with 0."""
        if done.returncode == 0:
            return None
        ending = f"exited with the status {done.returncode}"
        ending = f"took over {self.timeout:g} seconds" if done.timed_out else ending
        return f"{ending}.\n{done.stdout}{done.stderr}".strip()

    def _commands(self, env: Env) -> ProcessOps:
        if not env.has_ops("process"):
            raise EnvError(f"{type(env).__name__} cannot run a command.")
        commands = env.get_ops("process")
        if self.user is not None and not hasattr(commands, "as_user"):
            raise EnvError(f'{type(env).__name__} cannot run a command as "{self.user}".')
        ready: ProcessOps = commands if self.user is None else commands.as_user(str(self.user))
        return ready


@dataclass
class Solution:
    """What a perfect agent does and then answers. ``qitos bench check`` scores it."""

    answer: Any = None
    steps: Sequence[Script] = ()

    def apply(self, env: Env) -> list[str]:
        """Act in the started env, and return what went wrong. Override it to act in another way."""
        failures = (step.failure(step.run(env)) for step in self.steps)
        return [f"Its step {number} {text}" for number, text in enumerate(failures, 1) if text]


@dataclass
class Sample:
    """One task of a benchmark, with all that a trial of it needs.

    Attributes:
        task: What the agent is given. Its ``env_spec`` is merged with the config's env.
        expected: For the scorer alone.
        files: What the workspace starts with. A ``Files`` also keeps modes, links and folders.
        origin: Names the sample in errors, as ``tasks.csv:12`` does.
        setup: Run in the env before the agent's clock starts. A failure is an error of the trial.
        tools: Specs of toolsets that the agent gets beside the config's.
        metadata: JSON data for the result's row and ``--group-by``. The agent never gets it.
        solution: The reference solution, if it is more than giving ``expected`` as the answer.
        user: Options of its simulated user, such as ``persona``. The config gives the model.
    """

    task: Task
    expected: Any = None
    files: Mapping[str, str | bytes] = field(default_factory=dict)
    origin: str = ""
    setup: Sequence[Script] = ()
    tools: Sequence[str | Mapping[str, Any]] = ()
    metadata: Mapping[str, Any] = field(default_factory=dict)
    solution: Solution | None = None
    user: Mapping[str, Any] = field(default_factory=dict)


class Benchmark(ABC):
    """A source of samples. A factory that declares ``base_dir`` gets the experiment's folder."""

    name = "benchmark"
    split = "test"
    scorer: Any = "exact"
    """The spec of the scorer, or a list of them, for an experiment that names none."""
    answer_packages: tuple[str, ...] = ()
    """Installed packages that hold the answers. A trial's sandbox hides them."""

    @abstractmethod
    def samples(self) -> Iterable[Sample]:
        """The same samples in the same order each time. Raise ``ConfigError`` for bad data."""

    def write_submission(self, folder: Path) -> None:  # noqa: B027
        """Add files in the benchmark's own format to a results folder, at the end of each run."""
