"""The ``harbor`` benchmark: each task's folder as a sample."""

from __future__ import annotations

import logging
import os
import re
from collections.abc import Iterator, Mapping
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

from qitos.bench._benchmarks.harbor import compose
from qitos.bench._benchmarks.harbor.scorer import tests_of
from qitos.bench._benchmarks.harbor.scripts import MAKE_LOGS, ROOT, UntilHealthy, read_inputs
from qitos.bench._benchmarks.harbor.settings import Settings, filled, read_text
from qitos.bench._contracts import Benchmark, Files, Sample, Script, Solution
from qitos.sdk import ConfigError, EnvSpec, Task, TaskBudget, as_list, did_you_mean, to_data

_CANARY = re.compile(r"\A([ \t]*(<!--.*canary.*-->|#.*canary.*)[ \t]*(\n|\Z))*([ \t]*\n)*", re.I)
_SOLVE = """
(/solution/solve.sh) >/logs/agent/oracle.txt 2>&1 && exit
status=$?; tail -c 2000 /logs/agent/oracle.txt; exit $status
"""
_LONGEST_SOLUTION_SECONDS = 24 * 3600
_MAX_PROCESSES = 4096
_BUILT = "harbor-built"
_MAX_LISTED = 20

log = logging.getLogger("qitos")


class _Unsupported(Exception):
    """Its arguments name what a task asks for."""


class Harbor(Benchmark):
    """Tasks in Harbor's format, such as Terminal-Bench 2. A task's id is its folder's name.

    Args:
        path: A task's folder, or a folder that holds tasks.
        tasks: Take only the tasks with these ids, which may have * in them.
        exclude: Leave out the tasks with these ids, which may have * in them.
        variables: Values for each ${VAR} in the tasks, which see none of this machine's.
        build: Build a task's Dockerfile even where it names a prebuilt image.
        name: The benchmark's name in results.
        base_dir: The folder that path is relative to.
    """

    scorer = "harbor"

    def __init__(
        self,
        path: str,
        tasks: str | list[str] | None = None,
        exclude: str | list[str] | None = None,
        variables: Mapping[str, str] | None = None,
        build: bool = False,
        name: str = "harbor",
        base_dir: str = ".",
    ) -> None:
        self.path = Path(os.path.abspath(Path(base_dir, Path(path).expanduser())))
        self.tasks, self.exclude = as_list(tasks), as_list(exclude)
        self.variables, self.build, self.name = dict(variables or {}), build, name

    def samples(self) -> list[Sample]:
        samples, refusals = [], []
        unknown_keys: dict[str, str] = {}
        for folder in self._chosen_folders():
            settings = Settings.read(folder / "task.toml")
            unknown_keys |= dict.fromkeys(settings.unknown_keys(), folder.name)
            try:
                samples.append(self._sample(folder, settings))
            except _Unsupported as needs:
                refusals.append(f"  {folder.name}: {'; '.join(needs.args)}\n")
            except ValueError as error:
                raise ConfigError(f"{folder}: {str(error).rstrip('.')}.") from error
        if refusals:
            more = len(refusals) - _MAX_LISTED
            raise ConfigError(
                f"{self.path}: these tasks need what is not supported:\n"
                + "".join([*refusals[:_MAX_LISTED], f"  and {more} more\n" * (more > 0)])
                + "Leave them out with the benchmark's exclude: [ID, ...]."
            )
        for key, task in unknown_keys.items():
            log.warning('task.toml has no key %s, so it is ignored, as in "%s".', key, task)
        return samples

    def _chosen_folders(self) -> list[Path]:
        if not self.path.is_dir():
            raise ConfigError(f"{self.path} is not a folder. Give that of a task, or of tasks.")
        if not (folders := list(_task_folders(self.path))):
            raise ConfigError(f"{self.path} holds no Harbor task: no folder has task.toml.")
        ids = [folder.name for folder in folders]
        for pattern in (*self.tasks, *self.exclude):
            if not any(fnmatchcase(name, pattern) for name in ids):
                hint = did_you_mean(pattern, ids)
                raise ConfigError(f'{self.path} has no task "{pattern}".{hint}')
        return [
            folder
            for folder in folders
            if any(fnmatchcase(folder.name, pattern) for pattern in self.tasks or "*")
            and not any(fnmatchcase(folder.name, pattern) for pattern in self.exclude)
        ]

    def _sample(self, folder: Path, settings: Settings) -> Sample:
        history = ["an earlier conversation (trajectory.json)"]
        if needs := settings.unsupported() + history * (folder / "trajectory.json").exists():
            raise _Unsupported(*needs)
        objective = _CANARY.sub("", read_text(folder / "instruction.md"))
        if not objective.strip():
            raise ValueError("instruction.md is empty")
        env_spec = EnvSpec("container", self._container(folder, settings))
        budget = TaskBudget(max_runtime_seconds=settings.agent.timeout_sec)
        return Sample(
            Task(folder.name, objective, env_spec=env_spec, budget=budget),
            tests_of(folder, settings.verifier, self.variables),
            origin=str(folder),
            setup=_setup(folder / "environment", settings),
            metadata=to_data(settings.metadata),
            solution=self._solution(folder, settings),
        )

    def _container(self, folder: Path, settings: Settings) -> dict[str, Any]:
        own, context = settings.environment, folder / "environment"
        variables = filled(own.env, self.variables, folder / "task.toml")
        provided = {
            "CONTEXT_DIR": str(context),
            "MAIN_IMAGE_NAME": _BUILT,
            "PREBUILT_IMAGE_NAME": own.docker_image or _BUILT,
            "CPUS": f"{own.cpus or 0:g}",
            "MEMORY": f"{own.memory_mb or 0}M",
        }
        service, needs = compose.read_service(
            context / compose.FILE, self.variables | variables | provided
        )
        if needs:
            raise _Unsupported(*needs)
        chosen = {
            "workdir": own.workdir or service.working_dir,
            "user": settings.agent.user,
            "cpus": own.cpus,
            "variables": service.environment | variables or None,
        }
        return {
            **self._image(folder, own.docker_image, service),
            "workspace_mode": "image",
            "entrypoint": True,
            "network": own.network_mode == "public" and service.network_mode != "none",
            "memory_mb": own.memory_mb,
            "max_processes": _MAX_PROCESSES,
            # As under Harbor, sudo works where the image has set it up.
            "run_args": ["--security-opt=no-new-privileges=false", *service.run_args],
            **{name: value for name, value in chosen.items() if value is not None},
            **service.limits,
        }

    def _image(
        self, folder: Path, prebuilt: str | None, service: compose.Service
    ) -> dict[str, str]:
        dockerfile = folder / "environment" / service.build.context / service.build.dockerfile
        if not dockerfile.resolve().is_relative_to(folder.resolve()):
            raise _Unsupported("a build from outside the task's folder")
        if dockerfile.is_file() and (self.build or not prebuilt):
            return {"build": os.path.normpath(dockerfile)}
        if image := service.image if service.image not in (None, _BUILT) else prebuilt:
            return {"image": image}
        raise ValueError("there is no environment/Dockerfile, and no docker_image in task.toml")

    def _solution(self, folder: Path, settings: Settings) -> Solution | None:
        if not (script := folder / "solution" / "solve.sh").exists():
            return None
        variables = filled(settings.solution.env, self.variables, folder / "task.toml")
        solve = Script(
            _SOLVE,
            read_inputs(script),
            "/solution",
            timeout=settings.agent.timeout_sec or _LONGEST_SOLUTION_SECONDS,
            variables={"DEBIAN_FRONTEND": "noninteractive"} | variables,
        )
        return Solution(steps=[solve])


def _task_folders(folder: Path) -> Iterator[Path]:
    """At any depth, since Harbor's downloads put each task in a folder of its own."""
    if any((folder / name).exists() for name in ("task.toml", "instruction.md")):
        yield folder
    elif (folder / "task.yaml").exists():
        raise ConfigError(f"{folder} is a task of Terminal-Bench 1. Convert it to Harbor's format.")
    else:
        for inner in sorted(folder.iterdir()):
            if inner.is_dir() and not inner.name.startswith((".", "__MACOSX")):
                yield from _task_folders(inner)


def _setup(context: Path, settings: Settings) -> list[Script]:
    """With nothing to build, the environment folder holds files for the working folder."""
    has_build = any((context / name).exists() for name in ("Dockerfile", compose.FILE))
    files = Files.read(context) if context.is_dir() and not has_build else Files()
    steps = [Script(MAKE_LOGS, files, user=ROOT)]
    check = settings.environment.healthcheck
    return [*steps, UntilHealthy.of(check)] if check else steps
