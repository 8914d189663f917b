"""A Harbor task's ``task.toml``, in the spellings of its schema versions up to 1.4."""

from __future__ import annotations

import re
import tomllib
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, Self, TypeVar

import pydantic
from pydantic import PositiveFloat, PositiveInt

from qitos.sdk import ConfigError

Network = Literal["public", "no-network", "allowlist"]
Parsed = TypeVar("Parsed", bound=pydantic.BaseModel)

_MEGABYTES = {"K": 1 / 1024, "M": 1, "G": 1024}


class _Table(pydantic.BaseModel, extra="allow", allow_inf_nan=False):
    """Harbor passes over the keys that it does not know, and published tasks have some."""

    def unknown_keys(self) -> Iterator[str]:
        yield from self.model_extra or ()
        for name, value in self:
            if isinstance(value, _Table):
                yield from (f"{name}.{key}" for key in value.unknown_keys())


class Healthcheck(_Table):
    command: str
    interval_sec: float = 5
    timeout_sec: PositiveFloat = 30
    start_period_sec: float = 0
    start_interval_sec: float = 5
    retries: int = 3


class Environment(_Table):
    docker_image: str | None = None
    os: Annotated[str, pydantic.StringConstraints(to_lower=True)] = "linux"
    workdir: str | None = None
    env: dict[str, str] = {}
    cpus: PositiveFloat | None = None
    memory_mb: PositiveInt | None = None
    memory: str | int | None = None
    network_mode: Network | None = None
    allow_internet: bool | None = None
    healthcheck: Healthcheck | None = None
    gpus: int | None = None
    tpu: Any = None
    mcp_servers: list[Any] = []
    skills_dir: str | None = None
    # These have no bearing on a local container.
    build_timeout_sec: Any = None
    storage_mb: Any = None
    storage: Any = None
    gpu_types: Any = None
    allowed_hosts: Any = None

    @pydantic.model_validator(mode="after")
    def _read_older_spellings(self) -> Self:
        if isinstance(self.memory, str):
            if self.memory_mb not in (None, size := megabytes(self.memory)):
                raise ValueError("memory and memory_mb disagree")
            self.memory_mb = size
        if self.network_mode is None:
            self.network_mode = "no-network" if self.allow_internet is False else "public"
        return self


class _Phase(_Table):
    user: str | int | None = None
    network_mode: Network | None = None
    allowed_hosts: Any = None


class Agent(_Phase):
    timeout_sec: PositiveFloat | None = None


class Collector(_Table):
    command: str
    service: str = "main"
    timeout_sec: PositiveFloat = 60
    user: str | int | None = None


class Verifier(_Phase):
    timeout_sec: PositiveFloat = 600
    env: dict[str, str] = {}
    collect: list[Collector] = []
    environment_mode: Literal["shared", "separate"] | None = None
    environment: Any = None


class Oracle(_Table):
    env: dict[str, str] = {}


class Settings(_Table):
    """All of ``task.toml``."""

    metadata: dict[str, Any] = {}
    environment: Environment = pydantic.Field(default_factory=Environment)
    agent: Agent = pydantic.Field(default_factory=Agent)
    verifier: Verifier = pydantic.Field(default_factory=Verifier)
    solution: Oracle = pydantic.Field(default_factory=Oracle)
    steps: list[Any] = []
    # These have no bearing on the reward.
    schema_version: Any = None
    version: Any = None
    task: Any = None
    source: Any = None
    artifacts: Any = None
    multi_step_reward_strategy: Any = None

    @classmethod
    def read(cls, path: Path) -> Settings:
        try:
            return validated(cls, tomllib.loads(read_text(path)), path)
        except tomllib.TOMLDecodeError as error:
            raise ConfigError(f"{path}: {error}.") from error

    def unsupported(self) -> list[str]:
        """The name of each thing that it asks for and cannot have."""
        env, verifier = self.environment, self.verifier
        networks = {phase.network_mode or env.network_mode for phase in (env, self.agent, verifier)}
        asked = {
            "steps": self.steps,
            "GPUs (gpus)": env.gpus,
            "a TPU (tpu)": env.tpu,
            f"the system {env.os} (os)": env.os != "linux",
            "MCP servers (mcp_servers)": env.mcp_servers,
            "skills (skills_dir)": env.skills_dir,
            "a network allowlist (network_mode)": "allowlist" in networks,
            "a network that changes between phases (network_mode)": len(networks) > 1,
            "a separate container for the verifier": verifier.environment is not None
            or verifier.environment_mode == "separate",
            "several services (collect)": any(c.service != "main" for c in verifier.collect),
        }
        return [name for name, is_asked in asked.items() if is_asked]


def read_text(path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise ConfigError(f"{path} cannot be read: {error.strerror}.") from error
    except UnicodeDecodeError as error:
        raise ConfigError(f"{path} is not UTF-8 text. Save it as that.") from error


def validated(model: type[Parsed], data: Any, path: Path) -> Parsed:
    try:
        return model.model_validate(data)
    except pydantic.ValidationError as error:
        problem = error.errors()[0]
        key = ".".join(map(str, problem["loc"]))
        raise ConfigError(f"{path}: {key}: {problem['msg']}.") from None


def megabytes(size: str) -> int:
    if not (match := re.fullmatch(r"(\d*\.?\d+) *([KMG])B?", size.strip().upper())):
        raise ValueError(f'"{size}" is not a size such as 2G or 512M')
    return int(float(match[1]) * _MEGABYTES[match[2]])


def filled(env: Mapping[str, str], given: Mapping[str, str], path: Path) -> dict[str, str]:
    """Only a value that is ``${VAR}`` or ``${VAR:-default}`` as a whole is a template."""

    def fill(value: str) -> str:
        match = re.fullmatch(r"\$\{([^}:]+)(?::-(.*))?\}", value)
        return look_up(match[1], match[2], given, path) if match else value

    return {name: fill(value) for name, value in env.items()}


def look_up(name: str, default: str | None, given: Mapping[str, str], path: Path) -> str:
    """A task is someone else's data, so it sees no variable of this machine unless it is given."""
    if (value := given.get(name, default)) is None:
        raise ConfigError(
            f"{path} needs the variable {name}. To pass yours on, give the benchmark "
            f'variables: {{{name}: "${{{name}}}"}}'
        )
    return value
