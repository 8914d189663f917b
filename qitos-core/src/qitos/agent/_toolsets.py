"""An agent's ``toolset`` argument: registries, toolsets, tools and specs."""

from __future__ import annotations

from typing import Any

from qitos.agent._functions import functions_named
from qitos.core.errors import ConfigError
from qitos.core.model import Model
from qitos.core.tool_registry import ToolRegistry
from qitos.plugins import create
from qitos.plugins._factory import accepts_option, is_spec, split_spec


def build_toolset(item: Any, llm: Model | None, workspace: str | None = None) -> ToolRegistry:
    """``item``'s tools under bare names, or under its spec's ``namespace``."""
    name = namespace = functions = None
    if is_spec(item):
        name, options = split_spec("toolset", item)
        namespace = str(options.pop("namespace", None) or "")
        item, functions = {"use": name, **options}, functions_named(name, options)
    built = functions or create("toolset", item, llm=llm, workspace_root=workspace)
    tools = ToolRegistry()
    for part in built if isinstance(built, list | tuple) else [built]:
        try:
            tools.include(part)
        except ConfigError as error:
            if functions or ":" not in (name or "") or callable(part) or hasattr(part, "tools"):
                raise
            raise ConfigError(
                f'"{name}" was called to build a toolset, and gave a {type(part).__name__}. If it '
                "is itself the tool, mark it with @tool or annotate what it returns."
            ) from error
    return ToolRegistry().register_toolset(tools, namespace) if namespace else tools


class Toolsets:
    def __init__(self, toolset: Any, llm: Model | None) -> None:
        items = toolset if isinstance(toolset, list | tuple) else [toolset]
        self._llm = llm
        self._built = [(item, build_toolset(item, llm)) for item in items if item is not None]

    def added_to(self, registry: ToolRegistry) -> ToolRegistry:
        gathered = ToolRegistry().include(registry)
        for _, tools in self._built:
            gathered.include(tools)
        return gathered

    def rooted(self, registry: ToolRegistry, workspace: str | None) -> ToolRegistry:
        """``registry``, with each spec that takes a ``workspace_root`` built for the run's."""
        for item, tools in self._built if workspace else ():
            if is_spec(item):
                name, options = split_spec("toolset", item)
                options.pop("namespace", None)
                wanted = "workspace_root" not in options and not functions_named(name, options)
                if wanted and accepts_option("toolset", name, "workspace_root", by_name_only=True):
                    registry = registry.replacing(tools, build_toolset(item, self._llm, workspace))
        return registry
