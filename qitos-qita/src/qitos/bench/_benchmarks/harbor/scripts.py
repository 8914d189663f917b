"""What runs in a Harbor task's container besides the agent."""

from __future__ import annotations

import re
import time
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from pathspec import GitIgnoreSpec

from qitos.bench._benchmarks.harbor.compose import LOG_FOLDERS
from qitos.bench._benchmarks.harbor.settings import Healthcheck, read_text
from qitos.bench._contracts import Files, Script
from qitos.sdk import CommandResult, ConfigError, Env, check_cancelled

ROOT, IMAGES_USER = "0", ""
MAKE_LOGS = "mkdir -p {0} && chmod 777 {0}".format(" ".join(LOG_FOLDERS.values()))

_IGNORE = ".harborignore"


@dataclass
class UntilHealthy(Script):
    """Repeated until it succeeds. Failures within the first ``grace`` seconds do not count."""

    tries: int = 1
    interval: float = 0
    grace: float = 0
    grace_interval: float = 0

    @classmethod
    def of(cls, check: Healthcheck) -> UntilHealthy:
        return cls(
            check.command,
            user=IMAGES_USER,
            timeout=check.timeout_sec,
            tries=check.retries,
            interval=check.interval_sec,
            grace=check.start_period_sec,
            grace_interval=check.start_interval_sec,
        )

    def run(self, env: Env) -> CommandResult:
        grace_ends, failures = time.monotonic() + self.grace, 0
        while True:
            counts = time.monotonic() >= grace_ends
            done = super().run(env)
            failures += counts
            if done.returncode == 0 or (counts and failures >= self.tries):
                return done
            time.sleep(self.interval if counts else self.grace_interval)
            check_cancelled()

    def failure(self, done: CommandResult) -> str | None:
        failure = super().failure(done)
        return failure and f'is the healthcheck "{self.command}", which {failure}'


def read_inputs(script: Path) -> Files:
    """The folder of ``script``, which is made executable, less what it says to ignore."""
    folder = script.parent
    files = Files.read(folder)
    rules = {
        PurePosixPath(name).parent: GitIgnoreSpec.from_lines(read_text(folder / name).splitlines())
        for name in files
        if PurePosixPath(name).name == _IGNORE
    }

    def is_ignored(path: PurePosixPath, is_folder: bool) -> bool:
        """As in git, the nearest rule decides, and nothing comes back from an ignored folder."""
        for place in filter(rules.__contains__, path.parents):
            verdict = rules[place].check_file(f"{path.relative_to(place)}{'/' * is_folder}").include
            if verdict is not None:
                return verdict
        return path.name == _IGNORE

    for name in {*files, *files.links, *files.folders} if rules else ():
        path, is_folder = PurePosixPath(name), name in files.folders
        if is_ignored(path, is_folder) or any(is_ignored(up, True) for up in path.parents[:-1]):
            files.pop(name, None)
            files.links.pop(name, None)
            if is_folder:
                files.folders.remove(name)
    if script.name not in files:
        raise ConfigError(f"{script} is missing, ignored, or a link out of its folder.")
    if re.match(rb"#!.*\r\n", files[script.name]):
        raise ConfigError(f"{script} has Windows line ends, so it cannot run. Save it with LF.")
    files.links.pop(script.name, None)
    files.modes[script.name] = files.mode_of(script.name) | 0o111
    return files
