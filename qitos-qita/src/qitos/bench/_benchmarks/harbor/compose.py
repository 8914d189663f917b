"""A Harbor task's ``docker-compose.yaml``, as far as one container can stand for it."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import pydantic
import yaml

from qitos.bench._benchmarks.harbor.settings import look_up, megabytes, read_text, validated
from qitos.sdk import ConfigError

FILE = "docker-compose.yaml"
LOG_FOLDERS = {
    "AGENT_LOGS": "/logs/agent",
    "VERIFIER_LOGS": "/logs/verifier",
    "ARTIFACTS": "/logs/artifacts",
}

_REFERENCE = re.compile(r"\$(?:\$|(\w+)|\{(\w+)(?:(:?[-?])([^}]*))?\})")
_IDLING = re.compile(r"((/bin/)?(ba)?sh -c )?['\"]?(sleep infinity|tail -f /dev/null)['\"]?")
_WITHOUT_EFFECT = {"container_name", "expose", "labels", "pull_policy", "stdin_open", "tty", "init"}


class _Part(pydantic.BaseModel, extra="allow", coerce_numbers_to_str=True):
    def other_keys(self) -> Iterator[str]:
        for name, value in self:
            if name not in type(self).model_fields:
                yield from () if name.startswith("x-") or name in _WITHOUT_EFFECT else [name]
            elif isinstance(value, _Part):
                yield from (f"{name}.{key}" for key in value.other_keys())


class _Build(_Part):
    context: str = "."
    dockerfile: str = "Dockerfile"


class _Limits(_Part):
    cpus: float | None = None
    memory: str | None = None


class _Resources(_Part):
    limits: _Limits = _Limits()
    reservations: _Limits = _Limits()


class _Deploy(_Part):
    resources: _Resources = _Resources()


class Service(_Part):
    """The service ``main``. A task that has no compose file has these defaults."""

    image: str | None = None
    build: _Build = _Build()
    command: str | list[str] | None = None
    working_dir: str | None = None
    user: str | None = None
    environment: dict[str, str] = {}
    network_mode: str | None = None
    hostname: str | None = None
    extra_hosts: list[str] = []
    shm_size: str | None = None
    cpus: float | None = None
    mem_limit: str | None = None
    deploy: _Deploy = _Deploy()
    volumes: list[Any] = []

    @property
    def limits(self) -> dict[str, Any]:
        """As options of the container env."""
        deployed = self.deploy.resources.limits
        cpus, size = self.cpus or deployed.cpus, self.mem_limit or deployed.memory
        memory = size and (int(size) >> 20 if size.isdigit() else megabytes(size))
        return {name: value for name, value in (("cpus", cpus), ("memory_mb", memory)) if value}

    @property
    def run_args(self) -> list[str]:
        pairs = [("user", self.user), ("hostname", self.hostname), ("shm-size", self.shm_size)]
        pairs += [("add-host", host.replace("=", ":", 1)) for host in self.extra_hosts]
        return [f"--{name}={value}" for name, value in pairs if value]

    def unsupported(self) -> list[str]:
        command = " ".join(self.command) if isinstance(self.command, list) else self.command
        log_mounts = [f"{folder}:{folder}" for folder in LOG_FOLDERS.values()]
        asked = {
            "command": command and not _IDLING.fullmatch(command),
            "network_mode": self.network_mode not in (None, "none", "bridge"),
            "volumes": any(volume not in log_mounts for volume in self.volumes),
            "build.dockerfile": Path(self.build.dockerfile).parent != Path(),
        }
        keys = [*self.other_keys(), *(key for key, is_asked in asked.items() if is_asked)]
        wants_gpus = {"gpus", "deploy.resources.reservations.devices"}
        return [f"{'GPUs: ' * (key in wants_gpus)}{key} in {FILE}" for key in keys]


def read_service(path: Path, variables: Mapping[str, str]) -> tuple[Service, list[str]]:
    """The service ``main``, and the name of each thing that the file asks for and cannot have."""
    if not path.exists():
        return Service(), []
    try:
        document = yaml.safe_load(read_text(path))
    except yaml.YAMLError as error:
        raise ConfigError(f"{path}: {error}") from error
    services = document.get("services") if isinstance(document, dict) else None
    if not (isinstance(services, dict) and isinstance(services.get("main") or {}, dict)):
        raise ConfigError(f"{path}: expected services, with the options of main in it.")
    if others := [str(name) for name in services if name != "main"]:
        return Service(), [f"several services (main, {', '.join(others)})"]
    if "include" in document:
        return Service(), [f"several services (include in {FILE})"]
    known = dict(variables)
    for name, folder in LOG_FOLDERS.items():  # older tasks mount these themselves
        known |= {f"HOST_{name}_PATH": folder, f"ENV_{name}_PATH": folder}
    main = _interpolated(services.get("main") or {}, known, path)
    if isinstance(main.get("build"), str):
        main["build"] = {"context": main["build"]}
    if isinstance(hosts := main.get("extra_hosts"), dict):
        main["extra_hosts"] = [f"{name}={address}" for name, address in hosts.items()]
    main["environment"] = _environment(main.get("environment") or {}, known)
    service = validated(Service, main, path)
    return service, service.unsupported()


def _environment(entries: Any, known: Mapping[str, str]) -> Any:
    """A name with no value takes the given one, if there is one."""
    if isinstance(entries, list):
        split = (str(entry).partition("=") for entry in entries)
        entries = {name: value if equals else None for name, equals, value in split}
    if not isinstance(entries, dict):
        return entries
    values = {name: known.get(name) if value is None else value for name, value in entries.items()}
    return {
        name: str(value).lower() if isinstance(value, bool) else value
        for name, value in values.items()
        if value is not None
    }


def _interpolated(node: Any, known: Mapping[str, str], path: Path) -> Any:
    def fill(match: re.Match[str]) -> str:
        name, operator, default = match[1] or match[2], match[3] or "", match[4]
        if name is None:
            return "$"
        if operator == ":-":
            return known.get(name) or default
        return look_up(name, default if operator == "-" else None, known, path)

    if isinstance(node, dict):
        return {str(key): _interpolated(value, known, path) for key, value in node.items()}
    if isinstance(node, list):
        return [_interpolated(item, known, path) for item in node]
    if isinstance(node, str) and re.search(r"\$\{", _REFERENCE.sub(_defaults, node)):
        raise ConfigError(f'{path}: "{node}" has a form of ${{...}} that is not supported.')
    return _REFERENCE.sub(fill, node) if isinstance(node, str) else node


def _defaults(match: re.Match[str]) -> str:
    return match[4] or ""
