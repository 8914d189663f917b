"""A QitOS config as an agent of Harbor: ``harbor run -a qitos.bridges.harbor:Agent``."""

from __future__ import annotations

import tempfile
from collections.abc import Mapping
from importlib.metadata import version
from pathlib import Path
from typing import Any

from harbor.agents.base import BaseAgent
from harbor.agents.capabilities import AgentCapabilities
from harbor.agents.installed.base import ApiError
from harbor.agents.options import AgentOptions
from harbor.environments.base import BaseEnvironment
from harbor.models.agent.context import AgentContext
from harbor.models.trajectories import Trajectory
from pydantic import Field

from qitos.bench._analysis.outages import child_outage, own_outage
from qitos.bridges._guest import Guest
from qitos.qita.atif import write_atif
from qitos.qita.run import RunDir, is_run
from qitos.sdk import (
    Config,
    as_list,
    load_config,
    register_named_secret,
)

_TRAJECTORY = "trajectory.json"


class _Options(AgentOptions):  # type: ignore[misc]
    config: str = Field(description="The path of a QitOS config.")
    set: str | list[str] = Field([], description="Changes to it, each as KEY=VALUE.")


class Agent(BaseAgent):  # type: ignore[misc]
    """A QitOS config's agent. It runs in Harbor's process, and its tools act in the sandbox."""

    capabilities = AgentCapabilities(atif=True)
    options_model = _Options

    @staticmethod
    def name() -> str:
        """The agent's name in Harbor's results."""
        return "qitos"

    def version(self) -> str:
        """The version of QitOS."""
        return version("qitos-core")

    @classmethod
    def preflight(
        cls, kwargs: dict[str, Any] | None = None, env: Mapping[str, str] | None = None
    ) -> None:
        """Refuse a config that cannot be read, before Harbor starts any sandbox."""
        _load(cls.parse_options(kwargs, env))

    async def setup(self, environment: BaseEnvironment) -> None:
        """Check the config. Nothing is installed in the sandbox."""
        for name, value in self.extra_env.items():
            register_named_secret(name, value)
        config = _load(self.options)
        if self.model_name:
            config = config.with_overrides({"model.model": self._parsed_model_name})
        self._guest = Guest(config)

    async def run(
        self, instruction: str, environment: BaseEnvironment, context: AgentContext
    ) -> None:
        """Run the agent. An outage of its model or sandbox is an error of Harbor's trial."""

        async def execute(command: str) -> str:
            done = await environment.exec(command)
            return f"{done.stdout or ''}{done.stderr or ''}"

        # Not in logs_dir, where the sandbox may write. A trace names the code that a rerun runs.
        traces = self.logs_dir.parent / "qitos"
        run_dir = traces / f"run-{len(list(traces.glob('run-*'))) + 1}"
        try:
            await self._guest.run(instruction, execute, run_dir)
        finally:
            if is_run(run_dir):
                self._report(RunDir(run_dir), context)
        if outage := own_outage(run_dir) or child_outage(run_dir):
            raise ApiError(outage)

    def _report(self, run: RunDir, context: AgentContext) -> None:
        with tempfile.TemporaryDirectory(dir=self.logs_dir.parent) as folder:
            write_atif(run, path := Path(folder, _TRAJECTORY))
            totals = Trajectory.model_validate_json(path.read_bytes()).final_metrics
            for written in Path(folder).iterdir():  # a rename follows no link that is there
                written.replace(self.logs_dir / written.name)
        context.n_input_tokens = totals.total_prompt_tokens
        context.n_output_tokens = totals.total_completion_tokens
        context.n_cache_tokens = totals.total_cached_tokens
        context.cost_usd = totals.total_cost_usd
        trace = Path(run.path).relative_to(self.logs_dir.parent.resolve()).as_posix()
        context.metadata = {"trace": trace, "stop_reason": run.row["stop_reason"]}


def _load(options: _Options) -> Config:
    return load_config(options.config, as_list(options.set))
