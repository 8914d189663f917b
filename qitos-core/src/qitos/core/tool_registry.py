"""The tools of an agent, by name, and the toolsets that they came from."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

from qitos.core._time_limit import with_timeout
from qitos.core.data import to_data
from qitos.core.effects import _stop_if_abandoned, current_scope
from qitos.core.errors import ConfigError, ToolError, did_you_mean
from qitos.core.state import StateSchema
from qitos.core.tool import BaseTool, FunctionTool, ToolPermissionSpec, ToolSpec, is_tool


class ToolSet:
    """A bundle of tools with a lifecycle. Any object with a ``tools()`` method will do as well.

    Runs share a toolset, so keep a run's data in ``runtime_context["state"].metadata`` or in the
    workspace. ``setup`` and ``teardown`` are called once for each live run and never in a rerun;
    their context has ``run_id``, ``task``, ``env`` and ``workspace``.
    """

    name = "toolset"
    version = "1"
    workspace_root: str | None = None
    dynamic = False
    """Whether ``tools()`` can only be answered after ``setup``. The trace then records them."""

    def tools(self) -> Iterable[Any]:
        """By default, every method marked with ``@tool``, in the order written."""
        return marked_methods(self)

    def setup(self, context: dict[str, Any]) -> None:
        """Connect or start whatever the tools need."""

    def teardown(self, context: dict[str, Any]) -> None:
        """Undo ``setup``."""

    def guard(self, spec: ToolSpec, args: Mapping[str, Any], state: Any) -> str | None:
        """Why a call of any tool in the run may not go ahead now, or None."""
        return None


def marked_methods(owner: object) -> list[Any]:
    """The methods of ``owner`` that are marked with ``@tool``, in the order written."""
    classes = reversed(type(owner).__mro__)
    names = {name: None for cls in classes for name, item in vars(cls).items() if is_tool(item)}
    return [getattr(owner, name) for name in names]


@dataclass(frozen=True)
class RegisteredTool:
    tool: BaseTool
    spec: ToolSpec  # with the name that it has in this registry
    workspace_root: str | None


class ToolRegistry:
    """A set of tools by name, with the toolsets that they came from."""

    def __init__(self) -> None:
        self._tools: dict[str, RegisteredTool] = {}
        self._toolsets: list[Any] = []
        self._awaiting_setup: list[tuple[Any, str]] = []

    @cached_property
    def _state_outside_runs(self) -> StateSchema:
        return StateSchema()

    def register(self, item: Any, name: str | None = None) -> Self:
        """Add one function or tool object."""
        return self._add_tool(item, name=name)

    def include(self, obj: Any) -> Self:
        """Add a registry, a toolset or an object with tool methods, under bare names."""
        if isinstance(obj, ToolRegistry):
            for entry in obj._tools.values():
                self._add(entry)
            self._toolsets += obj._toolsets
            self._awaiting_setup += obj._awaiting_setup
            return self
        if callable(getattr(obj, "tools", None)):
            return self.register_toolset(obj, namespace="")
        if is_tool(obj) or not (methods := marked_methods(obj)):
            return self.register(obj)
        for method in methods:
            self.register(method)
        return self

    def register_toolset(self, toolset: Any, namespace: str | None = None) -> Self:
        """Add a toolset's tools as ``namespace.tool``. The default namespace is its name."""
        if isinstance(toolset, ToolRegistry):
            return self._include_under(toolset, namespace or "")
        namespace = _toolset_name(toolset) if namespace is None else namespace
        tools = [] if getattr(toolset, "dynamic", False) else list(toolset.tools())
        for item in tools:
            self._add_tool(item, toolset=toolset, namespace=namespace)
        self._toolsets.append(toolset)
        if not tools:
            self._awaiting_setup.append((toolset, namespace))
        return self

    def replacing(self, old: ToolRegistry, new: ToolRegistry) -> ToolRegistry:
        """A copy with what was included from ``old`` taken from ``new``, in the same order."""
        twin, gone = ToolRegistry(), {id(toolset) for toolset in old._toolsets}
        twin._tools = {
            n: e for n, e in self._tools.items() if n in new._tools or n not in old._tools
        }
        twin._tools |= {n: e for n, e in new._tools.items() if not _outranks(twin._tools.get(n), e)}
        twin._toolsets = [t for t in self._toolsets if id(t) not in gone] + new._toolsets
        waiting = [pair for pair in self._awaiting_setup if id(pair[0]) not in gone]
        twin._awaiting_setup = waiting + new._awaiting_setup
        return twin

    def check_guards(self, spec: ToolSpec, args: Mapping[str, Any], state: Any) -> None:
        """Raise ``ToolError`` if a toolset objects to this call."""
        for toolset in self._toolsets:
            if hasattr(toolset, "guard") and (objection := toolset.guard(spec, args, state)):
                raise ToolError(objection)

    def resolve(self, name: str) -> RegisteredTool:
        """Find a tool by its full name, or by a bare name that only one tool has."""
        matches = self._matches(name)
        if len(matches) == 1:
            return self._tools[matches[0]]
        if matches:
            raise ToolError(f'"{name}" could be {" or ".join(matches)}. Use the full name.')
        available = ", ".join(list(self._tools)[:40]) or "none"
        hint = did_you_mean(name, self._tools)
        raise ToolError(f'There is no tool named "{name[:100]}".{hint} Tools: {available}.')

    def get(self, name: str) -> BaseTool | None:
        return self.resolve(name).tool if name in self else None

    def __contains__(self, name: str) -> bool:
        return len(self._matches(name)) == 1

    def __iter__(self) -> Iterator[RegisteredTool]:
        return iter(self._tools.values())

    def list_tools(self) -> list[str]:
        return list(self._tools)

    def list_toolsets(self) -> list[str]:
        return [_toolset_name(toolset) for toolset in self._toolsets]

    @property
    def toolsets(self) -> list[Any]:
        return list(self._toolsets)

    @property
    def specs(self) -> list[ToolSpec]:
        return [entry.spec for entry in self]

    def describe_tool(self, name: str) -> dict[str, Any]:
        return dict(to_data(self.resolve(name).spec))

    def get_tool_descriptions(self) -> str:
        """The tools as text for a prompt."""
        return "\n".join(spec.describe() for spec in self.specs)

    def get_all_specs(self) -> list[dict[str, Any]]:
        """The tools in the OpenAI format."""
        return [spec.to_openai() for spec in self.specs]

    def export_permissions(self) -> list[ToolPermissionSpec]:
        names = [f.name for f in dataclasses.fields(ToolPermissionSpec)]
        return [ToolPermissionSpec(*(getattr(spec, n) for n in names)) for spec in self.specs]

    def call(
        self, name: str, /, runtime_context: Mapping[str, Any] | None = None, **args: Any
    ) -> Any:
        """Call a tool. From an agent's or critic's code, the call is an effect of the run."""
        scope = current_scope()
        if scope is not None and scope.leaf is None:
            return scope.run.call_tool(self, name, args)
        _stop_if_abandoned()
        entry = self.resolve(name)
        given = {"state": self._state_outside_runs, **(runtime_context or {})}
        context = entry.tool.context_for(given, entry.workspace_root)
        self.check_guards(entry.spec, args, context["state"])
        context = {"registry": self, **context}
        return with_timeout(lambda: entry.tool.invoke(args, context), entry.spec.timeout_s)

    def setup(self, context: dict[str, Any] | None = None) -> None:
        """Set every toolset up, and add the tools that only then exist.

        If one fails, those before it are torn down again.
        """
        context = context or {}
        with ExitStack() as undo:
            for toolset in self._toolsets:
                _call_if_present(toolset, "setup", context)
                undo.callback(_call_if_present, toolset, "teardown", context)
            for toolset, namespace in self._awaiting_setup:
                for item in toolset.tools():
                    self._add_tool(item, toolset=toolset, namespace=namespace)
            self._awaiting_setup = []
            undo.pop_all()

    def teardown(self, context: dict[str, Any] | None = None) -> None:
        """Tear every toolset down, last first, even if one of them fails."""
        with ExitStack() as stack:
            for toolset in self._toolsets:
                stack.callback(_call_if_present, toolset, "teardown", context or {})

    def _matches(self, name: str) -> list[str]:
        if name in self._tools:
            return [name]
        return [full for full in self._tools if full.endswith(f".{name}")]

    def _include_under(self, other: ToolRegistry, namespace: str) -> Self:
        for entry in other:
            spec = dataclasses.replace(entry.spec, name=_qualify(namespace, entry.spec.name))
            self._add(dataclasses.replace(entry, spec=spec))
        self._toolsets += other._toolsets
        self._awaiting_setup += [(t, _qualify(namespace, n)) for t, n in other._awaiting_setup]
        return self

    def _add_tool(
        self, item: Any, name: str | None = None, toolset: Any = None, namespace: str = ""
    ) -> Self:
        if not isinstance(item, BaseTool) and not callable(item):
            raise ConfigError(f"{item!r} is not a tool, a function, a toolset or a registry.")
        tool = item if isinstance(item, BaseTool) else FunctionTool(item)
        spec = dataclasses.replace(
            tool.spec,
            name=_qualify(namespace, name or tool.name),
            toolset=None if toolset is None else _toolset_name(toolset),
        )
        root = tool.workspace_root or getattr(toolset, "workspace_root", None)
        self._add(RegisteredTool(tool, spec, None if root is None else str(root)))
        return self

    def _add(self, entry: RegisteredTool) -> None:
        name = entry.spec.name
        if _outranks(self._tools.get(name), entry):
            return
        if name in self._tools and not _outranks(entry, self._tools[name]):
            first, second = (e.spec.toolset or "no toolset" for e in (self._tools[name], entry))
            raise ConfigError(
                f'Two tools are named "{name}" (from {first} and {second}). '
                "Rename one, or give its toolset a namespace."
            )
        self._tools[name] = entry


def _outranks(entry: RegisteredTool | None, other: RegisteredTool) -> bool:
    return entry is not None and other.tool.gives_way and not entry.tool.gives_way


def _qualify(namespace: str, name: str) -> str:
    return ".".join(filter(None, (namespace, name)))


def _toolset_name(toolset: Any) -> str:
    return str(getattr(toolset, "name", type(toolset).__name__))


def _call_if_present(toolset: Any, method: str, context: dict[str, Any]) -> None:
    if hasattr(toolset, method):
        getattr(toolset, method)(context)
