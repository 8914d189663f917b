"""What every toolset must do."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

from qitos.agent._toolsets import build_toolset
from qitos.core.data import dumps, to_data
from qitos.core.host import HostEnv
from qitos.core.observation import is_error
from qitos.core.state import StateSchema
from qitos.core.task import Task
from qitos.core.tool import FunctionTool, ToolSpec
from qitos.core.tool_registry import ToolRegistry, ToolSet
from qitos.testing._base import Conformance, assert_is_data
from qitos.testing._contacts import ending_its_programs
from qitos.testing._runs import TASK, Call, ProbeAgent, add, assert_reruns, run_cleanly

_TOOL_NAME = re.compile(r"[\w.-]{1,64}", re.ASCII)
_PRIVATE = "text from outside the workspace"


class _AnyOps(HostEnv):
    """Lets a run start with tools that need another env. Those tools are not called."""

    def has_ops(self, group: str) -> bool:
        return True


class ToolsetConformance(Conformance):
    """The rules of ``ToolSet``. It calls only ``calls``, and read-only tools with no network."""

    kind = "toolset"
    calls: Sequence[Call] = ()
    """``(tool, arguments)`` pairs that succeed in an empty workspace, alike in every run."""

    def test_a_model_can_understand_each_tool(self) -> None:
        with self._set_up(Path.cwd()) as specs:
            assert specs, "It has no tools."
        own = self._tools(None).list_tools()  # a dynamic toolset's words are its server's
        for spec in specs:
            name, schema = spec.name, spec.parameters
            assert _TOOL_NAME.fullmatch(name), f'Servers refuse a tool named "{name}".'
            assert spec.description or name not in own, f"{name} needs a docstring."
            assert_is_data(schema, f"The schema of {name}")
            assert schema.get("type") == "object", f"The schema of {name} is not of type object."
            unknown = set(schema.get("required", ())) - set(schema.get("properties", ()))
            assert not unknown, f"{name} requires {unknown}, which its schema does not describe."
            assert not (spec.read_only and spec.permissions.filesystem_write), (
                f"{name} is read_only and may write. A resumed run would repeat it."
            )

    def test_teardown_undoes_setup(self, tmp_path: Path) -> None:
        with ending_its_programs("teardown"), self._set_up(tmp_path):
            pass

    def test_its_guard_gives_a_reason_or_none(self) -> None:
        if guard := getattr(self.make(), "guard", None):
            reason = guard(FunctionTool(add).spec, {"a": 1, "b": 2}, StateSchema(task=TASK))
            assert isinstance(reason, str | None), (
                f"guard must give why a call may not go ahead, or None, not {reason!r:.80}."
            )

    def test_only_a_dynamic_toolset_gains_tools_in_setup(self, tmp_path: Path) -> None:
        toolset = self.make()
        if isinstance(toolset, ToolSet) and not toolset.dynamic:
            context = {"run_id": "run", "task": Task("task", TASK), "workspace": str(tmp_path)}
            with closing(env := HostEnv(tmp_path)):
                env.reset()
                before = len(list(toolset.tools()))
                toolset.setup(context := {**context, "env": env})
                after = len(list(toolset.tools()))
                toolset.teardown(context)
            assert before == after, "Its tools depend on setup, so it must set dynamic = True."

    def test_the_tools_are_the_same_in_every_workspace(self, tmp_path: Path) -> None:
        with self._set_up(tmp_path / "one") as first, self._set_up(tmp_path / "two") as second:
            assert first == second, (
                "The tools hold a path, a time or an id. It would be in prompts."
            )

    def test_read_only_tools_change_nothing_and_stay_in_the_workspace(self, tmp_path: Path) -> None:
        workspace, outside = tmp_path / "workspace", tmp_path / "outside.txt"
        with self._set_up(workspace) as specs:
            outside.write_text(_PRIVATE)
        texts = ("given.txt", "../outside.txt", str(outside))
        probes = [_probe(spec, text) for spec in filter(_is_harmless, specs) for text in texts]
        (workspace / "given.txt").write_text("given")
        before = _contents(workspace)
        agent = ProbeAgent(probes, toolset=self._tools(workspace))
        for record in run_cleanly(agent, env=_AnyOps(workspace), trace=False).records:
            assert _PRIVATE not in dumps(to_data(record.action_results)), (
                f"{record.actions[0].name} read outside the workspace. Use its file_ops."
            )
        assert _contents(workspace) == before, "A read_only tool changed the workspace."

    def test_runs_can_share_it_and_be_rerun(self, tmp_path: Path) -> None:
        agent, results = ProbeAgent(self.calls, toolset=self._tools(None)), []
        for workspace in ("one", "two"):
            env = _AnyOps(tmp_path / workspace)
            result = run_cleanly(agent, env=env, approve=lambda request: True)
            results.append([value for record in result.records for value in record.action_results])
        assert not any(map(is_error, results[0])), f"One of the calls failed: {results[0]}"
        assert results[0] == results[1], (
            f"A second run got {results[1]}, not {results[0]}. Keep a run's data in its state."
        )
        assert_reruns(result, ProbeAgent(self.calls, toolset=self._tools(None)), env=env)

    def _tools(self, workspace: Path | None) -> ToolRegistry:
        built = self.make(workspace_root=workspace and str(workspace))
        return build_toolset(built, None)

    @contextmanager
    def _set_up(self, workspace: Path) -> Iterator[list[ToolSpec]]:
        """The specs of the tools, including those that exist only after ``setup``."""
        tools, env, task = self._tools(workspace), HostEnv(workspace), Task("task", TASK)
        env.reset(task)
        context = {"run_id": workspace.name, "task": task, "env": env, "workspace": str(workspace)}
        tools.setup(context)
        try:
            yield tools.specs
        finally:
            tools.teardown(context)
            env.close()


def _is_harmless(spec: ToolSpec) -> bool:
    may_reach_out = spec.permissions.network or spec.permissions.command or spec.needs_approval
    return spec.read_only and not may_reach_out and set(spec.required_ops) <= {"file", "process"}


def _probe(spec: ToolSpec, text: str) -> Call:
    """A call with ``text`` for each string that it needs, in case that is a path."""
    samples: dict[str, Any] = {"integer": 1, "number": 1, "boolean": False, "array": [text]}
    properties = spec.parameters.get("properties", {})
    return spec.name, {
        name: samples.get(str(properties.get(name, {}).get("type")), text)
        for name in spec.parameters.get("required", ())
    }


def _contents(folder: Path) -> dict[Path, bytes]:
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}
